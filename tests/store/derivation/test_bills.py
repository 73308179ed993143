"""A reply is billed once in a session, in whatever order and portions its events arrive."""

import random

import pytest

from tests.kit import model, session


def call(at, response_id, output_tokens=1000, name="gpt-4o"):
    usage = {"input_tokens": 100_000, "output_tokens": output_tokens, "response_id": response_id}
    return model(at, at + 1.5, name, usage, request_id=str(at))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_queued_reply_lacks_usage_only_until_it_is_fetched(home, order):
    def queued(at, response_id, stop_reason="queued"):
        return model(at, at + 1, usage={"response_id": response_id, "stop_reason": stop_reason})

    others = [event for n in range(150) for event in call(10 + n, f"r{n}")]  # Enough for a checkpoint.
    files = [queued(0, "a") + queued(2, "a", None) + queued(4, "never fetched"), others, call(200, "a")]
    for place in order:
        row = session(home, files[place])
    assert (row["calls_without_usage"], row["cost_usd"]) == (1, pytest.approx(151 * 0.26))


@pytest.mark.parametrize("seed", range(4))
def test_calls_with_the_same_response_id_model_and_usage_are_billed_once(home, seed):
    billed = [call(0, "a"), call(2, "a", 2000), call(3, "a", name="gpt-4.1"), call(4, None), call(5, None)]
    billed += [call(10 + n, f"r{n}") for n in range(150)]  # Enough for a checkpoint.
    events = [event for each in [*billed, call(1, "a"), call(200, "a"), call(201, "r70")] for event in each]
    events.sort(key=lambda event: event["timestamp"])
    files = [events[start : start + 45] for start in range(0, len(events), 45)]
    if seed:
        random.Random(seed).shuffle(files)
    for file in files:
        row = session(home, file)
    assert (row["model_calls"], row["input_tokens"]) == (158, 155 * 100_000)
    assert row["cost_usd"] == pytest.approx(153 * 0.26 + 0.27 + 0.208)
    assert row["calls_without_usage"] == row["calls_without_price"] == 0
