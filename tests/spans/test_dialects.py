"""A span is judged by what it carries, and each library's own ways are read right."""

import json
import random
from base64 import b64encode
from dataclasses import replace

import pytest

from agenteye._base.encoding import to_json
from agenteye._spans.finished import events_from_spans
from agenteye._spans.foreign import ForeignSpan, SpanEvent
from agenteye._spans.formats.otlp_json import read_otlp_json
from tests.commands import command, rows, run
from tests.spans.counting import assert_matches_truth, of_type, tally
from tests.spans.framework_captures import FOLDER, TRUTH, spans_of

MODEL = {"gen_ai.request.model": "gpt-4o"}
USAGE = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 20}
CHAT = {"gen_ai.operation.name": "chat", **MODEL, **USAGE}
SECOND = 10**9


def span(number, attributes, name="span", parent=None, library="app", events=(), **more):
    """A child lies within its parent, and siblings follow one another."""
    start, end = (number * SECOND, (number + 0.5) * SECOND) if parent else (SECOND // 2, 99 * SECOND)
    return ForeignSpan(
        name=name,
        library=library,
        trace_id="1" * 32,
        span_id=f"{number:016x}",
        parent_span_id=parent and f"{parent:016x}",
        start_ns=int(start),
        end_ns=int(end),
        attributes=attributes,
        events=[SpanEvent(name, int(start), held) for name, held in events],
        **more,
    )


def converted(*spans, unread=pytest.fail, content=True):
    return sorted(events_from_spans(spans, content=content, unread=unread), key=lambda it: it["timestamp"])


@pytest.mark.parametrize("name", TRUTH)
def test_a_capture_gives_its_true_counts_in_any_order_and_trace_by_trace(name):
    spans = spans_of(name)
    events = converted(*spans)
    assert_matches_truth(events, TRUTH[name])
    assert not [start for start in of_type(events, "agent_start") if "parent_id" in start]
    assert converted(*random.Random(0).sample(spans * 2, 2 * len(spans))) == events
    traces = {span.trace_id for span in spans}
    apart = [event for trace in traces for event in converted(*(it for it in spans if it.trace_id == trace))]
    assert sorted(map(to_json, apart)) == sorted(map(to_json, events))


@pytest.mark.parametrize("name", TRUTH)
def test_a_capture_without_its_content_has_the_same_steps(name):
    def steps(events):
        return [
            [event.get(key) for key in ("type", "span_id", "tool_call_id", "input_tokens")]
            for event in events
        ]

    bare = converted(*spans_of(name), content=False)
    assert steps(bare) == steps(converted(*spans_of(name)))
    assert not [word for word in ("Refund", "gateway", "delivered", "follow up") if word in repr(bare)]


@pytest.mark.parametrize("name", TRUTH)
def test_a_capture_counts_alike_where_its_spans_name_no_library(name):
    assert_matches_truth(converted(*(replace(it, library="") for it in spans_of(name))), TRUTH[name])


@pytest.mark.parametrize("name", [name for name in TRUTH if TRUTH[name]["sessions"]])
def test_a_transcript_tells_each_message_and_call_once(name):
    run("import", "--content", FOLDER / f"{name}.json")
    told = command("show", "last", "--transcript")
    once = "Refund order 42", "lookup_order(", "issue_refund(", "90 EUR, delivered", "Thanks, goodbye"
    assert [told.count(words) for words in once] == [1] * len(once)
    assert "support" in {row["agent_id"] for row in rows("turns")}


def test_attributes_of_any_type_convert_without_an_error():
    values = [
        None,
        1,
        -1,
        1e308,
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
        "LLM",
    ]
    values += [
        '[{"parts": [{"type": []}], "role": {}, "tool_call_id": []}]',
        '{"messages": [[1]], "usage": 1}',
    ]
    values += [
        '{"choices": [1], "kwargs": {}}',
        '[{"role": "tool-call"}]',
        '{"a": {"usage": []}}',
        "tool-call",
    ]
    rng = random.Random(1)
    for name in TRUTH:
        spans = spans_of(name)
        for _ in range(20):
            odd = [
                replace(
                    it,
                    attributes={
                        k: rng.choice(values) if rng.random() < 0.2 else v for k, v in it.attributes.items()
                    },
                )
                for it in spans
            ]
            for event in converted(*odd, unread=lambda _: None):
                assert all(
                    type(event.get(key, "")) is str for key in ("agent_id", "tool_name", "tool_call_id")
                )
                assert json.loads(to_json(event))["type"] == event["type"]


@pytest.mark.parametrize(
    "label", [{}, {"gen_ai.operation.name": "ask"}, {"openinference.span.kind": "CHAIN"}]
)
def test_a_model_and_usage_make_a_model_call_and_a_tool_s_name_a_tool_call(label):
    events = converted(
        span(2, label | MODEL | USAGE, parent=1), span(3, label | {"tool.name": "t"}, parent=1)
    )
    assert [event["type"] for event in events] == [
        "model_request",
        "model_response",
        "tool_use",
        "tool_result",
    ]


@pytest.mark.parametrize(
    ("below", "tokens"), [({"tool.name": "Bash"}, 1000), (CHAT | {"gen_ai.usage.input_tokens": 7}, 7)]
)
def test_an_agent_s_usage_counts_only_if_nothing_below_has_any(below, tokens):
    events = converted(
        span(1, {"openinference.span.kind": "AGENT"} | MODEL | USAGE), span(2, below, parent=1)
    )
    assert (tally(events)["model_calls"], tally(events)["input_tokens"]) == (1, tokens)


@pytest.mark.parametrize(
    ("library", "more", "fresh"),
    [
        ("app", {}, 800),
        ("opentelemetry.instrumentation.botocore.bedrock-runtime", {}, 1000),
        ("opentelemetry.instrumentation.bedrock", {}, 1000),
        ("ai", {"gen_ai.system": "anthropic.messages"}, 1000),
        ("ai", {"gen_ai.system": "anthropic.messages", "ai.usage.inputTokenDetails.noCacheTokens": 800}, 800),
        ("ai", {"gen_ai.system": "openai.chat"}, 800),
        ("app", {"gen_ai.usage.total_tokens": 1220}, 1000),
    ],
)
def test_whether_input_includes_cached_tokens_follows_from_the_emitter(library, more, fresh):
    _, response = converted(
        span(1, CHAT | more | {"gen_ai.usage.cache_read.input_tokens": 200}, library=library)
    )
    assert (response["input_tokens"], response["cache_read_input_tokens"]) == (fresh, 200)


def test_all_that_is_billable_is_kept():
    billed = {
        "llm.cost.total": 0.5,
        "gen_ai.usage.audio.input_tokens": 30,
        "gen_ai.usage.reasoning.output_tokens": 0,
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 5,
        "anthropic.usage.compaction.input_tokens": 9000,
        "anthropic.response.service_tier": "batch",
    }
    _, response = converted(span(1, CHAT | billed))
    kept = {"cost_usd": 0.5, "input_audio_tokens": 30, "cache_write_1h_tokens": 5, "service_tier": "batch"}
    assert (kept | {"input_tokens": 10000}).items() <= response.items()
    assert "output_reasoning_tokens" not in response


def test_a_library_s_cost_of_zero_is_no_price():
    assert "cost_usd" not in converted(span(1, CHAT | {"gen_ai.cost.total_cost": 0.0}, library="litellm"))[1]


@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        ({}, [("gen_ai.user.message", {"content": "Where?"}), ("gen_ai.choice", {"message": "Oslo."})]),
        (
            {},
            [
                ("gen_ai.user.message", {"gen_ai.event.content": '{"content": "Where?"}'}),
                (
                    "gen_ai.choice",
                    {"gen_ai.event.content": '{"message": {"role": "assistant", "content": "Oslo."}}'},
                ),
            ],
        ),
        (
            {},
            [
                ("gen_ai.content.prompt", {"gen_ai.prompt": '[{"role": "user", "content": "Where?"}]'}),
                ("gen_ai.content.completion", {"gen_ai.completion": "Oslo."}),
            ],
        ),
        ({"gen_ai.prompt.0.content": "Where?", "gen_ai.completion.0.content": "Oslo."}, []),
        ({"llm.prompts": ["Where?"], "output.value": "Oslo."}, []),
        ({"llm.prompts.0.prompt.text": "Where?", "llm.choices.0.completion.text": "Oslo."}, []),
        (
            {
                "gcp.vertex.agent.llm_request": '{"contents": [{"parts": [{"text": "Where?"}]}]}',
                "gcp.vertex.agent.llm_response": '{"content": {"parts": [{"text": "Oslo."}]}}',
            },
            [],
        ),
        (
            {
                "request_data": '{"messages": [{"role": "user", "content": "Where?"}]}',
                "response_data": '{"message": {"role": "assistant", "content": "Oslo."}}',
            },
            [],
        ),
    ],
)
def test_content_is_read_wherever_it_is_held(attributes, events):
    request, response = converted(span(1, CHAT | attributes, events=events))
    assert request["messages"] == [{"role": "user", "content": "Where?"}]
    assert response["content"] == [{"type": "text", "text": "Oslo."}]


