"""Bring the spans and sessions that new events touch up to date.

A session is resumed from its newest checkpoint before the batch's earliest event for it, and the stored
events after that are replayed with the new ones. So the result does not depend on the order of arrival,
and events that come in order cost no replay.
"""

import sqlite3
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import NamedTuple

import orjson

from agenteye._model.lines import parse_event
from agenteye._model.sessions import checkpoint
from agenteye._model.sessions.session import Price, Session, in_order
from agenteye._model.sessions.summary import Summary
from agenteye._model.vocabulary import PAIR_ID, Event
from agenteye._store import outbox
from agenteye._store.bulk import Row, insert
from agenteye._store.database import Store
from agenteye._store.schema import EVERYDAY_TYPES
from agenteye._store.text import read_lines

STRETCH = 256  # A session has one checkpoint for every so many events,
_CHECKPOINTS = 32  # and keeps the newest so many.


class Arrival(NamedTuple):
    """The events of one session that have just been stored."""

    session_id: str
    key: int
    last_at: int | None  # Of the events that it had before. None for a new session.
    events: list[tuple[int, int, Event]]  # Id, time and event, in the order of `in_order`.


def derive(store: Store, arrivals: Iterable[Arrival], price: Price) -> None:
    """Call this in the transaction that stored the events, once their rows and text can be read."""
    deriver = _Deriver(store, price)
    for arrival in arrivals:
        deriver.add(arrival)
    deriver.flush()


def forget_events(db: sqlite3.Connection, ids: list[int]) -> None:
    """These events are being replaced by others of the same time, which `derive` is given next."""
    db.executemany("DELETE FROM span_rows WHERE id = ?", [(id_,) for id_ in ids])


class _Deriver:
    def __init__(self, store: Store, price: Price) -> None:
        self.store = store
        self.db = store.db
        self.price = price
        self.spans: list[Row] = []
        self.model_spans: list[Row] = []
        self.finished: list[int] = []
        self.sessions: list[Row] = []
        self.labels: list[Row] = []
        self.checkpoints: list[Row] = []

    def add(self, arrival: Arrival) -> None:
        session_id, key, last_at, events = arrival
        session = None
        if last_at is not None:
            session, events = self._resume(key, last_at, events)
        if session is None:
            _, at, first = events[0]
            session = Session(Summary(first["environment"], first["agent_id"], at), self.price)
        summary, add = session.summary, session.add
        next_checkpoint = (summary.events // STRETCH + 1) * STRETCH - 1
        for id_, at, event in events:
            if summary.events >= next_checkpoint and at > summary.last_at:
                self._checkpoint(key, session)
                next_checkpoint += max(STRETCH, sum(1 for _ in session.pairing))
            add(id_, at, event)
        # Most sessions arrive whole and are never touched again.
        if last_at is not None or session.pairing or summary.events > STRETCH:
            self._checkpoint(key, session)
        self._add_labels(key, session, {_envelope(event) for _, _, event in arrival.events})
        self._add_spans(key, session)
        self._add_session(key, session_id, session)

    def _resume(
        self, key: int, last_at: int, events: list[tuple[int, int, Event]]
    ) -> tuple[Session | None, list[tuple[int, int, Event]]]:
        """The session as it was before these events, and all the events that follow."""
        db = self.db
        newest = (
            "SELECT stretch, at, state FROM checkpoints WHERE session = ? AND at < ? ORDER BY stretch DESC"
        )
        stretch, since, state = db.execute(newest, (key, events[0][1])).fetchone() or (-1, -1, None)
        if since < last_at:
            db.execute("DELETE FROM checkpoints WHERE session = ? AND stretch > ?", (key, stretch))
            later = "SELECT id FROM event_rows WHERE session = ? AND at > ?"
            db.execute(f"DELETE FROM span_rows WHERE id IN ({later})", (key, since))
            stored = [id_ for (id_,) in db.execute(later, (key, since))]
            ids = {line: id_ for id_, line in read_lines(self.store, stored)}
            ordered = in_order({line: parse_event(line) for line in ids})
            events = [(ids[line], at, event) for at, line, event in ordered]
        return state and checkpoint.restore(state, self.price), events

    def _checkpoint(self, key: int, session: Session) -> None:
        summary = session.summary
        self.checkpoints.append((key, summary.events // STRETCH, summary.last_at, checkpoint.save(session)))

    def _add_labels(self, key: int, session: Session, envelopes: set[Row]) -> None:
        labels = session.labels
        for type_, agent_id, environment in envelopes:
            labels.add(("agent_id", agent_id))
            labels.add(("environment", environment))
            if type_ not in EVERYDAY_TYPES:
                labels.add(("type", type_))
        self.labels += [(name, value, key) for name, value in labels]

    def _add_spans(self, key: int, session: Session) -> None:
        fields, fields_json = None, ""
        for span in session.spans.values():
            if span.fields is not fields:
                fields, fields_json = span.fields, _json(span.fields)
            whole = span.closer and (span.opener or span.kind not in PAIR_ID)
            if whole:
                self.finished.append(span.id)
            row = (*_span_values(span), key, fields_json, 0 if whole else 1)
            if span.usage:
                self.model_spans.append(
                    (*row, span.provider, *span.usage, span.cost if span.cost >= 0 else None)
                )
            else:
                self.spans.append(row)

    def _add_session(self, key: int, session_id: str, session: Session) -> None:
        summary = session.summary
        times = round(summary.working_time() / 1000), round(summary.waiting_time() / 1000)
        state = session.status(), summary.waiting_since(), *times, _json(summary.fields)
        self.sessions.append((key, session_id, *state, *_summary_values(summary)))

    def flush(self) -> None:
        db = self.db
        insert(db, f"span_rows ({_SPAN_COLUMNS})", self.spans)
        insert(db, f"span_rows ({_SPAN_COLUMNS}, {_USAGE_COLUMNS})", self.model_spans)
        insert(db, "session_rows", self.sessions)
        insert(db, "labels", self.labels)
        insert(db, "checkpoints", self.checkpoints)
        outgrown = [
            (key, stretch - _CHECKPOINTS) for key, stretch, *_ in self.checkpoints if stretch >= _CHECKPOINTS
        ]
        db.executemany("DELETE FROM checkpoints WHERE session = ? AND stretch <= ?", outgrown)
        outbox.add(db, "p.id IN (SELECT value FROM json_each(?))", _json(self.finished))


_envelope = itemgetter("type", "agent_id", "environment")

_SPAN_NAMES = (
    *("id", "kind", "name", "agent_id", "environment", "parent", "turn", "opener", "closer"),
    *("started_at", "ended_at", "duration_ms", "status", "error", "counted", "span_id", "parent_span_id"),
)
_span_values = attrgetter(*_SPAN_NAMES)
_SPAN_COLUMNS = ", ".join((*_SPAN_NAMES, "session", "fields", "pending"))
_USAGE_COLUMNS = "provider, fresh_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost"

_SUMMARY_NAMES = (
    *("environment", "agent_id", "goal", "started_at", "last_at", "events", "turns", "failed_turns"),
    *("model_calls", "tool_calls", "errors", "fresh_tokens", "output_tokens", "cache_read_tokens"),
    *("cache_write_tokens", "calls_with_usage", "priced_calls", "cost"),
)
_summary_values = attrgetter(*_SUMMARY_NAMES)


def _json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
