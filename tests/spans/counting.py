"""Count what a list of events says, as a reader of the spool would."""

from agenteye._model.failure import is_failure

INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def of_type(events, type_):
    return [event for event in events if event["type"] == type_]


def tally(events):
    responses = of_type(events, "model_response")
    assert len(of_type(events, "model_request")) == len(responses)
    assert len(of_type(events, "tool_use")) == len(of_type(events, "tool_result"))
    failures = [event for event in events if is_failure(event)]
    with_failed_child = {event.get("parent_span_id", "") for event in failures}
    return {
        "model_calls": len(responses),
        "input_tokens": sum(event.get(name, 0) for event in responses for name in INPUT_COUNTS),
        "output_tokens": sum(event.get("output_tokens", 0) for event in responses),
        "tool_calls": len(of_type(events, "tool_use")),
        "failures": sum(event.get("span_id") not in with_failed_child for event in failures),
    }


def assert_matches_truth(events, truth):
    """`truth` is a row of captures/frameworks/truth.jsonl, where null is what the spans cannot tell."""
    responses, results = of_type(events, "model_response"), of_type(events, "tool_result")
    counted = tally(events)
    found = {
        **{name: counted[name] for name in ("model_calls", "tool_calls", "output_tokens")},
        "failed_model_calls": sum(map(is_failure, responses)),
        "failed_tool_calls": sum(map(is_failure, results)),
        "input_tokens_with_cache": counted["input_tokens"],
        "cache_read_tokens": sum(event.get("cache_read_input_tokens", 0) for event in responses),
        "turns": sum("parent_id" not in start for start in of_type(events, "agent_start")),
        "sessions": len({event["session_id"] for event in events}),
    }
    told = {name: truth[name] for name in found if truth[name] is not None}
    assert {name: found[name] for name in told} == told, found
    for words, types in (
        ("user_words", ("model_request", "model_response")),
        ("answer_words", ("model_response",)),
    ):
        assert (truth[words] or "") in repr([event for event in events if event["type"] in types])


def mock_tally(model_calls, tool_calls=0, refused=0):
    """What the mock of the model APIs gives for so many calls."""
    answered = model_calls - refused
    return {
        "model_calls": model_calls,
        "input_tokens": 120 * answered,
        "output_tokens": 10 * answered,
        "tool_calls": tool_calls,
        "failures": refused,
    }
