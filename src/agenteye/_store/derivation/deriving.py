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

from agenteye._base.log import warn
from agenteye._model.pricing import CostOf
from agenteye._model.sessions import checkpoint
from agenteye._model.sessions.derivation import Derivation
from agenteye._model.sessions.order import in_order
from agenteye._model.sessions.summary import SessionState
from agenteye._store import changes, derived
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.derivation import repricing, totals
from agenteye._store.derivation.derived_rows import Lines, RowWriter, StoredPast, TimedEvent
from agenteye._store.destinations import outbox
from agenteye._store.prices import Prices
from agenteye._store.text import read_events, read_lines

CHECKPOINT_EVENTS = 256  # A checkpoint is kept when a session passes a multiple of this many events.
CHUNK_EVENTS = 4_000
CHUNK_BYTES = 8 * 1024 * 1024
_TRANSACTION_SECONDS = 0.5  # While all is derived again, others wait no longer than this for the store.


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


_START = Checkpoint(number=0, at=-1, state=b"")
_END_OF_TIME = 2**62


def derive(store: Store, arrivals: Iterable[Arrival], cost_of: CostOf) -> None:
    """Call this in the transaction that stored the events, once their rows and text can be read."""
    rows = RowWriter(store, cost_of, deliver=True)
    for session_id, key, last_at, events, lines in arrivals:
        session = _SessionDeriver(store, rows, key, session_id, lines)
        if last_at is None:
            session.advance(_START, events, is_whole=True)
        else:
            session.extend(events)
    rows.flush()


def derive_again(store: Store, key: int, since: int, cost_of: CostOf) -> None:
    """In a transaction, after `forget_events` for events from the time `since` on that nothing replaces."""
    rows = RowWriter(store, cost_of, deliver=True)
    session_id = store.value("SELECT session_id FROM session_rows WHERE key = ?", key)
    _SessionDeriver(store, rows, key, session_id, {}).derive_from(since)
    rows.flush()


def forget_events(db: sqlite3.Connection, ids: list[int]) -> None:
    """These events are being removed. `derive` with their replacements, or `derive_again`, must follow."""
    if ids:
        delete_steps(db, AMONG, json_text(ids))
        db.execute(f"DELETE FROM score_rows WHERE id {AMONG}", [json_text(ids)])


def derive_for_a_while(store: Store, prices: Prices) -> int:
    """In a transaction, go on deriving everything again. Return the key of the first session not done."""
    db = store.db
    if store.value("SELECT value FROM meta WHERE name = 'rules'") != derived.RULES_VERSION:
        changes.note_removal(db, ("spans", "turns"), "1")
        derived.rebuild(db)
        changes.resume(db)
    rows = RowWriter(store, repricing.prepare(store, prices), deliver=False)
    key, after = orjson.loads(store.value("SELECT value FROM meta WHERE name = 'derive_from'"))
    deadline = time.monotonic() + _TRANSACTION_SECONDS
    following = "SELECT key, session_id FROM session_rows WHERE key >= ? ORDER BY key"
    while found := db.execute(following, [key]).fetchone():
        key, session_id = found
        session = _SessionDeriver(store, rows, key, session_id, {})
        events, is_last = stored_events(store, key, after)
        if events:
            session.advance(session.checkpoint_before(_END_OF_TIME), events, is_whole=is_last and after < 0)
        if is_last:
            key, after = key + 1, -1
        else:
            after = events[-1][1]
            rows.flush()
        if time.monotonic() > deadline:
            rows.flush()
            db.execute("UPDATE meta SET value = ? WHERE name = 'derive_from'", [json_text([key, after])])
            return int(key)
    rows.flush()
    outbox.settle_pending(db)
    db.execute("DELETE FROM meta WHERE name = 'derive_from'")
    return _END_OF_TIME