def test_long_histories_that_grow_and_branch_are_each_read_as_sent():
    rng, histories, spans = random.Random(2), [[]], []
    for number in range(1, 120):
        earlier = rng.choice(histories)
        histories.append([*earlier[: rng.choice([None, None, -1])], str(rng.randrange(3)) * 3000])
        sent = [{"role": "user", "parts": [{"type": "text", "content": text}]} for text in histories[-1]]
        spans.append(span(number, CHAT | {"gen_ai.input.messages": json.dumps(sent)}, parent=999))
    requests = of_type(converted(*spans), "model_request")
    assert [[message["content"] for message in it["messages"]] for it in requests] == histories[1:]


@pytest.mark.parametrize(
    "attributes",
    [
        {"metadata": '{"release": "B", "langgraph_step": 1, "type": "x"}', "session.id": "s", "user.id": "u"},
        {
            f"ai.telemetry.metadata.{key}": value
            for key, value in (("release", "B"), ("sessionId", "s"), ("userId", "u"))
        },
        {
            f"traceloop.association.properties.{key}": value
            for key, value in (("release", "B"), ("session_id", "s"), ("user_id", "u"))
        },
    ],
)
def test_metadata_gives_the_session_and_custom_fields(attributes):
    plain, _ = converted(span(1, CHAT))
    request, _ = converted(span(1, CHAT | attributes | {"tag.tags": ["beta"]}))
    assert request == plain | {"session_id": "s", "user_id": "u", "release": "B", "tags": ["beta"]}


