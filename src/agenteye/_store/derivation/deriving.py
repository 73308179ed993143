"""Bring the steps, turns and sessions that new events touch up to date.

A session goes on from its newest checkpoint before the earliest new event. If it has stored events after
that, its rows are taken back to the checkpoint and the events are replayed, a chunk at a time. So the result
does not depend on the order of arrival, events that come in order cost no derivation, and memory is bounded.
"""

import sqlite3
import time
from collections.abc import Iterable
from typing import NamedTuple

import orjson

from agenteye._base.encoding import text_of
from agenteye._base.log import warn
from agenteye._base.quantities import now
from agenteye._model.pricing import CostOf
from agenteye._model.sessions import checkpoint
from agenteye._model.sessions.derivation import Derivation
from agenteye._model.sessions.order import in_order
from agenteye._model.sessions.summary import SessionState
from agenteye._store import derived
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.derivation import backlog, totals
from agenteye._store.derivation.derived_rows import Lines, RowWriter, StoredPast, TimedEvent
from agenteye._store.destinations import changes, outbox
from agenteye._store.text import read_events, read_lines

CHECKPOINT_EVENTS = 256  # A checkpoint is kept when a session passes a multiple of this many events.
CHUNK_EVENTS = 4_000
CHUNK_BYTES = 8 * 1024 * 1024
_TRANSACTION_SECONDS = 0.5  # Of work on the backlog, for which others must wait.


class Arrival(NamedTuple):
    """The events of one session that have just been stored."""

    session_id: str
    key: int
    last_at: int | None  # Of the events that it had before. None for a new session.
    events: list[TimedEvent]  # In the order of `in_order`.
    lines: Lines  # Theirs, by id.


class Checkpoint(NamedTuple):
    number: int
    at: int  # It covers the events up to this time.
    state: bytes
    is_kept: bool  # Or else the next one takes its place.


_START = Checkpoint(number=0, at=-1, state=b"", is_kept=True)
_END_OF_TIME = 2**62
_NO_STEPS = """UPDATE session_rows SET events = 0, turns = 0, failed_turns = 0, latest_turn = 0, status = '',
    waiting_since = 0, paused_at = 0, fields = '{}', goal = NULL WHERE key = ?"""


def derive(store: Store, arrivals: Iterable[Arrival], cost_of: CostOf) -> None:
    """Call this in the transaction that stored the events, once their rows and text can be read."""
    rows = RowWriter(store, cost_of)
    for session_id, key, last_at, events, lines in arrivals:
        session = _SessionDeriver(store, rows, key, session_id, lines, is_new=last_at is None)
        if last_at is None:
            session.advance(_START, events, is_whole=True)
        elif not session.leave_to_backlog(events[0][1]):
            session.extend(events)
    rows.flush()


def derive_again(store: Store, key: int, since: int, cost_of: CostOf) -> None:
    """Call this in the transaction that deleted some events, of which none was from before a time."""
    rows = RowWriter(store, cost_of)
    session_id = store.value("SELECT session_id FROM session_rows WHERE key = ?", key)
    session = _SessionDeriver(store, rows, key, session_id, {})
    if not session.leave_to_backlog(since):
        session.derive_from(since)
    rows.flush()


def derive_backlog(store: Store, cost_of: CostOf, most_rows: int) -> None:
    """In a transaction, do some of the backlog. It deletes no more than about so many rows."""
    db, rows, done = store.db, RowWriter(store, cost_of), []
    deadline = time.monotonic() + _TRANSACTION_SECONDS
    due = """SELECT session, session_id, derived_until, last_sent, same_until
        FROM backlog CROSS JOIN session_rows ON key = session WHERE held_until <= ?"""
    while found := db.execute(due, [now()]).fetchone():
        key, session_id, after, last_sent, same_until = found
        session = _SessionDeriver(store, rows, key, session_id, {}, last_sent=last_sent)
        if after is None:
            after = None if session.clear(most_rows) else -1
            db.execute("UPDATE backlog SET derived_until = ?, held_until = 0 WHERE session = ?", (after, key))
            break
        events, is_last = stored_events(store, key, after)
        if events and 0 < same_until <= events[-1][1]:
            db.execute("UPDATE backlog SET same_until = 0 WHERE session = ?", [key])
        session.advance(session.checkpoint_before(_END_OF_TIME), events, is_whole=is_last and after < 0)
        if same_until or not is_last:
            rows.flush()  # While `same_until` holds, and before the next chunk asks for these rows.
        if is_last:
            done.append(key)
            backlog.remove(db, key)
        else:
            db.execute("UPDATE backlog SET derived_until = ? WHERE session = ?", (events[-1][1], key))
        if time.monotonic() > deadline:
            break
    rows.flush()
    outbox.settle_pending(db, done)


