"""Write a batch of lines, and bring the spans and sessions that they touch up to date.

A session is resumed from its newest checkpoint before the batch's earliest event for it, and the stored
events after that are replayed with the new ones. So the result does not depend on the order of arrival,
and events that come in order cost no replay.
"""

import sqlite3
import time
import zlib
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import orjson

from agenteye._model.lines import BadLine, parse_event
from agenteye._model.sessions import checkpoint
from agenteye._model.sessions.session import Price, Session, in_order
from agenteye._model.sessions.summary import Summary
from agenteye._model.vocabulary import PAIR_ID, Event
from agenteye._store import outbox
from agenteye._store.schema import EVERYDAY_TYPES

STRETCH = 256  # A session has one checkpoint for every so many events,
_CHECKPOINTS = 32  # and keeps the newest so many.
_ROWS_AT_ONCE = 32

Entry = tuple[int, Event]  # A time, and the event.
Row = tuple[Any, ...]


class Batch:
    """Lines that are parsed and wait to be written."""

    def __init__(self) -> None:
        self.sessions: dict[str, dict[bytes, Entry]] = {}
        self.rejected: list[Row] = []
        self.files: list[tuple[str, str]] = []  # The spool files whose last line is in this batch.
        self.lines = 0
        self.size = 0

    def add(self, lines: list[bytes], source: str, first_number: int) -> None:
        sessions = self.sessions
        for number, raw in enumerate(lines, first_number):
            if not (line := raw.strip().removeprefix(b"\xef\xbb\xbf")):
                continue
            try:
                entry = parse_event(line)
            except BadLine as error:
                self.rejected.append(
                    (source, number, zlib.crc32(line), str(error), time.time_ns() // 1000, line)
                )
                continue
            if (entries := sessions.get(session_id := entry[1]["session_id"])) is None:
                entries = sessions[session_id] = {}
            entries[line] = entry
        self.lines += len(lines)
        self.size += sum(map(len, lines))


def write(db: sqlite3.Connection, batch: Batch, price: Price, *, imported: bool) -> int:
    """Store a batch inside the caller's transaction, and return how many of its events were new."""
    writer = _Writer(db, price, imported)
    known = "SELECT key, last_at FROM session_rows WHERE session_id = ?"
    for session_id, entries in batch.sessions.items():
        if stored := db.execute(known, [session_id]).fetchone():
            writer.extend(session_id, entries, *stored)
        else:
            writer.derive(session_id, entries, None, None, {})
    writer.flush()
    db.executemany("INSERT OR IGNORE INTO rejected_lines VALUES (?, ?, ?, ?, ?, ?)", batch.rejected)
    db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?)", batch.files)
    return len(writer.events)


