"""Queries for questions to people, and for pauses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agenteye._base.encoding import optional_text, text_of
from agenteye._base.quantities import now
from agenteye._model.filters import Filters
from agenteye._model.rows import SpanRow, WaitAnswer, WaitRow
from agenteye._model.vocabulary import CLOSES, Event
from agenteye._store.database import Store
from agenteye._store.queries.filters import for_spans
from agenteye._store.queries.spans import spans_by_id, with_events
from agenteye._store.statuses import WAIT_LIMIT
from agenteye._store.text import read_events

_IS_WAIT = "p.kind IN ('human', 'pause')"
_OPEN_WAITS = f"SELECT id FROM span_rows p WHERE {_IS_WAIT} AND ended_at = 0"
# A human_pause is a single event, which holds its session until something follows it.
_HELD_BY_A_PERSON = """
    SELECT p.id FROM session_rows s CROSS JOIN span_rows p ON p.ended_at = s.paused_at AND p.session = s.key
    WHERE s.waiting_since AND s.paused_at AND p.kind = 'human_pause'"""
_IS_OPEN = f"p.id IN ({_OPEN_WAITS} UNION ALL {_HELD_BY_A_PERSON})"


def list_waits(
    store: Store, filters: Filters, *, answered: bool = False, limit: int | None = None, offset: int = 0
) -> Iterator[WaitRow]:
    """Open waits, oldest first and the expired ones last; or closed ones, newest first."""
    if answered:
        where, order = for_spans(store, filters), "p.ended_at DESC"
        where.add(f"{_IS_WAIT} AND p.ended_at > 0")
    else:  # A wait that is still open belongs to every recent period, so `since` is dropped.
        where = for_spans(store, replace(filters, since=None))
        order = f"p.started_at <= {now() - WAIT_LIMIT}, p.started_at"
        where.add(_IS_OPEN)
    ids = where.ids(f"SELECT id FROM span_rows p WHERE {where} ORDER BY {order}", limit, offset)
    make_row = _wait_row if answered else _open_wait_row
    further = _further_events(store, ids)
    return (
        make_row(
            step.span, [*step.events, *(event for *_, event in read_events(store, further[step.span.id]))]
        )
        for step in with_events(store, spans_by_id(store, ids))
    )


def count_waiting(store: Store) -> int:
    query = f"SELECT count(*) FROM span_rows p WHERE {_IS_OPEN} AND p.started_at > ?"
    return int(store.value(query, now() - WAIT_LIMIT))


def _open_wait_row(span: SpanRow, events: list[Event]) -> WaitRow:
    age = max(0, now() - span.start)
    status = "waiting" if age < WAIT_LIMIT else "expired"
    return replace(_wait_row(span, events), status=status, age_ms=age // 1000, duration_ms=None)


def _wait_row(span: SpanRow, events: list[Event]) -> WaitRow:
    questions = [event for event in events if event["type"] not in CLOSES]
    answers = [
        WaitAnswer(
            response=optional_text(event.get("response")), approver=optional_text(event.get("user_id"))
        )
        for event in events
        if event["type"] in CLOSES
    ]
    question = questions[-1] if questions else {}
    return WaitRow(
        input_id=span.name,
        session_id=span.session_id,
        agent_id=span.agent_id,
        environment=span.environment,
        started_at=span.started_at,
        age_ms=None,
        prompt=optional_text(question.get("prompt")),
        options=options_of(question),
        reason=optional_text(question.get("reason")),
        id=span.id,
        kind="human" if span.kind == "human" else "pause",
        status=span.status,
        response=answers[0]["response"] if answers else None,
        approver=span.approver,
        duration_ms=span.duration_ms,
        prompts=[text_of(event["prompt"]) for event in questions if event.get("prompt") is not None],
        answers=answers,
    )


def _further_events(store: Store, wait_ids: Sequence[int]) -> defaultdict[int, list[int]]:
    """By wait, the ids of its later questions and answers, which are steps inside it."""
    query = """
        SELECT p.id, later.closer FROM json_each(?) wait CROSS JOIN span_rows p ON p.id = wait.value
        CROSS JOIN span_rows later ON later.session = p.session AND later.parent = p.id
        WHERE later.kind IN ('human_wait', 'human_input') ORDER BY later.started_at, later.id"""
    further = defaultdict(list)
    for wait_id, event_id in store.db.execute(query, [text_of(list(wait_ids))]):
        further[wait_id].append(event_id)
    return further


def options_of(question: Event) -> list[str] | None:
    options = question.get("options")
    if options is None:
        return None
    return list(map(text_of, options if isinstance(options, list) else [options]))