class _SessionDeriver:
    def __init__(
        self,
        store: Store,
        rows: RowWriter,
        key: int,
        session_id: str,
        lines: Lines,
        *,
        is_new: bool = False,
        last_sent: int = 0,
    ) -> None:
        self._lines = lines
        self._store = store
        self._db = store.db
        self._rows = rows
        self._key = key
        self._session_id = session_id
        self._is_new = is_new
        self._last_sent = last_sent

    def leave_to_backlog(self, earliest: int) -> bool:
        """If the session is in the backlog, see to it that this takes in the events from a time on."""
        row = self._db.execute("SELECT derived_until FROM backlog WHERE session = ?", [self._key]).fetchone()
        if row is None:
            return False
        differs = "UPDATE backlog SET same_until = min(same_until, ?) WHERE session = ?"
        self._db.execute(differs, (earliest, self._key))
        if row[0] is not None and earliest <= row[0]:
            start = self._rewind(earliest)
            if start.state:
                self._replay(start, [], is_behind=True)
            self._db.execute("UPDATE backlog SET derived_until = ? WHERE session = ?", (start.at, self._key))
        return True

    def extend(self, events: list[TimedEvent]) -> None:
        """Add new events to a session that is stored."""
        earliest = next((at for _, at, event in events if event["type"] != "score"), _END_OF_TIME)
        start = self.checkpoint_before(earliest)
        derived_up_to = self._store.value("SELECT last_at FROM session_rows WHERE key = ?", self._key)
        if start.at == derived_up_to or earliest == _END_OF_TIME:
            self.advance(start, events)
        else:
            self.derive_from(earliest)
            self.advance(start, [event for event in events if event[2]["type"] == "score"])

    def derive_from(self, earliest: int) -> None:
        start = self._rewind(earliest)
        after, is_last, is_behind = start.at, False, True
        while not is_last:
            events, is_last = stored_events(self._store, self._key, after)
            steps = self._without_scores(events)
            if steps or (is_behind and start.state):
                start = self._replay(start, steps, is_behind=is_behind)
                is_behind = False
            if not is_last:
                after = events[-1][1]
                self._rows.flush()  # The next chunk may ask for these rows.
        if is_behind:  # Only scores are left, so the session leaves the lists.
            self._db.execute(_NO_STEPS, [self._key])

    def clear(self, most_rows: int) -> bool:
        """Delete some of what was derived, and return whether more is left."""
        db, key = self._db, self._key
        some = "SELECT id FROM span_rows WHERE session = ? LIMIT ?"
        if steps := [id_ for (id_,) in db.execute(some, (key, most_rows))]:
            withdraw_steps(db, AMONG, json_text(steps))
            return True
        tables = "checkpoints", "turn_history", "labels"
        return any(derived.delete_some(db, table, [key], most_rows) for table in tables)

    def advance(self, start: Checkpoint, events: list[TimedEvent], *, is_whole: bool = False) -> None:
        """Derive the events that follow a checkpoint. `is_whole` says that they are all the session has."""
        if steps := self._without_scores(events):
            self._replay(start, steps, is_whole=is_whole)

    def _without_scores(self, events: list[TimedEvent]) -> list[TimedEvent]:
        """Store the scores, which need no replay, and return the rest."""
        scores = [event for event in events if event[2]["type"] == "score"]
        if not scores:
            return events
        self._rows.add_scores(self._key, self._session_id, scores)
        return [event for event in events if event[2]["type"] != "score"]

    def _replay(
        self, start: Checkpoint, events: list[TimedEvent], *, is_behind: bool = False, is_whole: bool = False
    ) -> Checkpoint:
        past = StoredPast(self._store, self._key, start.at)
        beginning = None if self._is_new else self._beginning()
        if start.state:
            derivation = checkpoint.restore(start.state, past, is_behind=is_behind)
        elif beginning:
            beginning.started_at = min(beginning.started_at, events[0][1])
            derivation = Derivation(beginning, past)
            derivation.labels.update((name, text_of(value)) for name, value in beginning.fields.items())
        else:
            _, at, first = events[0]
            derivation = Derivation(SessionState(first["environment"], first["agent_id"], at), past)
        session = derivation.session
        before, first_agent = session.events, session.agent_id
        for id_, at, event in events:
            try:
                derivation.add(id_, at, event)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                # A bug in deriving one session must not keep every other event out of the store.
                message = "event %d of session %r is left out of its figures: %r"
                warn("derive", message, id_, self._session_id, error)
        derivation.finish()
        if beginning:
            session.agent_id = first_agent  # And not that of the first turn that is left.
        self._rows.add_derivation(
            self._key, self._session_id, derivation, events, self._lines, self._last_sent
        )

        # Most sessions arrive whole and are never touched again, and a short one is quick to replay.
        if is_whole and not derivation.pairing and session.events <= CHECKPOINT_EVENTS:
            return _START
        is_kept = session.events // CHECKPOINT_EVENTS > before // CHECKPOINT_EVENTS
        end = Checkpoint(start.number + start.is_kept, session.last_at, checkpoint.save(derivation), is_kept)
        self._db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?)", (self._key, *end))
        if is_kept:
            # Keep every recent one, every second before those, every fourth before those, and so on.
            thinned = "DELETE FROM checkpoints WHERE session = ?1 AND ?2 - number > 4 * (number & -number)"
            self._db.execute(thinned, (self._key, end.number))
        return end

    def _beginning(self) -> SessionState | None:
        """What a trimmed session remembers of the events that it has lost."""
        query = "SELECT environment, agent_id, started_at, fields FROM beginnings WHERE session = ?"
        row = self._db.execute(query, [self._key]).fetchone()
        return SessionState(row[0], row[1], row[2], fields=orjson.loads(row[3])) if row else None

    def checkpoint_before(self, at: int) -> Checkpoint:
        newest = """SELECT number, at, state, is_kept FROM checkpoints
            WHERE session = ? AND at < ? ORDER BY number DESC"""
        row = self._db.execute(newest, (self._key, at)).fetchone()
        return Checkpoint(*row) if row else _START

    def _rewind(self, earliest: int) -> Checkpoint:
        """Go back to the newest checkpoint before a time, and remove what was derived after it."""
        db, key, start = self._db, self._key, self.checkpoint_before(earliest)
        db.execute("DELETE FROM checkpoints WHERE session = ? AND number > ?", (key, start.number))
        StoredPast(self._store, key, start.at).undo_turns()
        withdraw_steps(db, "IN (SELECT id FROM event_rows WHERE session = ? AND at > ?)", key, start.at)
        if start is _START:
            db.execute("DELETE FROM labels WHERE session = ?", [key])
        return start


