"""What a step looks like as a span."""

import json
import random
from datetime import UTC, datetime

import pytest

from agenteye._base.encoding import plain
from agenteye._model.vocabulary import ANNOTATIONS, FIELDS
from agenteye._spans.outbound import to_span

COMMON = {"gen_ai.conversation.id": "s", "gen_ai.agent.name": "a", "deployment.environment.name": "prod"}


def event(type_, **fields):
    return {
        "timestamp": "",
        "session_id": "s",
        "agent_id": "a",
        "type": type_,
        "environment": "prod",
        **fields,
    }


def sent(messages):
    span = to_span(event("model_request", messages=messages), None, content=True)
    return json.loads(span.content["gen_ai.input.messages"])


def test_a_model_call():
    request = event(
        "model_request",
        model="claude-sonnet-4-6",
        messages=[{"role": "user", "content": "Grüße"}],
        system="Be brief.",
        tools=[{"name": "search", "input_schema": {"type": "object"}}],
        temperature=0.2,
        tenant="acme",
        user_id="customer",
    )
    response = event(
        "model_response",
        model="claude-sonnet-4-6-20260101",
        stop_reason="tool_use",
        input_tokens=10,
        output_tokens=5,
        cache_read_input_tokens=900,
        cache_creation_input_tokens=90,
        content=[
            {"type": "thinking", "thinking": "Hm"},
            {"type": "tool_use", "id": "c", "name": "search", "input": {}},
        ],
    )
    span = to_span(request, response, content=True)
    assert (span.name, span.client, span.failed) == ("chat claude-sonnet-4-6", True, False)
    assert span.attributes == COMMON | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-sonnet-4-6",
        "gen_ai.request.temperature": 0.2,
        "gen_ai.response.model": "claude-sonnet-4-6-20260101",
        "gen_ai.response.finish_reasons": ("tool_use",),
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 900,
        "gen_ai.usage.cache_write.input_tokens": 90,
        "gen_ai.usage.cache_creation.input_tokens": 90,
        "user.id": "customer",
    }
    assert span.fields == {"agenteye.field.tenant": "acme"}
    parts = [
        {"type": "reasoning", "content": "Hm"},
        {"type": "tool_call", "id": "c", "name": "search", "arguments": {}},
    ]
    assert {key: json.loads(value) for key, value in span.content.items()} == {
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Grüße"}]}],
        "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
        "gen_ai.tool.definitions": [{"type": "function", "name": "search", "parameters": {"type": "object"}}],
        "gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": "tool_use"}],
    }


