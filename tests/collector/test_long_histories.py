"""What is converted and compressed only once must come out as if it had been done each time."""

import json
import random
import tracemalloc
import zlib

import pytest

import agenteye
from agenteye._collector import compression, prompts
from agenteye._model.messages.parts import input_messages
from agenteye._spans import names
from agenteye._spans.outbound import to_span
from agenteye._store.text.prompts import cut_anew
from benchmarks import store_conversations
from tests.backends import Sink
from tests.collector.rig import once, spool_lines

PROMPT = names.INPUT_MESSAGES, names.SYSTEM_INSTRUCTIONS, names.TOOL_DEFINITIONS


@pytest.mark.parametrize(
    "shape", ["coding agent", "agents that take turns", "the time in the system prompt", "a sliding window"]
)
def test_every_call_arrives_with_its_own_prompt(home, shape):
    store_conversations.record(home, shape, sessions=2, calls=25)
    agenteye.event.model_request(
        session_id="odd", agent_id="a", span_id="1" * 16, messages="Not a list" * 500, system=None, tools={}
    )
    agenteye.event.model_response(session_id="odd", agent_id="a", span_id="1" * 16)
    agenteye.flush()
    requests = [event for event in map(json.loads, spool_lines(home)) if event["type"] == "model_request"]
    expected = {event["span_id"]: to_span(event, None, content=True).content for event in requests}
    with Sink() as sink:
        once("--otlp", sink.url, "--content")
    sent = {span.span_id: span.attributes for span in sink.spans() if span.name.startswith("chat")}
    assert {id_: {key: each[key] for key in PROMPT if key in each} for id_, each in sent.items()} == expected


def request(messages):
    return cut_anew(json.dumps({"messages": messages}).encode())


@pytest.mark.parametrize("seed", range(20))
def test_a_history_that_changes_in_any_way_unzips_to_its_own_messages(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(prompts, "RUN_BYTES", chance.choice([1, 200, 1000]))
    monkeypatch.setattr(prompts, "CACHE_BYTES", chance.choice([5000, 10**6]))
    encoder, history = prompts.PromptEncoder(), []
    for _ in range(40):
        start = chance.randint(0, len(history))
        del history[start : start + chance.choice([0, 0, 3])]
        history += [{"role": "user", "content": "é" * chance.choice([0, 1, 90, 91])} for _ in range(2)]
        pieces = encoder.attributes(request(history))[names.INPUT_MESSAGES]
        assert json.loads(zlib.decompress(compression.gzip_pieces(pieces), 31)) == input_messages(history)


def test_a_window_that_slides_is_not_compressed_again():
    encoder = prompts.PromptEncoder()
    messages = [{"role": "user", "content": f"{number} " * 300} for number in range(300)]
    for start in range(100):
        pieces = encoder.attributes(request(messages[start : start + 200]))[names.INPUT_MESSAGES]
        fresh = sum(len(piece) for piece in pieces if not getattr(piece, "deflated", None))
        compression.gzip_pieces(pieces)
        assert start == 0 or fresh < 3 * prompts.RUN_BYTES < sum(map(len, pieces)) / 4


def test_what_is_remembered_stays_near_its_limit(monkeypatch):
    monkeypatch.setattr(prompts, "CACHE_BYTES", 10**6)
    encoder = prompts.PromptEncoder()
    tracemalloc.start()
    for number in range(3000):
        encoder.attributes(request([{"role": "user", "content": f"{number} " * 300}]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * 10**6