class _Writer:
    def __init__(self, db: sqlite3.Connection, price: Price, imported: bool) -> None:
        self.db = db
        self.price = price
        self.imported = int(imported)
        (self.last_id,) = db.execute("SELECT value FROM meta WHERE name = 'last_event'").fetchone()
        self.events: list[Row] = []
        self.spans: list[Row] = []
        self.model_spans: list[Row] = []
        self.finished: list[int] = []
        self.sessions: list[Row] = []
        self.labels: list[Row] = []
        self.checkpoints: list[Row] = []

    def extend(self, session_id: str, entries: dict[bytes, Entry], key: int, last_at: int) -> None:
        """Add to a session that is already stored."""
        db = self.db
        times = [at for at, _ in entries.values()]
        if min(times) <= last_at:
            self._drop_duplicates(entries, key, min(times), max(times))
        if not entries:
            return
        earliest = min(at for at, _ in entries.values())
        newest = (
            "SELECT stretch, at, state FROM checkpoints WHERE session = ? AND at < ? ORDER BY stretch DESC"
        )
        stretch, since, state = db.execute(newest, (key, earliest)).fetchone() or (-1, -1, None)
        ids = {}
        if since < last_at:
            db.execute("DELETE FROM checkpoints WHERE session = ? AND stretch > ?", (key, stretch))
            later = "FROM event_rows WHERE session = ? AND at > ?"
            db.execute(f"DELETE FROM span_rows WHERE id IN (SELECT id {later})", (key, since))
            for id_, line in db.execute(f"SELECT id, CAST(line AS BLOB) {later}", (key, since)):
                entries[line], ids[line] = parse_event(line), id_
        self.derive(session_id, entries, key, state and checkpoint.restore(state, self.price), ids)

    def _drop_duplicates(self, entries: dict[bytes, Entry], key: int, first: int, last: int) -> None:
        overlap = """SELECT id, imported, CAST(line AS BLOB) FROM event_rows
            WHERE session = ? AND at BETWEEN ? AND ?"""
        arriving = {_identity(entry): line for line, entry in entries.items()} if self.imported else {}
        superseded = []
        for id_, imported, line in self.db.execute(overlap, (key, first, last)):
            if line in entries:
                if imported and not self.imported:
                    superseded.append((id_,))  # The spool's copy takes its place, so that it is shipped.
                else:
                    del entries[line]
            elif imported and arriving:
                # Of a span imported with and without its content, the former is kept.
                stored = parse_event(line)
                if (twin := arriving.get(_identity(stored), b"")) in entries:
                    if _is_part_of(entries[twin][1], stored[1]):
                        del entries[twin]
                    elif _is_part_of(stored[1], entries[twin][1]):
                        superseded.append((id_,))
        self.db.executemany("DELETE FROM event_rows WHERE id = ?", superseded)
        self.db.executemany("DELETE FROM span_rows WHERE id = ?", superseded)

    def derive(
        self,
        session_id: str,
        entries: dict[bytes, Entry],
        key: int | None,
        session: Session | None,
        ids: dict[bytes, int],
    ) -> None:
        """Run events through a session. Those without an id in `ids` are new."""
        ordered = in_order(entries)
        is_new = key is None
        key = key or self.last_id + 1
        if session is None:
            at, _, first = ordered[0]
            session = Session(Summary(first["environment"], first["agent_id"], at), self.price)
        summary, add, rows, imported = session.summary, session.add, self.events, self.imported
        envelopes: set[Row] = set()
        next_checkpoint = (summary.events // STRETCH + 1) * STRETCH - 1
        for at, line, event in ordered:
            if summary.events >= next_checkpoint and at > summary.last_at:
                self._checkpoint(key, session)
                next_checkpoint += max(STRETCH, sum(1 for _ in session.pairing))
            if not (ids and (id_ := ids.get(line))):
                id_ = self.last_id = self.last_id + 1
                envelope = _envelope(event)
                envelopes.add(envelope)
                rows.append((id_, key, at, imported, *envelope, bytearray(line)))
            add(id_, at, event)
        # Most sessions arrive whole and are never touched again.
        if not is_new or session.pairing or summary.events > STRETCH:
            self._checkpoint(key, session)
        self._add_labels(key, session, envelopes)
        self._add_spans(key, session)
        self._add_session(key, session_id, session)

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
        # sqlite3 binds a bytearray faster than bytes, and with no trip through str.
        _insert(db, "event_rows", self.events, last="CAST(? AS TEXT)")
        _insert(db, f"span_rows ({_SPAN_COLUMNS})", self.spans)
        _insert(db, f"span_rows ({_SPAN_COLUMNS}, {_USAGE_COLUMNS})", self.model_spans)
        _insert(db, "session_rows", self.sessions)
        _insert(db, "labels", self.labels)
        _insert(db, "checkpoints", self.checkpoints)
        outgrown = [
            (key, stretch - _CHECKPOINTS) for key, stretch, *_ in self.checkpoints if stretch >= _CHECKPOINTS
        ]
        db.executemany("DELETE FROM checkpoints WHERE session = ? AND stretch <= ?", outgrown)
        db.execute("UPDATE meta SET value = ? WHERE name = 'last_event'", [self.last_id])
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


def _identity(entry: Entry) -> Row:
    at, event = entry
    return at, event["type"], event.get("span_id"), str(event.get("input_id"))


def _is_part_of(event: Event, fuller: Event) -> bool:
    """For two events of one identity. Not every event that lacks content is marked as withheld."""
    if "trace_id" not in event:
        return False
    if ("content_withheld" in event) != ("content_withheld" in fuller):
        return "content_withheld" in event
    return all(fuller.get(name) == value for name, value in event.items())


def _insert(db: sqlite3.Connection, table: str, rows: list[Row], last: str = "?") -> None:
    """Many rows to a statement, which takes a third less time than one."""
    if not rows:
        return
    statement, marks = f"INSERT OR REPLACE INTO {table} VALUES ", f"({'?, ' * (len(rows[0]) - 1)}{last})"
    whole = len(rows) - len(rows) % _ROWS_AT_ONCE
    values = chain.from_iterable(rows[:whole])
    if whole:
        db.executemany(
            statement + ", ".join([marks] * _ROWS_AT_ONCE),
            zip(*[values] * (_ROWS_AT_ONCE * len(rows[0])), strict=True),
        )
    db.executemany(statement + marks, rows[whole:])


def _json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