@pytest.mark.parametrize(
    ("message", "role", "part"),
    [
        (
            {"role": "tool", "tool_call_id": "c", "content": "ok"},
            "tool",
            {"type": "tool_call_response", "id": "c", "response": "ok"},
        ),
        (
            {
                "role": "assistant",
                "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}, "type": "function"}],
            },
            "assistant",
            {"type": "tool_call", "id": "c", "name": "f", "arguments": {}},
        ),
        (
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
            "tool",
            {"type": "tool_call_response", "id": "c", "response": "ok"},
        ),
        (
            {"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "u"}}]},
            "user",
            {"type": "uri", "modality": "image", "uri": "u"},
        ),
        ({"role": "user", "content": [{"type": "novel", "x": 1}]}, "user", {"type": "novel", "x": 1}),
        ({"type": "message", "content": "no role"}, "assistant", {"type": "message", "content": "no role"}),
        ({"role": "user", "parts": [{"text": "typeless"}]}, "user", {"type": "text", "content": "typeless"}),
        ("bare text", "user", {"type": "text", "content": "bare text"}),
    ],
)
def test_messages_of_every_shape_become_parts(message, role, part):
    assert sent([message]) == [{"role": role, "parts": [part]}]


@pytest.mark.parametrize(
    ("fields", "provider"),
    [
        ({"model": "gpt-4o"}, "openai"),
        ({"model": "o3-mini"}, "openai"),
        ({"model": "gemini-2.5-pro"}, "gcp.gemini"),
        ({"model": "us.anthropic.claude-sonnet-4-6"}, "aws.bedrock"),
        ({"model": "gpt-4o", "provider": "azure.ai.openai"}, "azure.ai.openai"),
        ({"model": "homemade"}, "unknown"),
        ({}, "unknown"),
    ],
)
def test_the_provider(fields, provider):
    span = to_span(event("model_request", **fields), event("model_response"))
    assert span.attributes["gen_ai.provider.name"] == provider


@pytest.mark.parametrize(
    ("closer", "error_type"),
    [
        (event("tool_result", error="it broke at 10:42"), "_OTHER"),
        (event("tool_result", error="x", error_type="TimeoutError"), "TimeoutError"),
        (event("error", error_type="some free text", message="m"), "_OTHER"),
        (event("agent_end", outcome="FAILED"), "_OTHER"),
        (event("agent_end", outcome="cancelled"), None),
        (event("hook_completed", outcome="rejected"), None),
        (event("tool_result", error=""), None),
    ],
)
def test_failure(closer, error_type):
    span = to_span(None, closer)
    assert (span.failed, span.attributes.get("error.type")) == (error_type is not None, error_type)


def test_the_customer_is_not_the_approver():
    span = to_span(event("human_wait", user_id="customer"), event("human_input", user_id="manager"))
    assert (span.attributes["user.id"], span.attributes["agenteye.human.user_id"]) == ("customer", "manager")


@pytest.mark.parametrize("type_", FIELDS)
def test_no_content_unless_asked(type_):
    secrets = dict.fromkeys(
        ("goal", "summary", "input", "output", "messages", "system", "tools", "content"), "SECRET"
    )
    secrets |= dict.fromkeys(("prompt", "options", "response", "traceback", "error", "message"), "SECRET")
    secrets |= {
        "reason": "a SECRET",
        "note": "a SECRET",
        "nested": {"k": "SECRET"},
        "temperature": "a SECRET",
    }
    step = event(type_, **secrets)
    assert "SECRET" not in repr(to_span(None, step)) + repr(to_span(step, None))
    full = to_span(step, step, content=True)
    assert "SECRET" not in repr((full.name, full.attributes, full.fields))
    assert full.status_message == "SECRET"


def test_any_value_gives_attributes_that_otlp_can_carry_and_the_same_as_its_stored_form():
    cycle = []
    cycle.append(cycle)
    values = [
        None,
        True,
        5,
        -1,
        2**63,
        2**70,
        0.5,
        float("nan"),
        "",
        "a b",
        "\ud800",
        b"\xff",
        {1, 2},
        (1, "a"),
    ]
    values += [
        [None, 1],
        [{"role": 1, "content": [{"type": []}]}],
        {"type": "function"},
        cycle,
        datetime.now(UTC),
    ]
    rng = random.Random(4)
    for _ in range(2000):
        type_ = rng.choice([*FIELDS, "unknown_type"])
        names = *FIELDS.get(type_, ()), *ANNOTATIONS, "custom", "temperature", "provider", "\ud800"
        step = event(type_, **{name: rng.choice(values) for name in names if rng.random() < 0.5})
        span = to_span(step, step, content=True)
        everything = span.attributes | span.fields | span.content
        assert len(everything) == len(span.attributes) + len(span.fields) + len(span.content)
        json.dumps([span.name, everything], ensure_ascii=False, allow_nan=False).encode()
        assert all(type(value) in (str, bool, int, float, tuple) for value in everything.values())
        assert all(abs(value) < 2**63 for value in everything.values() if type(value) is int)
        stored = to_span(plain(step), plain(step), content=True)
        assert stored.fields == span.fields


def test_all_that_is_billable_goes_out():
    billed = {"cache_creation_input_tokens": 7, "cache_write_1h_tokens": 5, "cost_usd": 0.25, "speed": "fast"}
    span = to_span(None, event("model_response", **billed))
    assert span.fields == {}
    assert {key: value for key, value in span.attributes.items() if "usage" in key} == {
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.cache_write.input_tokens": 7,
        "gen_ai.usage.cache_creation.input_tokens": 7,
        "gen_ai.usage.cost": 0.25,
        "agenteye.usage.cache_write_1h_tokens": 5,
        "agenteye.usage.speed": "fast",
    }


@pytest.mark.parametrize("told", [{"model": "text-embedding-3"}, {"model": "bge", "operation": "embeddings"}])
def test_an_embeddings_call_is_named_so(told):
    span = to_span(event("model_request", **told), event("model_response"))
    assert (span.name, span.attributes["gen_ai.operation.name"]) == (
        f"embeddings {told['model']}",
        "embeddings",
    )


@pytest.mark.parametrize(
    ("value", "number", "label"),
    [(0.8, 0.8, None), (False, 0.0, "false"), ("partly right", None, "partly right")],
)
def test_a_score_has_the_conventions_attributes_and_its_comment_is_content(value, number, label):
    score = event("score", name="helpful", value=value, comment="Wrong order")
    span = to_span(None, score)
    assert (span.name, span.attributes["gen_ai.evaluation.name"]) == ("gen_ai.evaluation.result", "helpful")
    assert [span.attributes.get(f"gen_ai.evaluation.score.{key}") for key in ("value", "label")] == [
        number,
        label,
    ]
    assert "Wrong" not in repr(span)
    assert to_span(None, score, content=True).content == {"gen_ai.evaluation.explanation": "Wrong order"}


def test_a_sentence_or_a_secret_is_no_label_whichever_field_holds_it():
    end = event("agent_end", outcome="told Ann about her diagnosis", password="hunter2", tenant="acme")
    span = to_span(event("agent_start"), end)
    assert span.fields == {"agenteye.field.tenant": "acme"}
    assert "Ann" not in repr(span)
