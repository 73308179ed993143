"""A LangGraph agent whose tool call needs approval, over three processes and one checkpoint.

    python examples/approval.py ask order-42        # then: agenteye waiting
    python examples/approval.py answer order-42 yes duty-manager
    python examples/approval.py act order-42        # then: agenteye show order-42

With no arguments it does all three. The model is a bundled mock, and the checkpoint is in the working folder.
"""

import subprocess
import sys
from uuid import uuid4

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from mock_models import mock_models
from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

import agenteye
import agenteye.otel

GOAL = "Send a courier to Paris"


class State(MessagesState):
    carrier: dict  # Lets a later process go on with the same session and trace.


@tool
def send_courier(city: str) -> str:
    """Send a courier to a city."""
    return f"A courier is on the way to {city}."


def approve(state):
    [call] = state["messages"][-1].tool_calls
    # LangGraph runs this node again on resuming. The stable input_id makes both runs one wait.
    with agenteye.human(
        f"Send a courier to {call['args']['city']}?", options=["yes", "no"], input_id=call["id"]
    ) as ask:
        ask.response, ask.user_id = interrupt(call["args"])
    return Command(goto="tools" if ask.response == "yes" else END)


def build_graph(model_url, checkpointer):
    model = ChatOpenAI(model="gpt-4o", base_url=f"{model_url}/v1", api_key="unused").bind_tools(
        [send_courier]
    )
    graph = StateGraph(State)
    graph.add_node("plan", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("approve", approve)
    graph.add_node("tools", ToolNode([send_courier]))
    graph.add_edge(START, "plan")
    graph.add_conditional_edges("plan", lambda state: "approve" if state["messages"][-1].tool_calls else END)
    graph.add_edge("tools", "plan")
    # The process that takes the answer stops here, and leaves the work to another.
    return graph.compile(checkpointer, interrupt_before=["tools"], name="dispatcher")


def take_step(graph, step, order, *answer):
    config = {"configurable": {"thread_id": order}}
    if step == "ask":
        with agenteye.agent("intake", goal=GOAL, session_id=order):
            graph.invoke({"messages": [("user", GOAL)], "carrier": agenteye.carrier()}, config)
        return
    with agenteye.resume(graph.get_state(config).values["carrier"]):
        state = graph.invoke(Command(resume=answer) if step == "answer" else None, config)
    print(state["messages"][-1].content or "Answered.")


if __name__ == "__main__" and sys.argv[1:]:
    agenteye.otel.install(set_global=True, export_events=False)
    LangChainInstrumentor().instrument()
    with mock_models() as url, SqliteSaver.from_conn_string("approval-checkpoints.db") as checkpointer:
        take_step(build_graph(url, checkpointer), *sys.argv[1:])
elif __name__ == "__main__":
    order = f"order-{uuid4().hex[:8]}"
    for arguments in ["ask", order], ["answer", order, "yes", "duty-manager"], ["act", order]:
        subprocess.run([sys.executable, __file__, *arguments], check=True)
