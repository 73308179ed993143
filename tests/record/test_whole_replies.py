"""A reply is kept whole, and its cost is right or marked as a lower bound."""

import json
from contextlib import suppress

import anthropic
import pytest

import agenteye
from agenteye._model.pricing import Cost, cost_of
from agenteye._model.usage import usage_of
from agenteye._store.prices import bundled
from tests.record.canned import answering, streaming

NOW = 1_798_000_000 * 10**6
SOURCE = {"type": "url_citation", "url": "https://ferry.example/times"}
COUNTS = {"input_tokens": 100_000, "output_tokens": 1000}


@pytest.fixture
def read(events):
    def read(*chunks):
        with agenteye.model("asked") as call:
            for chunk in chunks:
                call.response(chunk)
        return events[-1]

    return read


def cost(response):
    usage = usage_of(response)
    if usage.reported_cost is not None:
        return Cost(usage.reported_cost)
    found = cost_of(bundled.look_up(response["model"], ""), NOW, usage)
    return found and Cost(round(found.usd, 6), found.partial)


def claude(model="claude-opus-4-8", content=(), **more):
    return {
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [*content],
        "usage": COUNTS,
    } | more


def chat(*messages, model="gpt-4o", **more):
    choices = [{"message": {"role": "assistant", **each}, "finish_reason": "stop"} for each in messages]
    usage = {"prompt_tokens": 100_000, "completion_tokens": 1000, "total_tokens": 101_000}
    usage |= more.pop("usage", {})
    return {
        "id": "c1",
        "object": "chat.completion",
        "model": model,
        "choices": choices,
        "usage": usage,
    } | more


def response(*output, **more):
    return {"object": "response", "model": "gpt-5", "output": [*output], "usage": COUNTS} | more


def gemini(*candidates, **usage):
    said = {"finishReason": "STOP", "content": {"parts": [{"text": "At nine."}]}}
    return {
        "modelVersion": "gemini-3-flash-preview",
        "candidates": [said | each for each in candidates],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100} | usage,
    }


def fallback(output_tokens, category):
    declined = COUNTS | {"type": "message", "model": "claude-fable-5", "output_tokens": output_tokens}
    served = COUNTS | {"type": "fallback_message", "model": "claude-opus-4-8"}
    block = {"type": "fallback", "trigger": {"category": category}}
    return claude(content=[block], usage=COUNTS | {"iterations": [declined, served]})


def refusal(category, output_tokens=0):
    usage = COUNTS | {"output_tokens": output_tokens}
    return claude(usage=usage, stop_reason="refusal", stop_details={"category": category})


def langchain(**counts):
    return {"type": "ai", "content": "Oslo.", "usage_metadata": COUNTS | counts} | {
        "response_metadata": {"model_name": "gpt-5"}
    }


TEXT = {"content": "Oslo."}
TWELVE_HOURS = {"cache_write_tokens": 9, "cache_write_tokens_details": {"ttl_12h_tokens": 9}}
BATCH_LINE = {"id": "batch_req_1", "custom_id": "a", "response": {"status_code": 200, "body": chat(TEXT)}}


@pytest.mark.parametrize(
    ("reply", "usd"),
    [
        (refusal("cyber"), 0),
        (refusal(None), 0),
        (refusal("bio"), 0.5),
        (refusal("cyber", output_tokens=1000), 0.525),
        (fallback(0, "cyber"), 0.525),
        (claude(usage=COUNTS | {"server_tool_use": {"web_fetch_requests": 2}}), 0.525),
        (chat(TEXT, usage={"prompt_cache_miss_tokens": 100_000}), 0.26),
        (response({"type": "shell_call", "environment": {"type": "local"}}), 0.135),
        (response({"type": "web_search_call"}, tool_usage={"web_search": {"num_requests": 3}}), 0.165),
        (gemini({"groundingMetadata": {"webSearchQueries": ["a", "b", "a", ""]}}), 0.0288),
        (langchain(total_cost=0), 0),
        (langchain(input_token_details={"flex_cache_read": 80_000, "flex": 20_000}), 0.0225),
        (BATCH_LINE, 0.13),
        (json.dumps(BATCH_LINE) + "\n", 0.13),
        (json.dumps(BATCH_LINE).encode(), 0.13),
        ({"custom_id": "a", "response": None, "error": {"message": "Expired."}}, 0),
        ({"custom_id": "a", "result": {"type": "succeeded", "message": claude()}}, 0.2625),
        ({"custom_id": "a", "result": {"type": "expired"}}, 0),
    ],
)
def test_a_cost_is_right(read, reply, usd):
    assert cost(read(reply)) == Cost(usd)


@pytest.mark.parametrize(
    "reply",
    [
        fallback(4000, "cyber"),
        fallback(0, "bio"),
        claude(container={"id": "container_1"}),
        claude(usage=COUNTS | {"server_tool_use": {"new_tool_requests": 2}}),
        claude(usage=COUNTS | {"new_tokens": 5}),
        chat(TEXT, usage={"total_tokens": 150_000}),
        chat(TEXT, usage={"new_tokens": 500_000}),
        response(model="gpt-5.6", usage=COUNTS | {"input_tokens_details": TWELVE_HOURS}),
        gemini({"groundingMetadata": {"groundingChunks": [{"maps": {"title": "The pier"}}]}}),
        gemini({}, totalTokenCount=2000),
    ],
)
def test_or_it_is_a_lower_bound(read, reply):
    assert cost(read(reply)).partial


