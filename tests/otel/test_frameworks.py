"""Real frameworks and clients on a mock model, switched on by the very lines that the manual gives."""

import re
import subprocess
from pathlib import Path

import pytest

import agenteye
from examples.mock_models import ANSWER, mock_models
from tests import commands
from tests.backends import installed
from tests.commands import FRAMEWORKS, command, rows
from tests.record.programs import published
from tests.spans.counting import mock_tally, of_type, tally

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/reference/opentelemetry.md").read_text(encoding="utf-8")
QUESTION = "What is the weather in Paris?"

INSTALL = f"""
import asyncio, contextlib, time
import agenteye, agenteye.otel
agenteye.otel.install(set_global=True, import_content=True, export_content=False)
QUESTION = {QUESTION!r}

def get_weather(city: str) -> str:
    "The weather in a city."
    time.sleep(0.05)
    return "sunny"
"""
# Each agent is asked once in conversation "good", once in "slow", where openers are written before their
# spans end, and once in "bad", where the model refuses.
QUESTIONS = """
ask("good", QUESTION)
agenteye.configure(flush_interval=0.02)
time.sleep(0.2)
ask("slow", "SLOW: " + QUESTION)
with contextlib.suppress(Exception):
    ask("bad", "FAIL")
"""
AGENTS = {
    "Pydantic AI": """
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0)))

def ask(conversation, question):
    Agent(model, name="forecaster", tools=[get_weather]).run_sync(question, conversation_id=conversation)
""",
    "LangGraph and LangChain": """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

def ask(conversation, question):
    agent = create_agent(ChatOpenAI(model="gpt-4o", max_retries=0), [get_weather], name="forecaster")
    agent.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": conversation}})
""",
    "OpenAI Agents": """
import agents, openai
agents.set_default_openai_client(openai.AsyncOpenAI(max_retries=0), use_for_tracing=False)

def ask(conversation, question):
    agent = agents.Agent(name="forecaster", model="gpt-4o", tools=[agents.function_tool(get_weather)])
    agents.Runner.run_sync(agent, question, run_config=agents.RunConfig(group_id=conversation))
""",
    "Strands": """
from strands import Agent, tool
from strands.models.openai import OpenAIModel

def ask(conversation, question):
    model = OpenAIModel(model_id="gpt-4o", client_args={"max_retries": 0})
    named = {"name": "forecaster", "trace_attributes": {"session.id": conversation}}
    Agent(model=model, tools=[tool(get_weather)], retry_strategy=None, **named)(question)
""",
    "Google ADK": """
from google.adk import Agent
from google.adk.runners import InMemoryRunner

def ask(conversation, question):
    runner = InMemoryRunner(Agent(name="forecaster", model="gemini-2.5-flash", tools=[get_weather]))
    asyncio.run(runner.run_debug(question, session_id=conversation, quiet=True))
""",
    "LlamaIndex": """
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_session

async def run(question):
    model = OpenAI("gpt-4o", max_retries=0, additional_kwargs={"stream_options": {"include_usage": True}})
    await FunctionAgent(name="forecaster", llm=model, tools=[get_weather]).run(question)

def ask(conversation, question):
    with using_session(conversation):
        asyncio.run(run(question))
""",
}
ENVIRONMENTS = {"Strands": "strands", "Google ADK": "frameworks", "LlamaIndex": "frameworks"}


def lines_for(*stacks):
    """The cell "Switch on" of these rows in the manual's table."""
    cells = [re.search(rf"^\| {stack} \|.*?\| (`\w+ .*?`|nothing) \|", MANUAL, re.M)[1] for stack in stacks]
    return "".join(f"{line}\n" for cell in cells for line in re.findall("`(.*?)`", cell))


