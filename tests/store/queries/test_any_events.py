"""Whatever the events, the lists agree with each other and with plain Python."""

import random
from collections import Counter

import pytest

import agenteye
from agenteye._model.vocabulary import FIELDS
from tests.kit import NOW, event, spool


def any_events(dice):
    for number in range(150):
        fields = dict.fromkeys(["tool_call_id", "input_id", "pause_id", "hook_id"], dice.choice("12"))
        type_ = dice.choice([*FIELDS, "agent_start"])
        if type_ == "score":
            fields = {"name": "good", "value": dice.random()}
        elif dice.random() < 0.2:
            fields["error"] = dice.choice(["refused", "timed out"])
        if dice.random() < 0.3:
            fields["size"] = dice.randrange(9)
        own = {"session": dice.choice("xyz"), "agent": dice.choice("ab")}
        yield event(NOW - 9000 + 50 * number + dice.randrange(-99, 99), type_, **own, **fields)


@pytest.mark.parametrize("seed", range(15))
def test_lists_agree(home, seed):
    spool(home, list(any_events(random.Random(seed))))
    store = agenteye.open()
    spans, sessions = store.spans(), store.sessions()
    middle = spans[len(spans) // 2].started_at

    in_trees = [step.id for session in sessions for step in store.tree(session.session_id)]
    assert sorted(in_trees) == sorted(span.id for span in spans)
    assert store.spans(where=f"started_at<{middle}") + store.spans(where=f"started_at>={middle}") == spans
    assert [span for span in store.spans(since=middle) if span.ended_at] == [
        span for span in spans if span.ended_at and span.ended_at >= middle
    ]

    def is_large(span):
        return max(span.fields.get("size", 0), span.earlier_fields.get("size", 0)) > 4

    large = list(filter(is_large, spans))
    assert store.spans(where="size>4") == large
    assert {turn.id for turn in store.turns(where="size>4")} == {span.turn_id for span in large} - {None}
    their_events = {id_ for span in large for id_ in (span.opener_id, span.closer_id) if id_}
    assert their_events <= {row.id for row in store.events(where="size>4")}

    failures = [span for span in spans if span.status == "failed"]
    assert {row.id for row in store.events(failed=True)} == {span.closer_id for span in failures}
    members = [span.id for group in store.errors() for span in store.spans(error_group=group.group)]
    assert Counter(members) == Counter(span.id for span in spans if span.errors)
    for row in store.stats(["size", "agent"]):
        assert len(store.spans(group=row.group)) == row.calls