def stored_events(store: Store, key: int, after: int) -> tuple[list[TimedEvent], bool]:
    """A session's next chunk in order, and whether it is the last. Events of one time stay together."""
    later = "SELECT id, at, size FROM event_rows WHERE session = ? AND at > ? ORDER BY at"
    cursor = store.db.execute(later, (key, after))
    ids: list[int] = []
    size, last_at, has_ties, is_last = 0, after, False, True
    for id_, at, line_size in cursor:
        if at > last_at and (len(ids) >= CHUNK_EVENTS or size >= CHUNK_BYTES):
            is_last = False
            break
        ids.append(id_)
        has_ties = has_ties or at == last_at
        size, last_at = size + line_size, at
    cursor.close()
    events = list(read_events(store, ids))
    if has_ties:
        lines = dict(read_lines(store, ids))
        id_of = {line: id_ for id_, line in lines.items()}
        ordered = in_order({lines[id_]: (at, event) for id_, at, event in events})
        events = [(id_of[line], at, event) for at, line, event in ordered]
    return events, is_last


def withdraw_steps(db: sqlite3.Connection, among: str, *parameters: object) -> None:
    """Like `delete_steps`, and a copy loses them too, unless they are derived anew."""
    changes.note_removal(db, ("spans", "turns"), f"r.id {among}", *parameters)
    delete_steps(db, among, *parameters)


def delete_steps(db: sqlite3.Connection, among: str, *parameters: object) -> None:
    """Delete the steps and turns that some events began, and untie the scores that are about them."""
    totals.subtract(db, f"p.id {among}", *parameters)
    sessions = f"SELECT DISTINCT session FROM span_rows WHERE id {among}"
    untie = f"UPDATE score_rows SET span = 0, turn = 0 WHERE session IN ({sessions}) AND span {among}"
    db.execute(untie, parameters * 2)
    db.execute(f"DELETE FROM finding_rows WHERE session IN ({sessions})", parameters)  # They quote events.
    db.execute(f"DELETE FROM turn_rows WHERE id {among}", parameters)
    db.execute(f"DELETE FROM span_rows WHERE id {among}", parameters)
