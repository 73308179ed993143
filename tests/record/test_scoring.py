"""What a score is about, and which values it takes."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from enum import Enum

import numpy
import pytest

import agenteye

SPAN = "00f067aa0ba902b7"


class Verdict(Enum):
    GOOD = "good"


def scores(events):
    return [event for event in events if event["type"] == "score"]


def test_the_line(events):
    agenteye.score("thumbs", False, session_id=7, span_id=SPAN, source="user", comment="Wrong order", rater=3)
    assert list(events[0].items())[1:] == [
        *{"session_id": "7", "agent_id": "main", "type": "score", "name": "thumbs", "value": False}.items(),
        *{
            "environment": "dev",
            "source": "user",
            "comment": "Wrong order",
            "span_id": SPAN,
            "rater": 3,
        }.items(),
    ]


def test_the_default_target_is_the_turn_from_wherever_inside_it(events):
    with agenteye.agent("root"):
        turn = agenteye.current().span_id
        agenteye.score("a", 1)
        with agenteye.agent("helper"), agenteye.session(tenant="acme"), agenteye.tool("lookup"):
            assert agenteye.current().turn_span_id == turn != agenteye.current().span_id
            agenteye.score("b", 1)
            with ThreadPoolExecutor() as pool:
                pool.submit(agenteye.propagate(agenteye.score), "c", 1).result()
            carriers = [agenteye.carrier()]
        carriers.append(agenteye.carrier())
    for carrier in carriers:
        with agenteye.resume(json.loads(json.dumps(carrier))), agenteye.agent("later"):
            agenteye.score("d", 1)
    assert [score["span_id"] for score in scores(events)] == [turn] * 5
    assert {score["trace_id"] for score in scores(events)} == {events[0]["trace_id"]}
    assert not any("parent_span_id" in score for score in scores(events))


def test_outside_an_agent_or_given_a_session_the_target_is_the_session(events):
    with agenteye.session("s"):
        with agenteye.tool("lookup"):
            agenteye.score("a", 1)
        with agenteye.agent("root"):
            agenteye.score("b", 1, session_id="s")
            agenteye.score("c", 1, session_id="other")
    assert [(score["session_id"], score.get("span_id")) for score in scores(events)] == [
        ("s", None),
        ("s", None),
        ("other", None),
    ]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (numpy.float32(0.5), 0.5),
        (numpy.int64(3), 3),
        (numpy.bool_(True), True),
        (numpy.str_("good"), "good"),
        (Decimal("0.25"), 0.25),
        (Verdict.GOOD, "good"),
        *((category, category) for category in ("partly correct", "はい", "👍", "n/a")),
    ],
)
def test_values_outlast_withheld_content_and_masking(events, given, written):
    agenteye.configure(record_content=False, redact=agenteye.mask_secrets)
    agenteye.score("leaks secrets", given, session_id="s", source="judge v2", comment="private")
    [score] = events
    assert (score["value"], type(score["value"])) == (written, type(written))
    assert (score["name"], score["source"], "comment" in score) == ("leaks secrets", "judge v2", False)


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ({"session_id": None}, TypeError),
        ({"name": ""}, ValueError),
        ({"name": 3}, TypeError),
        ({"source": 3}, TypeError),
        ({"span_id": "the last one"}, ValueError),
        ({"timestamp": 1}, ValueError),
        *(({"value": value}, TypeError) for value in (None, [1], {"a": 1}, b"good", 1j, numpy.ones(2))),
        *(
            ({"value": value}, ValueError)
            for value in (float("nan"), numpy.inf, "", "it gave me the wrong order")
        ),
    ],
)
def test_a_wrong_call_raises_at_once(wrong, error, enabled):
    agenteye.configure(enabled=enabled)
    with pytest.raises(error):
        agenteye.score(**{"name": "helpful", "value": 1, "session_id": "s"} | wrong)


def test_it_is_an_event_function_too(events):
    agenteye.event.score(session_id="s", agent_id=7, name="helpful", value=1)
    assert (events[0]["type"], events[0]["agent_id"]) == ("score", "7")


def test_a_score_is_sampled_with_its_session(events):
    agenteye.configure(sample_rate=0.5)
    for session_id in range(40):
        agenteye.event.agent_start(session_id=session_id, agent_id="a")
        agenteye.score("helpful", 1, session_id=session_id)
    assert 0 < len(scores(events)) < 40
    assert [event["session_id"] for event in events[::2]] == [score["session_id"] for score in scores(events)]