def test_logfire_s_two_spans_of_a_stream_are_one_call():
    asked = {"gen_ai.operation.name": "chat", "request_data": "{}", **MODEL}
    began, read = asked | {"logfire.span_type": "span"}, asked | USAGE | {"logfire.span_type": "log"}
    assert tally(converted(span(2, began, parent=1), span(3, read, parent=1)))["model_calls"] == 1


def test_logfire_s_log_of_a_stream_lasts_as_long_as_it_says():
    log = span(2, CHAT | {"request_data": "{}", "logfire.span_type": "log", "duration": 1.25}, parent=1)
    request, response = converted(replace(log, end_ns=log.start_ns))
    assert (request["timestamp"][17:], response["timestamp"][17:]) == ("00.750000Z", "02.000000Z")


@pytest.mark.parametrize(("name", "calls"), [("LM.__call__", 1), ("OpenAI._prepare_chat", 0)])
def test_a_call_without_usage_is_kept_unless_its_method_is_private(name, calls):
    assert tally(converted(span(1, {"openinference.span.kind": "LLM"}, name)))["model_calls"] == calls


@pytest.mark.parametrize(("provider", "fresh"), [("openai", 800), ("anthropic", 1000), ("bedrock", 1000)])
def test_ag2_counts_cached_tokens_as_each_provider_does(provider, fresh):
    told = {"gen_ai.provider.name": provider, "gen_ai.usage.cache_read_input_tokens": 200}
    compaction = {"ag2.span.type": "usage", "ag2.usage.kind": "compaction"}
    assert converted(span(1, MODEL | USAGE | told | compaction))[1]["input_tokens"] == fresh


def test_show_gives_a_goal_that_was_told_only_at_the_end():
    run("import", "--content", FOLDER.parent / "logfire-openai-agents.json")
    [line, *_] = [line for line in run("show", "thread-1").stdout.splitlines() if "agent weather" in line]
    assert line.endswith("What is the weather in Paris?")


def test_langfuse_s_usage_and_cost_are_read():
    observation = {
        "type": "generation",
        "model.name": "gpt-4o",
        "usage_details": '{"input": 800, "output": 20, "input_cached_tokens": 200}',
        "cost_details": '{"input": 0.25, "output": 0.5}',
    }
    _, response = converted(
        span(1, {f"langfuse.observation.{key}": value for key, value in observation.items()})
    )
    told = {"model": "gpt-4o", "input_tokens": 800, "cache_read_input_tokens": 200, "cost_usd": 0.75}
    assert told.items() <= response.items()


