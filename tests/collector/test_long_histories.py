"""What is converted and compressed only once must come out as if it had been done each time."""

import json
import random
import tracemalloc
import zlib

import pytest

import agenteye
from agenteye._collector import compression, prompts
from agenteye._model.genai import names
from agenteye._model.genai.outbound import to_span
from benchmarks import store_conversations
from tests.backends import Sink
from tests.collector.rig import once, spool_lines

PROMPT = names.INPUT_MESSAGES, names.SYSTEM_INSTRUCTIONS, names.TOOL_DEFINITIONS


@pytest.mark.parametrize("shape", ["coding agent", "agents that take turns", "the time in the system prompt"])
def test_every_call_arrives_with_its_own_prompt(home, shape):
    store_conversations.record(home, shape, sessions=2, calls=25)
    agenteye.event.model_request(
        session_id="odd", agent_id="a", span_id="1" * 16, messages="Not a list", system=[], tools={}
    )
    agenteye.event.model_response(session_id="odd", agent_id="a", span_id="1" * 16)
    agenteye.flush()
    requests = [event for event in map(json.loads, spool_lines(home)) if event["type"] == "model_request"]
    expected = {event["span_id"]: to_span(event, None, content=True).content for event in requests}
    with Sink() as sink:
        once("--otlp", sink.url, "--content")
    sent = {span.span_id: span.attributes for span in sink.spans() if span.name.startswith("chat")}
    assert {id_: {key: each[key] for key in PROMPT if key in each} for id_, each in sent.items()} == expected


def test_messages_that_are_gone_are_not_mistaken_for_new_ones(monkeypatch):
    monkeypatch.setattr(prompts, "CACHE_BYTES", 2000)
    encoder = prompts.PromptEncoder()
    for number in range(200):
        request = {"messages": [{"role": "user", "content": str(number)}]}
        (message,) = json.loads(encoder.attributes(request)[names.INPUT_MESSAGES])
        assert message["parts"] == [{"type": "text", "content": str(number)}]


def test_what_is_remembered_stays_near_its_limit(monkeypatch):
    monkeypatch.setattr(prompts, "CACHE_BYTES", 10**6)
    encoder = prompts.PromptEncoder()
    tracemalloc.start()
    for number in range(3000):
        encoder.attributes({"messages": [{"role": "user", "content": f"{number} " * 300}]})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 10**6


@pytest.mark.parametrize("seed", range(20))
def test_any_bodies_unzip_to_themselves_as_one_stream(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(compression, "PIECE_BYTES", chance.choice([1, 50, 1000]))
    monkeypatch.setattr(compression, "CACHE_BYTES", 5000)
    words = [b"\x12", b"\x12\x80\x01", b"abc" * 500, chance.randbytes(1500), b""]
    gzip = compression.Gzip()
    for _ in range(10):
        body = b"".join(chance.choices(words, k=chance.randrange(12)))
        assert zlib.decompress(gzip.compress(body), 31) == body