@pytest.fixture
def python(monkeypatch, tmp_path):
    def run_python(*arguments, environment=None):
        if environment:
            interpreter = installed(environment, "bin/python")
            done = subprocess.run([interpreter, *arguments], cwd=tmp_path, capture_output=True, text=True)
        else:
            done = commands.python(*arguments, cwd=tmp_path, imported=FRAMEWORKS)
        assert done.returncode == 0, done.stderr
        assert "agenteye:" not in done.stderr
        return done.stdout

    with mock_models() as url:
        settings = {
            "OPENAI_BASE_URL": f"{url}/v1",
            "ANTHROPIC_BASE_URL": url,
            "OPENAI_API_KEY": "unused",
            "ANTHROPIC_API_KEY": "unused",
            "OPENAI_API_BASE": f"{url}/v1",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GOOGLE_API_KEY": "unused",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LANGSMITH_TRACING": "false",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
            "PYTHONPATH": str(ROOT / "examples"),
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield run_python


@pytest.mark.parametrize("framework", AGENTS)
def test_a_framework_is_recorded_with_no_agenteye_calls(python, home, framework):
    switched_on = (
        lines_for(framework, "OpenAI client") if framework == "OpenAI Agents" else lines_for(framework)
    )
    code = INSTALL + switched_on + AGENTS[framework] + QUESTIONS
    python("-c", code, environment=ENVIRONMENTS.get(framework))
    events = published(home)
    good, slow, bad = ([it for it in events if it["session_id"] == name] for name in ("good", "slow", "bad"))
    assert len(good) + len(slow) + len(bad) == len(events)
    assert tally(bad) == mock_tally(1, refused=1)
    for run in good, slow:
        assert tally(run) == mock_tally(2, tool_calls=1)
        assert {event["agent_id"] for event in run if not event["type"].startswith("agent")} == {"forecaster"}
        assert any(event.get("goal", "").endswith(QUESTION) for event in run)
        assert [event["input"] for event in run if "input" in event] == [{"city": "Paris"}]
    # The store reads them as we do.
    sessions = rows("sessions")
    assert sorted((it["session_id"], it["status"], it["turns"], it["errors"]) for it in sessions) == [
        ("bad", "failed", 1, 1),
        ("good", "success", 1, 0),
        ("slow", "success", 1, 0),
    ]
    told = command("show", "slow", "--transcript")
    assert [told.count(words) for words in (QUESTION, "get_weather(", ANSWER)] == [1, 1, 1], told


def test_turn_text_and_findings_are_the_same_through_a_framework(python, home):
    code = """
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

def saying(*parts, **reply):
    remaining = iter(parts)
    return FunctionModel(lambda *_: ModelResponse([next(remaining)], **reply))

calls = [ToolCallPart("get_weather", {"city": "Paris"}) for _ in range(3)]
with agenteye.agent("service"):
    Agent(saying(TextPart("I see no harm.")), name="guard").run_sync(f"Is this safe? {QUESTION}")
    Agent(saying(*calls, TextPart("Sunny.")), name="forecaster", tools=[get_weather]).run_sync(QUESTION)
    Agent(saying(TextPart("The user was"), finish_reason="length"), name="notes").run_sync("Sum up.")
"""
    python("-c", INSTALL + lines_for("Pydantic AI") + code)
    with agenteye.open(home) as store:
        assert [(turn.input, turn.output) for turn in store.turns()] == [(QUESTION, "Sunny.")]
        found = {(finding.kind, finding.agent_id) for finding in store.diagnose()}
    assert found == {("loop", "forecaster"), ("truncated", "notes")}


def test_litellm_s_calls_count_once_each_with_its_own_cost(python, home):
    code = """
def request(question):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": question}], "max_retries": 0}

async def main():
    await litellm.acompletion(**request(QUESTION))
    usage = {"include_usage": True}
    async for _ in await litellm.acompletion(**request(QUESTION), stream=True, stream_options=usage):
        pass
    while agenteye.stats()["recorded"] < 9:  # It makes its spans afterwards, in the background.
        await asyncio.sleep(0.01)

with agenteye.agent("service", session_id="ours"):
    litellm.completion(**request(QUESTION))
    with contextlib.suppress(Exception):
        litellm.completion(**request("FAIL"))
    asyncio.run(asyncio.wait_for(main(), 60))
"""
    python("-c", INSTALL + lines_for("LiteLLM") + code, environment="frameworks")
    events = published(home)
    assert (tally(events), {event["session_id"] for event in events}) == (mock_tally(4, refused=1), {"ours"})
    assert [it["cost_usd"] > 0 for it in of_type(events, "model_response") if "error" not in it] == [True] * 3


def test_under_logfire_a_stream_that_the_client_traces_too_is_one_call(python, home):
    logfire = "import logfire; logfire.configure(send_to_logfire=False, console=False)"
    code = """
import anthropic
logfire.instrument_anthropic()
asked = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": QUESTION}]}
with agenteye.agent("service"):
    with anthropic.Anthropic().messages.stream(**asked) as stream:
        list(stream)
    anthropic.Anthropic().messages.create(**asked)
"""
    python("-c", logfire + INSTALL + code, environment="frameworks")
    events = published(home)
    assert tally(events) == mock_tally(2)
    assert [it["content"][0]["text"] for it in of_type(events, "model_response")] == [ANSWER] * 2


def test_an_mcp_call_is_one_call_whether_its_server_is_in_this_process_or_another(python, home, tmp_path):
    server = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("weather")
server.tool()(get_weather)
"""
    (tmp_path / "server.py").write_text(INSTALL + server + "server.run()")
    client = """
import os, sys
from mcp import Client, StdioServerParameters

async def main(target):
    async with Client(target) as client:
        with agenteye.agent("service", session_id="ours"):
            await client.call_tool("get_weather", {"city": "Paris"})
            with agenteye.tool("get_weather"):
                await client.call_tool("get_weather", {"city": "Paris"})
            await client.call_tool("get_weather", {})

asyncio.run(main(server))
asyncio.run(main(StdioServerParameters(command=sys.executable, args=["server.py"], env=dict(os.environ))))
"""
    python("-c", INSTALL + lines_for("MCP client and server") + server + client, environment="frameworks")
    events = published(home)
    assert tally(events) == mock_tally(0, tool_calls=6) | {"failures": 2}
    assert {(it["session_id"], it["tool_name"]) for it in of_type(events, "tool_use")} == {
        ("ours", "get_weather")
    }


def test_a_framework_under_a_client_instrumentor_and_a_scope_counts_each_call_once(python, home):
    code = """
with contextlib.suppress(Exception), agenteye.agent("service", session_id="ours"):
    ask("theirs", QUESTION)
    ask("theirs", "FAIL")
"""
    python("-c", INSTALL + lines_for("Pydantic AI", "OpenAI client") + AGENTS["Pydantic AI"] + code)
    assert tally(published(home)) == mock_tally(3, tool_calls=1, refused=1)
    assert {event["session_id"] for event in published(home)} == {"ours"}


def test_a_graph_whose_reader_stops_early_is_cancelled_and_has_not_failed(python, home):
    code = """
agent = create_agent(ChatOpenAI(model="gpt-4o", stream_usage=True), [get_weather], name="forecaster")
for _ in agent.stream({"messages": [("user", QUESTION)]}, stream_mode="messages"):
    break
"""
    heading = "LangGraph and LangChain"
    python("-c", INSTALL + lines_for(heading) + AGENTS[heading] + code)
    assert [event["outcome"] for event in of_type(published(home), "agent_end")] == ["cancelled"]
    assert tally(published(home))["failures"] == 0


def test_a_graph_that_dies_in_its_first_call_shows_it_in_its_session(python, home):
    code = """
import os, threading
agent = create_agent(ChatOpenAI(model="gpt-4o"), [], name="forecaster")
config = {"configurable": {"thread_id": "t"}}
stream = agent.stream({"messages": [("user", "STALL")]}, config, stream_mode="messages")
threading.Thread(target=list, args=[stream], daemon=True).start()
while agenteye.stats()["published"] < 2:
    time.sleep(0.01)
os._exit(0)
"""
    stack = "LangGraph and LangChain"
    python("-c", INSTALL + lines_for(stack) + AGENTS[stack] + code)
    shown = [(event["session_id"], event["agent_id"], event["type"]) for event in published(home)]
    assert shown == [("t", "forecaster", "agent_start"), ("t", "forecaster", "model_request")]


def test_a_pydantic_ai_approval_is_a_wait(python, home):
    code = """
agenteye.instrument()  # It must not take the denial for the tool's result.
from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool
guarded = Tool(get_weather, requires_approval=True)
agent = Agent(model, tools=[guarded], output_type=[str, DeferredToolRequests])
asked = agent.run_sync(QUESTION)
denial = DeferredToolResults(approvals={call.tool_call_id: False for call in asked.output.approvals})
agent.run_sync(message_history=asked.all_messages(), deferred_tool_results=denial)
"""
    python("-c", INSTALL + lines_for("Pydantic AI") + AGENTS["Pydantic AI"] + code)
    events = published(home)
    [wait], [answer] = of_type(events, "human_wait"), of_type(events, "human_input")
    assert (answer["session_id"], answer["input_id"]) == (wait["session_id"], wait["input_id"])
    assert (wait["tool_name"], answer["response"]) == ("get_weather", "denied")
    assert not of_type(events, "tool_result")
    assert [event["outcome"] for event in of_type(events, "agent_end")] == ["waiting", "success"]


def test_the_anthropic_example_gives_one_call_for_each_request(python, home):
    code = """
from anthropic import Anthropic
from anthropic_loop import run
client = Anthropic(max_retries=0)
run(client, QUESTION)
with contextlib.suppress(Exception):
    run(client, "FAIL")
client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
"""
    python("-c", INSTALL + code)
    assert tally(published(home)) == mock_tally(4, tool_calls=1, refused=1)
    sessions = rows("sessions")
    assert sorted((it["model_calls"], it["errors"]) for it in sessions) == [(1, 0), (1, 1), (2, 0)]


def test_a_client_s_refusal_inside_an_agent_scope_is_one_failure(python, home):
    code = """
from anthropic import Anthropic
with contextlib.suppress(Exception), agenteye.agent("a"):
    messages = [{"role": "user", "content": "FAIL"}]
    Anthropic(max_retries=0).messages.create(model="claude-haiku-4-5", max_tokens=9, messages=messages)
"""
    python("-c", INSTALL + code)
    assert tally(published(home)) == mock_tally(1, refused=1)


def test_the_fastapi_example(python, home):
    assert python(ROOT / "examples" / "fastapi_service.py").splitlines()[1:] == [
        "GET /weather/{city}",
        "  invoke_agent forecaster",
        "    execute_tool read_station",
        "      SELECT readings",
        "    chat claude-sonnet-4-6",
        "      anthropic.messages.create",
    ]
    assert tally(published(home)) == mock_tally(1, tool_calls=1)


def test_the_framework_example(python, home):
    assert "sunny" in python(ROOT / "examples" / "framework_agent.py")
    assert tally(published(home)) == mock_tally(2, tool_calls=1)