@pytest.mark.parametrize(
    ("sent", "read"), [('"1.10"', "1.10"), ("1.10", "1.10"), ("green", "green"), ("2", 2), ("0.5", 0.5)]
)
def test_langfuse_s_metadata_is_read_whether_or_not_it_is_encoded(sent, read):
    told = {"langfuse.observation.type": "generation", "langfuse.observation.metadata.release": sent}
    assert converted(span(1, told))[0]["release"] == read


def test_a_key_in_an_exception_s_text_is_masked():
    key = "sk-ant-api03-" + "a1B2" * 20
    _, response = converted(span(1, CHAT, failed=True, status_message=f"bad key {key}"))
    assert response["error"].startswith("bad key")
    assert key not in response["error"]


def test_a_retrieval_is_a_tool_call():
    found = {"input.value": "parcels", "retrieval.documents.0.document.content": "In Oslo."}
    use, result = converted(span(1, {"openinference.span.kind": "RETRIEVER"} | found, "search"))
    assert (use["tool_name"], use["input"]) == ("search", {"query": "parcels"})
    assert result["output"] == [{"content": "In Oslo."}]


def test_adk_s_merged_results_are_no_call_and_a_transfer_stays_in_the_turn():
    def adk(number, name, parent=None, **attributes):
        return span(number, attributes, name, parent, "gcp.vertex.agent")

    events = converted(
        adk(1, "invoke_workflow desk"),
        adk(2, "invoke_agent desk", 1),
        adk(3, "execute_tool (merged)", 2, **{"gen_ai.tool.name": "(merged tools)"}),
        adk(4, "invoke_agent billing", 1),
    )
    starts = [(event["agent_id"], event.get("parent_id")) for event in of_type(events, "agent_start")]
    assert (starts, len(events)) == ([("desk", None), ("billing", "desk")], 4)


@pytest.mark.parametrize(("parent", "calls"), [(None, 1), (9, 0)])
def test_an_mcp_server_s_span_is_a_call_only_if_its_caller_sent_no_trace(parent, calls):
    served = span(1, {"mcp.method.name": "tools/call", "gen_ai.tool.name": "t"}, parent=parent, server=True)
    assert tally(converted(served))["tool_calls"] == calls


def test_scores_come_from_spans_and_span_events():
    named = {"gen_ai.evaluation.name": "helpful"}
    on_call = "gen_ai.evaluation.result", named | {"gen_ai.evaluation.score.label": "yes"}
    on_run = named | {"gen_ai.evaluation.score.value": 0.5, "gen_ai.evaluation.explanation": "Too long."}
    events = converted(
        span(1, {}, "invoke_agent desk"),
        span(2, CHAT, parent=1, events=[on_call]),
        span(3, on_run, "gen_ai.evaluation.result", parent=1),
    )
    assert [(it["value"], int(it["span_id"], 16), it.get("comment")) for it in of_type(events, "score")] == [
        ("yes", 2, None),
        (0.5, 1, "Too long."),
    ]


def test_only_work_that_was_not_understood_is_reported():
    unread = []
    converted(
        span(1, {"http.request.method": "GET"}, "GET /"),
        span(2, {"acme.model_name": "m", "acme.tokenUsage": "{}"}, "acme.generate", 1),
        span(3, {"gen_ai.operation.name": "create_agent", **MODEL}, "create_agent", 1),
        span(4, {"db.statement": "SELECT 1"}, "SELECT", 1),
        span(5, {"gen_ai.operation.name": "rerank"}, "rerank", 1),
        unread=unread.append,
    )
    assert [each.name for each in unread] == ["acme.generate", "rerank"]


@pytest.mark.parametrize(
    ("reasoning", "total", "output"), [(15, 1035, 35), (15, 1020, 20), (15, None, 20), (50, None, 70)]
)
def test_reasoning_is_added_to_the_output_where_the_figures_show_it_apart(reasoning, total, output):
    told = {"gen_ai.usage.reasoning_tokens": reasoning, "gen_ai.usage.cache_read.input_tokens": 200}
    if total:
        told["gen_ai.usage.total_tokens"] = total
    assert converted(span(1, CHAT | told))[-1]["output_tokens"] == output


