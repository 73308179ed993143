"""`live_from` tries a change on the real history, and the replay is a session like any other."""

import json

import httpx2
import openai
import pytest

import agenteye
from agenteye.read import UserError
from tests.commands import command, python
from tests.instrument import clients
from tests.instrument.provider import Say
from tests.replay import shop
from tests.replay.shop import REPLIES, Shop
from tests.replay.test_model_calls import APIS, STREAMS, divergence

FIXED = "Refund nothing."


@APIS
@STREAMS
@pytest.mark.parametrize("uses_turns", [True, False])
def test_earlier_turns_are_recorded_and_the_last_is_live(record, provider, api, stream, uses_turns):
    case = record(Shop(provider.url, api, stream).converse, *REPLIES)
    provider.will(Say("", {"find_order": {"order": 7}}), "I cannot.")
    app = Shop(provider.url, api, stream, prompt=FIXED)
    with agenteye.replay(case, live_from=-1) as run:
        answers = [app.answer(turn.input) for turn in run.turns] if uses_turns else app.converse()
    assert answers == ["It was shipped.", "I cannot."]
    assert [call.name for call in run.tool_calls] == ["find_order"]
    sent = json.dumps(provider.requests[0])
    assert (len(provider.requests), FIXED in sent, "It was shipped." in sent, shop.ran) == (2, True, True, [])


def test_another_provider_gets_the_real_history(record, provider):
    case = record(Shop(provider.url, "chat").converse, *REPLIES)
    with agenteye.replay(case, live_from=2):
        assert Shop(provider.url, "messages").converse() == ["It was shipped.", "It is in Oslo."]


def test_a_live_model_gets_no_tool_to_run(record, provider):
    case = record(Shop(provider.url).converse, *REPLIES)
    for arguments in {"order": 8}, {"order": 7, "amount": 500}:
        provider.will(Say("", {"refund": arguments}))
        assert "no result for refund" in divergence(case, Shop(provider.url).converse, live_from=-1)
    assert not shop.ran


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            b'data: {"choices": [{"delta": {"function_call": {"name": "wire"}}}]}\n\n',
            "asks for the tool wire",
        ),
        (b'\xef\xbb\xbf{"choices": []}', "we cannot read which tools"),
    ],
)
def test_a_live_reply_in_a_rare_form_is_withheld_too(record, provider, body, message):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=body))
    client = openai.OpenAI(api_key="k", base_url=provider.url, http_client=httpx2.Client(transport=transport))
    case = record(lambda: clients.chat(provider.url))
    assert message in divergence(case, lambda: shop.ask(client, "Hi", stream=True), live_from=1)


def test_the_provider_is_not_left_to_run_tools_either(record, provider):
    case, client = record(lambda: clients.responses(provider.url)), clients.gpt(provider.url)
    tools = [{"type": "mcp", "server_label": "bank", "server_url": provider.url}]
    message = divergence(
        case, lambda: client.responses.create(model="m", input="Hi", tools=tools), live_from=1
    )
    assert 'live_tools=["bank"]' in message
    assert provider.requests == []


def test_only_live_turns_reach_the_network(record, provider):
    case, app = record(Shop(provider.url).converse, *REPLIES), Shop(provider.url)

    def work():
        with agenteye.replay(case, live_from=2) as run:
            for turn in run.turns:
                app.answer(turn.input)
                app.client.embeddings.create(model="e", input="x")

    with pytest.raises(agenteye.Diverged, match="embeddings"):
        work()
    assert provider.requests == []


@pytest.mark.parametrize(("live_from", "message"), [(0, "1 is the first"), (3, "has 2 turns")])
def test_a_turn_that_there_is_not_is_refused(record, provider, live_from, message):
    with pytest.raises(UserError, match=message):
        agenteye.replay(record(Shop(provider.url).converse, *REPLIES), live_from=live_from)


def test_a_replay_is_a_new_session_that_pairs_with_its_original_and_is_erased_with_it(provider, home):
    def work():
        with agenteye.session("chat-1", release="v1"):
            Shop(provider.url).converse()
            agenteye.score("good", True)

    provider.will(*REPLIES)
    with agenteye.instrument():
        work()
    with agenteye.replay("chat-1", fields={"release": "fix"}) as run:
        work()
    agenteye.flush()
    with agenteye.open() as store:
        original, replay = store.session("chat-1"), store.session(run.session_id)
        assert len(store.sessions()) == 2
        assert (replay.environment, replay.fields["replay_of"], replay.fields["release"]) == (
            "replay",
            "chat-1",
            "fix",
        )
        assert (replay.turns, replay.events, replay.cost_usd) == (2, original.events, 0)
        assert original.cost_usd > 0
        [good] = [
            row for row in store.compare("release", "v1", "fix", pair_by="replay_of") if row.metric == "good"
        ]
        assert (good.a, good.b) == (1, 1)
    command("erase", "--session", "chat-1", "--yes")
    with agenteye.open() as store:
        assert store.sessions() == []


def test_a_file_needs_only_the_base_package_and_no_recording(record, provider):
    case = record(lambda: shop.find_order(7))
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["typer", "zstandard", "genai_prices", "sqlite3", "pydantic", "httpx"]))
import agenteye
agenteye.configure(enabled=False)
with agenteye.replay({str(case)!r}):
    print(agenteye.tool("find_order")(lambda order: None)(7))
"""
    assert "shipped" in python("-c", script).stdout
