"""Spans from files become events. The captures are real libraries' output, against a mock model."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from agenteye._base.encoding import to_json
from agenteye._model.vocabulary import STANDARD_FIELDS
from agenteye._spans import finished
from agenteye._spans.converter import Converter
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.formats.otlp_json import read_otlp_json
from tests.spans.counting import of_type, tally

CAPTURES = Path(__file__).parent / "captures"
TRUTH = {
    row["file"].removesuffix(".json"): row
    for row in map(json.loads, (CAPTURES / "truth.jsonl").read_bytes().splitlines())
}
CHAT = {"gen_ai.operation.name": "chat"}
SECOND = 10**9


def read_spans(document):
    return read_otlp_json(document).spans


def events_from_spans(spans, **options):
    return sorted(finished.events_from_spans(spans, **options), key=lambda event: event["timestamp"])


def document(name):
    return json.loads((CAPTURES / f"{name}.json").read_bytes())


def converted(name, content=True):
    return events_from_spans(read_spans(document(name)), content=content)


def span(number, attributes, start=0, end=1, parent=None, library="client"):
    parent_id = parent and f"{parent:016x}"
    return ForeignSpan(
        "span", library, "1" * 32, f"{number:016x}", parent_id, start * SECOND, attributes, end * SECOND
    )


@pytest.mark.parametrize("content", [False, True])
@pytest.mark.parametrize("name", TRUTH)
def test_every_capture_gives_its_true_counts(name, content):
    events = converted(name, content)
    assert tally(events).items() <= TRUTH[name].items()
    assert {event.get("parent_span_id") for event in events} <= {
        None,
        *(event.get("span_id") for event in events),
    }
    assert len(of_type(events, "agent_start")) == len(of_type(events, "agent_end"))
    if not content:
        words = "city", "Paris is", "in Paris", "sunny", "assistant", "mock rate limit", "Traceback"
        assert not [word for word in words if word in repr(events)]


class Live:
    """Feeds a converter as the bridge does."""

    def __init__(self):
        self._converter = Converter(pytest.fail, None)

    @property
    def events(self):
        return [event for event, _ in self._converter.writer.written]

    def start(self, span):
        self._converter.start(span)

    def end(self, span):
        self._converter.end(span)


@pytest.mark.parametrize("name", TRUTH)
def test_spans_that_say_nothing_until_they_end_give_the_same_counts(name):
    converter = Live()
    spans = read_spans(document(name))
    moments = [
        (it.start_ns, converter.start, replace(it, attributes={}, events=(), end_ns=0)) for it in spans
    ]
    moments += [(it.end_ns, converter.end, it) for it in spans]
    for _, happen, each in sorted(moments, key=lambda moment: moment[0]):
        happen(each)
    found = tally(converter.events)
    del found["failures"]  # An ancestor that gives no sign of its kind is not known as a parent in time.
    assert found.items() <= TRUTH[name].items()


@pytest.mark.parametrize("name", TRUTH)
def test_the_order_in_the_file_and_repeats_change_nothing(name):
    spans = read_spans(document(name)) * 2
    random.Random(0).shuffle(spans)
    assert events_from_spans(spans, content=True) == converted(name)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in TRUTH
        if name.endswith("-tool") and "nocontent" not in name and "native-tool" not in name
    ],
)
def test_every_dialect_gives_the_same_content(name):
    events = converted(name)
    request, response = of_type(events, "model_request")[0], of_type(events, "model_response")[0]
    assert {"role": "user", "content": "What is the weather in Paris?"} in request["messages"]
    assert "You are a " in repr([request.get("system"), request["messages"]])
    assert (response["content"][-1]["name"], response["content"][-1]["input"]) == (
        "get_weather",
        {"city": "Paris"},
    )
    assert "tool_result" in repr(of_type(events, "model_request")[-1]["messages"])
    for use in of_type(events, "tool_use"):
        assert (use["tool_name"], use["tool_call_id"], use["input"]) == (
            "get_weather",
            "call_mock_1",
            {"city": "Paris"},
        )
    for result in of_type(events, "tool_result"):
        assert result["output"] == {"temp_c": 18, "sky": "sunny"}


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("pydantic-ai-nested", [("weather_agent", "success"), ("planner", "success")]),
        ("pydantic-ai-approval", [("weather_agent", "waiting"), ("weather_agent", "success")]),
        ("otel-openai-agents-error", [("weather_agent", "failed"), ("weather_workflow", "failed")]),
        ("openinference-langgraph-nested-error", [("forecaster", "failed"), ("planner", "failed")]),
        ("openinference-langgraph-interrupt", [("planner", "waiting")]),
        ("traceloop-langgraph-nested-error", [("forecaster", "failed"), ("planner", "failed")]),
        ("strands-toolerror", [("planner", "success")]),
    ],
)
def test_agents_and_their_outcomes(name, ends):
    events = converted(name)
    assert [(event["agent_id"], event["outcome"]) for event in of_type(events, "agent_end")] == ends
    assert len({event["session_id"] for event in events}) == 1


@pytest.mark.parametrize("name", ["langsmith-langgraph", "langfuse-langgraph", "mlflow-langgraph"])
def test_one_graph_reads_alike_whoever_traces_it(name):
    events = converted(name)
    assert {event["session_id"] for event in events} == {"thread-1"}
    starts = of_type(events, "agent_start")
    assert [start["goal"] for start in starts] == ["What is the weather in Paris?", "Now FAIL"]
    custom = {name: value for name, value in starts[0].items() if name not in STANDARD_FIELDS["agent_start"]}
    assert custom == {"color": "green", "attempt": 2}
    request = of_type(events, "model_request")[0]
    assert [message["role"] for message in request["messages"]] == ["system", "user"]
    assert (request["provider"], [tool["name"] for tool in request["tools"]]) == ("openai", ["get_weather"])
    assert "tags" not in request
    asked, _, refused = of_type(events, "model_response")
    assert (asked["input_tokens"], asked["cache_read_input_tokens"]) == (100, 20)
    assert refused["error"].removeprefix("OpenAIRateLimitError: ") == "Error code: 429 - too many requests"
    [result] = of_type(events, "tool_result")
    assert (result["tool_call_id"], result["output"]) == (asked["content"][0]["id"], "18 C, sunny")


@pytest.mark.parametrize("name", ["langsmith-langgraph", "langsmith-openai"])
def test_langsmiths_turns_hold_their_steps_though_each_span_is_made_whole_before_its_children(name):
    converter = Live()
    for each in sorted(read_spans(document(name)), key=lambda it: it.start_ns):
        converter.start(replace(each, attributes={}, events=(), end_ns=0))
        converter.end(each)
    turns = {start["span_id"] for start in of_type(converter.events, "agent_start")}
    assert len(turns) == len(of_type(converter.events, "agent_end")) == 2
    assert {call["parent_span_id"] for call in of_type(converter.events, "model_response")} == turns


@pytest.mark.parametrize(
    ("name", "error_type"),
    [
        ("langsmith-openai", "RateLimitError"),
        ("mlflow-clients", "RateLimitError"),
        ("semantic-kernel", "ServiceResponseException"),
    ],
)
def test_an_exception_is_named_by_its_class(name, error_type):
    assert of_type(converted(name), "model_response")[-1]["error_type"] == error_type


@pytest.mark.parametrize("name", ["ag2", "genkit", "laminar", "logfire-openai-agents", "mastra", "vercel-v7"])
def test_a_tools_own_arguments_and_result_are_read(name):
    events = converted(name)
    use, result = of_type(events, "tool_use")[0], of_type(events, "tool_result")[0]
    assert (use["tool_name"], use["input"], result["output"]) == (
        "get_weather",
        {"city": "Paris"},
        "18 C, sunny",
    )


def test_a_stream_that_logfire_and_the_client_both_trace_is_one_call_with_its_content():
    responses = of_type(converted("logfire-anthropic-stream"), "model_response")
    assert [response["content"][0]["text"][:5] for response in responses] == ["It is"] * 3


@pytest.mark.parametrize("name", TRUTH)
def test_no_span_of_a_capture_is_reported_as_not_understood(name):
    unread = []
    events_from_spans(read_spans(document(name)), content=True, unread=unread.append)
    assert [each.name for each in unread] == []


def test_mastras_runs_have_their_answers_and_plain_errors():
    answered, refused = of_type(converted("mastra"), "agent_end")
    assert answered["summary"] == "It is 18 degrees and sunny in Paris right now."
    assert refused["error"] == "Error: too many requests"


def test_a_pending_approval_is_a_wait_that_the_next_run_answers():
    events = converted("pydantic-ai-approval", content=False)
    waits = [(it["type"], it["session_id"], it["input_id"]) for it in events if "input_id" in it]
    assert waits == [("human_wait", "conv-001", "call_mock_1"), ("human_input", "conv-001", "call_mock_1")]


def test_a_conversation_past_the_attribute_limit_is_whole_and_in_order():
    [request, _] = converted("openinference-openai-long")
    assert [message["content"] for message in request["messages"]] == [f"message {n}" for n in range(70)]


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ({"openinference.span.kind": "LLM"}, "llm.input_messages.{}.message.content"),
        ({"llm.request.type": "chat"}, "gen_ai.prompt.{}.content"),
    ],
)
def test_flattened_message_10_is_read_after_9(kind, key):
    attributes = kind | dict(sorted((key.format(number), str(number)) for number in range(12)))
    [request, _] = events_from_spans([span(1, attributes)], content=True)
    assert [message["content"] for message in request["messages"]] == list(map(str, range(12)))


def test_older_names_and_json_that_was_cut():
    attributes = CHAT | {
        "gen_ai.system": "openai",
        "gen_ai.usage.prompt_tokens": "1000",
        "gen_ai.usage.completion_tokens": 5.0,
        "gen_ai.usage.cache_read_input_tokens": 900,
        "gen_ai.input.messages": '[{"role": "user", "par',
    }
    request, response = events_from_spans([span(1, attributes)], content=True)
    assert (request["provider"], request["session_id"]) == ("openai", "1" * 32)
    assert request["messages"] == [{"role": "user", "content": '[{"role": "user", "par'}]
    assert [response[name] for name in ("input_tokens", "cache_read_input_tokens", "output_tokens")] == [
        100,
        900,
        5,
    ]


def test_overlapping_calls_of_two_libraries_with_their_own_response_ids_stay_two():
    spans = [
        span(1, CHAT | {"gen_ai.response.id": "a"}, 0, 9, parent=5, library="one"),
        span(2, CHAT | {"gen_ai.response.id": "b"}, 1, 8, parent=5, library="other"),
    ]
    assert tally(events_from_spans(spans))["model_calls"] == 2


def test_a_call_is_not_held_for_ever_by_a_span_that_never_ends():
    converter = Live()
    converter.start(span(1, CHAT, library="instrumentor"))
    converter.end(span(2, CHAT, parent=1))
    converter.end(span(3, {}, end=30))
    assert not converter.events
    converter.end(span(4, {}, end=90))
    assert tally(converter.events)["model_calls"] == 1


def test_a_child_with_a_wrong_clock_or_a_cycle_of_parents_still_converts():
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a"}
    spans = [
        span(1, agent, 10, 20),
        span(2, CHAT, 5, 4, parent=1),
        span(3, CHAT, parent=4),
        span(4, {}, parent=3),
    ]
    assert [event["agent_id"] for event in of_type(events_from_spans(spans), "model_response")] == [
        "main",
        "a",
    ]


def test_attributes_of_any_type_convert_without_an_error():
    values = [
        None,
        1,
        -1,
        1e308,
        float("nan"),
        True,
        "",
        "{",
        "[[]]",
        "[1]",
        '[{"parts": 1}]',
        [],
        [None],
        {},
        {"a": []},
    ]
    values += [
        '[{"parts": [{"type": []}], "role": {}}]',
        '{"messages": [[1]], "usage": 1, "content": 1, "id": []}',
    ]
    values += [
        '{"choices": [1]}',
        '{"approvals": 1, "calls": 1, "metadata": 1}',
        '[{"toolUse": {}}]',
        "LLM",
        "chat",
    ]
    rng = random.Random(1)
    for name in TRUTH:
        for _ in range(15):
            spans = read_spans(document(name))
            for attributes in [holder.attributes for it in spans for holder in (it, *it.events)]:
                attributes.update({key: rng.choice(values) for key in attributes if rng.random() < 0.25})
            for event in events_from_spans(spans, content=True):
                ids = [
                    event[name]
                    for name in ("session_id", "agent_id", "tool_name", "tool_call_id")
                    if name in event
                ]
                assert all(type(value) is str for value in ids)
                assert json.loads(to_json(event))["type"] == event["type"]


@pytest.mark.parametrize("agent_is_known_in_time", [True, False])
def test_a_slow_call_tells_its_prompt_once_and_gives_its_agent_a_goal(agent_is_known_in_time):
    session = {"session.id": "s"}
    agent = span(1, {"gen_ai.operation.name": "invoke_agent", **session}, end=9)
    prompt = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Refund it"}]}])
    call = span(2, {**CHAT, "gen_ai.input.messages": prompt}, start=1, end=8, parent=1)
    converter = Converter(pytest.fail, None)
    written = converter.writer.written
    converter.start(
        replace(agent, attributes=session),
        attributes_now=lambda: agent.attributes if agent_is_known_in_time or written else session,
    )
    converter.start(call)
    converter.slow_steps.show(5 * SECOND)
    converter.end(call)
    converter.end(agent)
    events = [event for event, _ in written]
    assert [event["type"] for event in events if "messages" in event] == ["model_request"]
    assert [event["goal"] for event in events if "goal" in event] == ["Refund it"]


def test_a_langgraph_interrupt_is_a_question_and_its_resumption_the_answer():
    (wait,) = of_type(converted("openinference-langgraph-interrupt"), "human_wait")
    assert (wait["prompt"], wait["at_step"]) == ("ok?", "tools")
    command = json.dumps({"graph": None, "update": None, "resume": False, "goto": []})
    attributes = {"openinference.span.kind": "CHAIN", "input.value": command}
    resumed = span(1, attributes, library="openinference.instrumentation.langchain")
    _, answer, _ = events_from_spans([resumed], content=True)
    assert (answer["input_id"], answer["response"]) == (wait["input_id"], "false")