def test_semantic_kernels_older_counts_and_a_choice_without_a_message():
    told = {"gen_ai.response.prompt_tokens": 7, "gen_ai.response.completion_tokens": 2}
    choice = "gen_ai.choice", {"role": "assistant", "content": "Hello"}
    _, response = converted(span(1, MODEL | told, events=[choice]))
    assert (response["input_tokens"], response["output_tokens"]) == (7, 2)
    assert response["content"] == [{"type": "text", "text": "Hello"}]


@pytest.mark.parametrize(
    ("told", "error"),
    [
        ({"spring.ai.tool.definition.name": "find", "spring.ai.tool.call.result": "none"}, None),
        (
            {
                "lk.function_tool.name": "find",
                "lk.function_tool.output": "none",
                "lk.function_tool.is_error": True,
            },
            "failed",
        ),
    ],
)
def test_the_tools_of_spring_ai_and_livekit(told, error):
    _, result = converted(span(1, told))
    assert (result["tool_name"], result["output"], result.get("error")) == ("find", "none", error)


def test_genkit_is_read_and_its_other_actions_are_reported():
    def action(number, subtype, name, given=None, returned=None, parent=1):
        told = {"genkit:type": "action", "genkit:metadata:subtype": subtype, "genkit:name": name}
        told |= {"genkit:input": json.dumps(given), "genkit:output": json.dumps(returned)}
        return span(number, told, name, parent)

    asked = {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    usage = {"inputTokens": 40, "outputTokens": 10, "thoughtsTokens": 5, "totalTokens": 55}
    call = {"toolRequest": {"name": "find", "input": {"id": 7}, "ref": "c1"}}
    answered = {"message": {"role": "model", "content": [call]}, "usage": usage}
    unread = []
    start, request, response, use, result, _ = converted(
        action(1, "flow", "support", "Hi", "Hello", parent=None),
        action(2, "util", "generate", asked, answered),
        action(3, "model", "googleai/gemini-2.5-flash", asked, answered),
        action(4, "tool", "find", {"id": 7}, "none"),
        action(5, "embedder", "googleai/text-embedding-004"),
        unread=unread.append,
    )
    assert (start["agent_id"], start["goal"]) == ("support", "Hi")
    assert (request["model"], request["messages"]) == (
        "gemini-2.5-flash",
        asked["messages"],
    )
    assert (response["input_tokens"], response["output_tokens"]) == (40, 15)
    assert response["content"] == [{"type": "tool_use", "id": "c1", "name": "find", "input": {"id": 7}}]
    assert (use["tool_name"], use["input"], result["output"]) == ("find", {"id": 7}, "none")
    assert [each.name for each in unread] == ["googleai/text-embedding-004"]


def serialized(class_name, text):
    return {"lc": 1, "type": "constructor", "id": ["langchain", class_name], "kwargs": {"content": text}}


@pytest.mark.parametrize("carried", [bytes, bytes.decode, lambda data: b64encode(data).decode()])
@pytest.mark.parametrize(
    ("given", "returned"),
    [
        (
            {"messages": [{"role": "user", "content": "Hi"}]},
            {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]},
        ),
        (
            {"messages": [[serialized("HumanMessage", "Hi")]]},
            {"generations": [[{"text": "Hello", "message": serialized("AIMessage", "Hello")}]]},
        ),
    ],
)
def test_langsmiths_envelopes_are_opened(carried, given, returned):
    def traced(run_type, *bodies):
        prompt, completion = (carried(to_json(body)) for body in bodies)
        return {"langsmith.span.kind": run_type, "gen_ai.prompt": prompt, "gen_ai.completion": completion}

    request, response = converted(span(1, CHAT | traced("llm", given, returned)))
    assert request["messages"] == [{"role": "user", "content": "Hi"}]
    assert response["content"] == [{"type": "text", "text": "Hello"}]
    assert converted(span(1, {"gen_ai.operation.name": "chat"} | traced("prompt", given, returned))) == []
    use, result = converted(span(1, traced("tool", {"id": 7}, {"output": "none"}), "find"))
    assert (use["tool_name"], use["input"], result["output"]) == ("find", {"id": 7}, "none")


@pytest.mark.parametrize(
    "told",
    [
        {"model": "claude-opus-4-7", "input_tokens": 9, "output_tokens": 2, "cache_read_tokens": 80},
        {"tool_name": "Bash"},
        {"haystack.agent.step.llm.input": "{}"},
    ],
)
def test_the_work_of_claude_code_and_haystack_is_reported(told):
    unread = []
    assert converted(span(1, told), unread=unread.append) == []
    assert len(unread) == 1