def test_geminis_interactions_whole_and_streamed(read):
    usage = {"total_input_tokens": 100_000, "total_cached_tokens": 90_000, "total_output_tokens": 1000}
    usage |= {"total_thought_tokens": 5000, "total_tokens": 106_000}
    head = {"id": "v1_x", "model": "gemini-3-flash-preview", "status": "completed", "usage": usage}
    said = {"type": "text", "text": "Oslo.", "annotations": [SOURCE]}
    chunks = [
        {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
        {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "Oslo."}},
        {
            "event_type": "step.delta",
            "index": 0,
            "delta": {"type": "text_annotation_delta", "annotations": [SOURCE]},
        },
        {"event_type": "interaction.completed", "interaction": head},
    ]
    whole = head | {"steps": [{"type": "model_output", "content": [said]}]}
    for server, stream in (answering(whole), False), (streaming(chunks), True):
        genai = pytest.importorskip("google.genai")
        with server as url, genai.Client(api_key="unused", http_options={"base_url": url}) as client:
            reply = client.interactions.create(model="m", input="Capital?", stream=stream)
            recorded = read(*reply) if stream else read(reply)
        assert (cost(recorded), recorded["response_id"]) == (Cost(0.0275), "v1_x")
        assert recorded["content"] == [{"type": "text", "text": "Oslo.", "citations": [SOURCE]}]


def delta(index, **delta):
    return {"object": "chat.completion.chunk", "choices": [{"index": index, "delta": delta}]}


def part(index, text):
    return {"candidates": [{"index": index, "content": {"parts": [{"text": text}]}}]}


@pytest.mark.parametrize(
    "chunks",
    [
        [chat({"content": "Red fox"}, {"content": "Blue whale"})],
        [
            delta(1, content="Blue "),
            delta(0, content="Red "),
            delta(0, content="fox"),
            delta(1, content="whale"),
        ],
        [gemini(*part(0, "Red fox")["candidates"], *part(1, "Blue whale")["candidates"])],
        [part(1, "Blue "), part(0, "Red "), part(1, "whale"), part(0, "fox")],
    ],
)
def test_every_choice_is_kept_and_is_content(read, chunks):
    recorded = read(*chunks)
    assert recorded["content"] == [{"type": "text", "text": "Red fox"}]
    assert [each["content"] for each in recorded["other_choices"]] == [
        [{"type": "text", "text": "Blue whale"}]
    ]
    agenteye.configure(record_content=False)
    assert "whale" not in json.dumps(read(*chunks))


CITED = {"type": "output_text", "text": "At nine.", "annotations": [SOURCE]}
PASSAGE = {"citationsContent": {"content": [{"text": "At nine."}], "citations": [SOURCE]}}


@pytest.mark.parametrize(
    "chunks",
    [
        [chat({"content": "At nine.", "annotations": [SOURCE]})],
        [chat({"content": "At nine."}, search_results=[SOURCE])],
        [delta(0, content="At nine."), delta(0, annotations=[SOURCE])],
        [response({"type": "message", "role": "assistant", "content": [CITED]})],
        [
            response(
                {
                    "type": "message",
                    "role": "assistant",
                    "content": [CITED, {"type": "refusal", "refusal": "No."}],
                }
            )
        ],
        [
            {
                "type": "response.output_item.added",
                "output_index": 0,
                "item": {"type": "message", "role": "assistant"},
            },
            {"type": "response.output_text.delta", "output_index": 0, "delta": "At nine."},
            {"type": "response.output_text.annotation.added", "output_index": 0, "annotation": SOURCE},
        ],
        [gemini({"groundingMetadata": {"groundingChunks": [SOURCE]}})],
        [{"stopReason": "end_turn", "output": {"message": {"content": [PASSAGE]}}}],
        [
            {"contentBlockDelta": {"contentBlockIndex": 0, "delta": each}}
            for each in ({"text": "At nine."}, {"citation": SOURCE})
        ],
        [{"type": "ai", "content": [CITED | {"type": "text"}]}],
        [{"type": "AIMessageChunk", "content": [CITED | {"type": "text"}]}],
    ],
)
def test_citations_stay_with_their_text(read, chunks):
    assert read(*chunks)["content"][0] == {"type": "text", "text": "At nine.", "citations": [SOURCE]}


def test_what_a_compaction_hands_back_is_not_the_models_answer(read):
    asked = {"type": "message", "role": "user", "content": "Cancel my booking"}
    summary = {"type": "compaction", "encrypted_content": "opaque"}
    recorded = read(response(asked, summary, object="response.compaction"))
    assert (recorded["content"], recorded["echoed_messages"]) == ([summary], [asked])


@pytest.mark.parametrize("ending", [GeneratorExit, ConnectionError])
def test_a_text_stream_that_is_cut_off_keeps_its_text_and_its_billed_input(events, ending):
    chunks = [
        {"type": "message_start", "message": claude(id="msg_1", usage=COUNTS | {"output_tokens": 1})},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "It has "}},
    ]
    with (
        streaming(chunks) as url,
        anthropic.Anthropic(base_url=url, api_key="unused") as client,
        suppress(ending),
        agenteye.model("asked") as call,
        client.messages.stream(model="asked", max_tokens=9, messages=[]) as stream,
    ):
        for text in call.response(stream).text_stream:
            call.chunk(text)
            raise ending
    assert events[1]["content"] == [{"type": "text", "text": "It has "}]
    assert cost(events[1]) == Cost(0.5, partial=True)
