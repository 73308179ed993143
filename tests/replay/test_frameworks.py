"""Real frameworks replay, and their own tools for structured output and handoffs pass."""

import asyncio

import agents
import pydantic
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import agenteye
from tests.instrument.clients import async_gpt, gpt
from tests.instrument.provider import Say
from tests.replay.shop import ran
from tests.replay.test_model_calls import divergence


class Parcel(pydantic.BaseModel):
    city: str


@agenteye.tool
def locate(parcel: str, fast: bool = False) -> Parcel:
    """Find a parcel."""
    ran.append("locate")
    return Parcel(city="Oslo")


def transfer_to_savings(amount: int) -> str:
    """Move money."""
    ran.append("transfer")
    return "moved"


def with_pydantic_ai(url):
    @agenteye.tool(capture=True)
    def weigh(context: pydantic_ai.RunContext, parcel: str) -> float:
        ran.append("weigh")
        if parcel == "?":
            raise pydantic_ai.ModelRetry("Name one.")
        return 2.5

    model = OpenAIChatModel("shop-model", provider=OpenAIProvider(openai_client=async_gpt(url)))
    agent = pydantic_ai.Agent(model, output_type=Parcel, tools=[locate, weigh, transfer_to_savings])
    return asyncio.run(agent.run("Where is P-7?")).output


def langchain_model(url):
    client = gpt(url)
    return ChatOpenAI(
        model="gpt-4o", api_key="test", base_url=f"{url}/v1", http_client=client._client,
        http_async_client=async_gpt(url)._client,
    )  # fmt: skip


def with_langgraph(url):
    agent = create_agent(
        langchain_model(url), [locate, transfer_to_savings], response_format=ToolStrategy(Parcel)
    )
    return agent.invoke({"messages": [("user", "Where is P-7?")]})["structured_response"]


def with_openai_agents(url):
    model = agents.OpenAIResponsesModel("shop-model", async_gpt(url))
    tools = [agents.function_tool(locate), agents.function_tool(transfer_to_savings)]
    tracker = agents.Agent(name="tracker", model=model, tools=tools, output_type=Parcel)
    desk = agents.Agent(name="desk", model=model, tools=tools, handoffs=[tracker])

    async def streamed():
        result = agents.Runner.run_streamed(
            desk, "Where is P-7?", run_config=agents.RunConfig(tracing_disabled=True)
        )
        async for _ in result.stream_events():
            pass
        return result.final_output

    return asyncio.run(streamed())


LOCATE, OSLO = {"locate": {"parcel": "P-7"}}, {"city": "Oslo"}
RUNS = {
    with_pydantic_ai: [
        *(Say("", LOCATE | {"weigh": {"parcel": "?"}}), Say("", {"weigh": {"parcel": "P-7"}})),
        Say("", {"final_result": OSLO}),
    ],
    with_langgraph: [Say("", LOCATE), Say("", {"Parcel": OSLO})],
    with_openai_agents: [Say("", {"transfer_to_tracker": {}}), Say("", LOCATE), '{"city": "Oslo"}'],
}


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "true")


@pytest.mark.parametrize("framework", RUNS)
def test_a_frameworks_run_replays(record, provider, framework):
    with agenteye.replay(record(lambda: framework(provider.url), *RUNS[framework])) as run:
        assert framework(provider.url) == Parcel(city="Oslo")
    assert [turn.input for turn in run.turns] == ["Where is P-7?"]
    assert ran == provider.requests == []


@pytest.mark.parametrize("framework", RUNS)
def test_a_tool_that_is_only_named_like_a_handoff_does_not_run(record, provider, framework):
    replies = Say("", {"transfer_to_savings": {"amount": 5}}), *RUNS[framework]
    case = record(lambda: framework(provider.url), *replies)
    assert "the tool transfer_to_savings" in divergence(case, lambda: framework(provider.url))
    assert not ran


def test_a_decorator_that_the_framework_passes_by_is_noticed(record, provider):
    def work():
        agent = pydantic_ai.Agent(
            OpenAIChatModel("shop-model", provider=OpenAIProvider(openai_client=async_gpt(provider.url)))
        )

        @agenteye.tool
        @agent.tool_plain
        def cancel(order: int) -> str:
            ran.append("cancel")
            return "cancelled"

        asyncio.run(agent.run("Cancel 7."))

    case = record(work, Say("", {"cancel": {"order": 7}}), "Done.")
    assert "below the framework's decorator" in divergence(case, work)
    assert not ran


def test_a_tool_that_waits_for_approval_waits_again(record, provider):
    @agenteye.tool(capture=True)
    def pay(amount: int) -> str:
        """Pay, if a person agrees."""
        ran.append("pay")
        return interrupt("Pay?")

    def work():
        agent = create_agent(langchain_model(provider.url), [pay], checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": "1"}}
        assert "__interrupt__" in agent.invoke({"messages": [("user", "Pay 5.")]}, thread)
        return agent.invoke(Command(resume="paid"), thread)["messages"][-1].content

    with agenteye.replay(record(work, Say("", {"pay": {"amount": 5}}), "Paid.")):
        assert work() == "Paid."
    assert not ran