def openinference(returned, asked=None, **counts):
    told = {"openinference.span.kind": "LLM", "llm.model_name": "m", "output.value": json.dumps(returned)}
    told |= {f"llm.token_count.{name}": count for name, count in counts.items()}
    return converted(span(1, told | {"llm.invocation_parameters": json.dumps(asked or {})}))


def test_gemini_s_thoughts_are_output_and_tokens_that_nothing_explains_are_noted():
    usage = {"prompt_token_count": 10, "candidates_token_count": 800, "thoughts_token_count": 1200}
    counts = {"prompt": 10, "completion": 800, "total": 2010}
    _, told = openinference({"usage_metadata": usage}, **counts)
    _, untold = openinference({}, **counts)
    assert (told["output_tokens"], told.get("unexplained_tokens")) == (2000, None)
    assert (untold["output_tokens"], untold["unexplained_tokens"]) == (800, 1200)


@pytest.mark.parametrize(
    ("more", "read"),
    [
        ({"total_cost": 0}, {"cost_usd": 0, "input_tokens": None}),
        (
            {"input_token_details": {"flex_cache_read": 800, "flex": 200}},
            {"service_tier": "flex", "input_tokens": 200, "cache_read_input_tokens": 800},
        ),
    ],
)
def test_langchain_s_own_cache_and_tier_are_read_through_its_spans(more, read):
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020, **more}
    message = {"content": "Oslo.", "usage_metadata": usage, "response_metadata": {"finish_reason": "length"}}
    returned = {"generations": [[{"message": {"kwargs": message}}]]}
    _, response = openinference(returned, prompt=1000, completion=20, total=1020)
    assert {name: response.get(name) for name in read} == read
    assert response["stop_reason"] == "length"


def test_a_request_keeps_what_links_it_and_what_findings_ask_of_it():
    asked = {"previous_response_id": "resp_1", "prompt_cache_retention": "24h", "max_output_tokens": 5}
    request, response = openinference({"id": "resp_2"}, asked, prompt=1)
    assert [request[name] for name in ("previous_response_id", "prompt_cache_retention", "max_tokens")] == [
        *asked.values()
    ]
    assert response["response_id"] == "resp_2"
    request, _ = converted(span(1, CHAT | {"gen_ai.request.previous_response.id": "resp_1"}))
    assert request["previous_response_id"] == "resp_1"


def test_integer_ids_are_read_as_text():
    request, _ = converted(span(1, CHAT | {"session.id": 42, "user.id": 7}))
    assert (request["session_id"], request["user_id"]) == ("42", "7")


def test_agentops_runs_have_their_question_answer_and_tool():
    capture = json.loads((FOLDER.parent / "agentops.json").read_bytes())
    events = converted(*read_otlp_json(capture).spans)
    start, end = of_type(events, "agent_start")[0], of_type(events, "agent_end")[0]
    assert (start["agent_id"], start["goal"]) == ("forecaster", "What is the weather in Paris?")
    assert end["summary"].startswith("It is 18 degrees")
    [use], [result] = of_type(events, "tool_use"), of_type(events, "tool_result")
    assert (use["tool_name"], use["input"], result["output"]["sky"]) == (
        "get_weather",
        {"city": "Paris"},
        "sunny",
    )


@pytest.mark.parametrize(
    ("prompts", "goals"), [(["Refund it", "Refund it"], ["Refund it"]), (["Is this safe?", "Refund it"], [])]
)
def test_a_guardrail_s_prompt_is_no_goal(prompts, goals):
    calls = [
        span(
            number,
            CHAT | {"gen_ai.input.messages": json.dumps([{"role": "user", "content": words}])},
            parent=1,
        )
        for number, words in enumerate(prompts, 2)
    ]
    events = converted(span(1, {"gen_ai.operation.name": "invoke_agent"}), *calls)
    assert [event["goal"] for event in events if "goal" in event] == goals


@pytest.mark.parametrize(
    ("name", "is_named"),
    [
        ("anthropic-native-tool", True),
        ("anthropic-native-content-tool", False),
        ("otel-anthropic-tool", False),
    ],
)
def test_anthropic_s_spans_without_content_name_the_variable_that_adds_it(name, is_named):
    capture = json.loads((FOLDER.parent / f"{name}.json").read_bytes())
    assert ("TRACES_CONTENT_MODE=content" in repr(converted(*read_otlp_json(capture).spans))) is is_named
