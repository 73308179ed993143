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
