"""Our own spans come back as the steps that they were made from."""

from contextlib import suppress

import pytest
from openai.types.chat import ChatCompletionMessage
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import agenteye
from agenteye import event
from agenteye._model.failure import is_failure
from agenteye._spans.finished import events_from_spans
from agenteye._spans.formats.otlp_protobuf import read_otlp_protobuf
from tests.spans.counting import of_type, tally

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}


def read_back(app, content=True):
    spans = read_otlp_protobuf(encode_spans(app.spans).SerializeToString()).spans
    return list(events_from_spans(spans, content=content, unread=pytest.fail))


def record_every_type():
    with agenteye.session("s", tenant="acme", user_id="u-17"), agenteye.agent("desk", goal="Refund 42"):
        messages = [{"role": "user", "content": "Refund 42"}]
        with agenteye.model(
            "claude-haiku-4-5", messages=messages, system="Be brief.", temperature=0.5
        ) as call:
            call.response([{"type": "text", "text": "Let me see."}])
            call.usage(input_tokens=10, output_tokens=2, cache_creation_input_tokens=5, cost_usd=0.25)
        event.hook_triggered(hook_name="policy", hook_id="h", trigger_event="tool_use", input={"order": 42})
        event.hook_completed(hook_name="policy", hook_id="h", outcome="deny", output=["too much"])
        with (
            agenteye.agent("helper"),
            suppress(KeyError),
            agenteye.tool("lookup", input={"order": 42}, tags=["a"]),
        ):
            raise KeyError("no such order")
        event.human_wait(input_id="w", prompt="Refund?", options=["yes", "no"], reason="approval")
        event.human_input(input_id="w", response="42", user_id="kim")
        event.agent_pause(pause_id="p", reason="budget", user_id="kim")
        event.agent_resume(pause_id="p", user_id="lee")
        event.error(error_type="Timeout", message="too slow")
        event.human_pause(reason="lunch", user_id="kim")
        event.human_interrupt(reason="wrong", user_id="kim", at_step="3")
        agenteye.score("thumbs", False, source="user", comment="Wrong order")
        agenteye.score("helpful", 0.8)
    agenteye.score("tone", "partly right", session_id="s")


def in_order(events):
    return sorted(events, key=lambda each: (each["timestamp"], each["type"]))


def test_every_type_of_event_comes_back_with_its_fields(app, events):
    agenteye.configure(environment="production")
    app.install(export_content=True)
    record_every_type()
    for recorded, found in zip(in_order(events), in_order(read_back(app)), strict=True):
        assert abs(recorded.pop("duration_ms", 0) - found.get("duration_ms", 0)) < 1000
        assert {name: found.get(name) for name in recorded} == recorded
        assert is_failure(found) == is_failure(recorded)


@pytest.mark.parametrize(("exported", "imported"), [(False, True), (True, False)])
def test_without_content_the_steps_and_failures_are_the_same(app, events, exported, imported):
    def steps(events):
        return [(each["type"], each.get("span_id"), is_failure(each)) for each in in_order(events)]

    app.install(export_content=exported)
    record_every_type()
    found = read_back(app, imported)
    assert steps(found) == steps(events)
    assert not [words for words in ("Refund", "no such order", "too slow", "Wrong") if words in repr(found)]


def test_an_unfinished_call_stays_unfinished(app):
    app.install()
    with agenteye.agent("desk"):
        event.tool_use(tool_name="t", tool_call_id="c")
    assert [each["type"] for each in in_order(read_back(app))] == ["agent_start", "tool_use", "agent_end"]


def test_other_libraries_spans_among_ours_are_read_as_the_bridge_read_them(app, events):
    def tree(events):
        keys = "type", "session_id", "agent_id", "span_id", "parent_span_id", "input_tokens", "tenant"
        return sorted([str(each.get(key)) for key in keys] for each in events)

    app.install()
    with app.span("request"), agenteye.session("s", tenant="acme"), agenteye.agent("ours"):
        with agenteye.model("m"), app.span("chat m", CHAT, "client"):
            pass
        with agenteye.tool("track"), app.span("MCP send tools/call track", library="mcp-python-sdk"):
            pass
        with (
            app.span("invoke_agent theirs"),
            app.span("execute_tool t"),
            app.span("SELECT"),
            agenteye.hook("h"),
        ):
            pass
    assert tree(read_back(app)) == tree(events)
    assert (tally(events)["model_calls"], tally(events)["tool_calls"]) == (1, 2)


def test_a_score_s_span_has_no_length_and_hangs_under_its_target(app, events):
    app.install()
    with agenteye.agent("desk"):
        agenteye.score("helpful", 0.8)
    score, turn = app.named("gen_ai.evaluation.result"), app.named("invoke_agent desk")
    assert (score.parent.span_id, score.start_time) == (turn.context.span_id, score.end_time)
    assert of_type(events, "score")[0]["span_id"] == f"{turn.context.span_id:016x}"


def test_a_client_s_message_objects_go_out_as_they_would_be_sent(app):
    reply = ChatCompletionMessage(role="assistant", content="Hello")
    app.install(export_content=True)
    with agenteye.model("m", messages=[reply]):
        pass
    assert of_type(read_back(app), "model_request")[0]["messages"] == [
        {"role": "assistant", "content": "Hello"}
    ]
