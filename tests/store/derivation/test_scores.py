"""Scores in the store: their targets, their means, and all that they must leave alone."""

import itertools

import pytest

from tests.backends import Sink
from tests.collector.rig import once
from tests.kit import DAY, event, has, indexed, tool, turn
from tests.store.views import view

ROOT, OTHER, CALL = "1" * 16, "2" * 16, "3" * 16
RUN = turn(0, 3, span_id=ROOT, tenant="acme") + tool(1, 2, span_id=CALL) + turn(4, 5, span_id=OTHER)


def score(at, name, value, **fields):
    return event(at, "score", name=name, value=value, **fields)


def test_turns_and_sessions_have_the_mean_of_each_name(home):
    scores = [
        score(6, "helpful", 0.5, span_id=ROOT),
        score(7, "helpful", True, span_id=ROOT, source="user"),
        score(8, "helpful", 0, span_id=OTHER),
        score(9, "right_tool", False, span_id=CALL),
        score(10, "solved", 1),
        score(11, "tone", "curt", span_id=ROOT, comment="No greeting"),
    ]
    first, second = view(home, "turns", RUN, scores)
    assert (first["scores"], second["scores"]) == ({"helpful": 0.75, "right_tool": 0}, {"helpful": 0})
    assert view(home, "sessions")[0]["scores"] == {"helpful": 0.5, "right_tool": 0, "solved": 1}
    *_, solved, tone = view(home, "scores")
    has(solved, span_id=None, turn_id=None, value=1, source=None)
    has(tone, span_id=ROOT, turn_id=first["id"], value=None, category="curt", comment="No greeting")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_later_score_replaces_the_earlier_in_any_order_of_arrival(home, order):
    files = [RUN, [score(6, "helpful", 0, span_id=ROOT)], [score(DAY, "helpful", 1, span_id=ROOT)]]
    assert view(home, "turns", *(files[place] for place in order))[0]["scores"] == {"helpful": 1}
    assert len(view(home, "scores")) == 1
    with indexed(home) as store:
        sent = "SELECT count(*) FROM outbox JOIN event_rows e ON e.id = closer WHERE e.type = 'score'"
        assert store.value(sent) == 2


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_null_value_takes_back_only_the_earlier_scores_of_its_source(home, order):
    files = [
        [*RUN, score(6, "helpful", 1, span_id=ROOT, source="user")],
        [score(6, "helpful", 0, span_id=ROOT), score(8, "helpful", 0, span_id=OTHER)],
        [score(7, "helpful", None, span_id=target) for target in (ROOT, OTHER)],
    ]
    turns = view(home, "turns", *(files[place] for place in order))
    assert [row["scores"] for row in turns] == [{"helpful": 1}, {"helpful": 0}]
    assert len(view(home, "scores")) == 2


@pytest.mark.parametrize("at", [-DAY, 1.5, 2 * DAY])
def test_a_score_changes_nothing_else(home, at):
    def figures():
        return [
            [row | {"scores": None} for row in view(home, name)] for name in ("sessions", "turns", "spans")
        ]

    view(home, "spans", [*RUN, event(6, "agent_start")])
    before = figures()
    odd = {"agent": "judge", "environment": "ci", "tenant": "other", "error": "x"}
    assert len(view(home, "scores", [score(at, "helpful", 0, span_id=ROOT, **odd)])) == 1
    assert figures() == before


def test_a_session_with_only_scores_is_in_no_list_until_it_arrives(home):
    assert view(home, "sessions", [score(9, "helpful", 1, span_id=ROOT)]) == []
    has(view(home, "sessions", RUN)[0], scores={"helpful": 1}, events=6, duration_ms=4000)


def test_a_turn_from_plain_events_can_be_scored(home):
    (row,) = view(home, "turns", turn(0, 1))
    assert view(home, "turns", [score(2, "helpful", 1, span_id=row["span_id"])])[0]["scores"] == {
        "helpful": 1
    }


def test_a_score_without_a_name_or_a_usable_value_is_only_an_event(home):
    assert view(home, "scores", RUN, [score(6, None, 1), score(7, "a", [1]), score(8, "b", None)]) == []


def test_a_score_leaves_as_a_span_of_its_own_under_its_turn(home):
    (row,) = view(home, "turns", turn(0, 1))
    view(home, "scores", [score(DAY, "helpful", 1, span_id=row["span_id"])])
    with Sink() as sink:
        once("--otlp", sink.url)
        agent, result = sink.spans()
    assert (agent.span_id, result.name) == (row["span_id"], "gen_ai.evaluation.result")
    assert (result.trace_id, result.parent_span_id) == (agent.trace_id, agent.span_id)
    assert result.span_id != agent.span_id
    assert result.start_ns == result.end_ns