class _SessionDeriver:
    def __init__(self, store: Store, rows: RowWriter, key: int, session_id: str, lines: Lines) -> None:
        self._lines = lines
        self._store = store
        self._db = store.db
        self._rows = rows
        self._key = key
        self._session_id = session_id

    def extend(self, events: list[TimedEvent]) -> None:
        """Add new events to a session that is stored."""
        earliest = next((at for _, at, event in events if event["type"] != "score"), _END_OF_TIME)
        start = self.checkpoint_before(earliest)
        derived_up_to = self._store.value("SELECT last_at FROM session_rows WHERE key = ?", self._key)
        if start.at == derived_up_to or earliest == _END_OF_TIME:
            self.advance(start, events)
        else:
            self.advance(start, [event for event in events if event[2]["type"] == "score"])
            self.derive_from(earliest)

    def derive_from(self, earliest: int) -> None:
        start = self.checkpoint_before(earliest)
        self._rewind(start)
        after, is_last, is_behind = start.at, False, True
        while not is_last:
            events, is_last = stored_events(self._store, self._key, after)
            steps = [event for event in events if event[2]["type"] != "score"]
            if steps or (is_behind and start.state):
                start = self._replay(start, steps, is_behind=is_behind)
                is_behind = False
            if not is_last:
                after = events[-1][1]
                self._rows.flush()  # The next chunk may ask for these rows.

    def advance(self, start: Checkpoint, events: list[TimedEvent], *, is_whole: bool = False) -> None:
        """Derive the events that follow a checkpoint. `is_whole` says that they are all the session has."""
        scores = [event for event in events if event[2]["type"] == "score"]
        if scores:
            self._rows.add_scores(self._key, self._session_id, scores)
            events = [event for event in events if event[2]["type"] != "score"]
        if events:
            self._replay(start, events, is_whole=is_whole)

    def _replay(
        self, start: Checkpoint, events: list[TimedEvent], *, is_behind: bool = False, is_whole: bool = False
    ) -> Checkpoint:
        past = StoredPast(self._store, self._key, start.at)
        if start.state:
            derivation = checkpoint.restore(start.state, past, is_behind=is_behind)
        else:
            _, at, first = events[0]
            derivation = Derivation(SessionState(first["environment"], first["agent_id"], at), past)
        session = derivation.session
        before = session.events
        for id_, at, event in events:
            try:
                derivation.add(id_, at, event)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                # A bug in deriving one session must not keep every other event out of the store.
                warn(
                    "derive",
                    "event %d of session %r is left out of its figures: %r",
                    id_,
                    self._session_id,
                    error,
                )
        derivation.finish()
        self._rows.add_derivation(self._key, self._session_id, derivation, events, self._lines)

        # Most sessions arrive whole and are never touched again, and a short one is quick to derivation.
        if is_whole and not derivation.pairing and session.events <= CHECKPOINT_EVENTS:
            return _START
        is_further = session.events // CHECKPOINT_EVENTS > before // CHECKPOINT_EVENTS
        end = Checkpoint(max(1, start.number + is_further), session.last_at, checkpoint.save(derivation))
        self._db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?)", (self._key, *end))
        if is_further:
            # Keep every recent one, every second before those, every fourth before those, and so on.
            thinned = "DELETE FROM checkpoints WHERE session = ?1 AND ?2 - number > 4 * (number & -number)"
            self._db.execute(thinned, (self._key, end.number))
        return end

    def checkpoint_before(self, at: int) -> Checkpoint:
        newest = "SELECT number, at, state FROM checkpoints WHERE session = ? AND at < ? ORDER BY number DESC"
        row = self._db.execute(newest, (self._key, at)).fetchone()
        return Checkpoint(*row) if row else _START

    def _rewind(self, start: Checkpoint) -> None:
        """Remove what was derived from the events after a checkpoint."""
        db, key = self._db, self._key
        db.execute("DELETE FROM checkpoints WHERE session = ? AND number > ?", (key, start.number))
        StoredPast(self._store, key, start.at).undo_turns()
        delete_steps(db, "IN (SELECT id FROM event_rows WHERE session = ? AND at > ?)", key, start.at)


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


def delete_steps(db: sqlite3.Connection, among: str, *parameters: object) -> None:
    """Delete the steps and turns that some events began, and untie the scores that are about them."""
    changes.note_removal(db, ("spans", "turns"), f"r.id {among}", *parameters)
    totals.subtract(db, f"p.id {among}", *parameters)
    sessions = f"SELECT DISTINCT session FROM span_rows WHERE id {among}"
    untie = f"UPDATE score_rows SET span = 0, turn = 0 WHERE session IN ({sessions}) AND span {among}"
    db.execute(untie, parameters * 2)
    db.execute(f"DELETE FROM finding_rows WHERE session IN ({sessions})", parameters)  # They quote events.
    db.execute(f"DELETE FROM turn_rows WHERE id {among}", parameters)
    db.execute(f"DELETE FROM span_rows WHERE id {among}", parameters)
