"""Choose what is too old, or too much, and delete it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from agenteye._base.quantities import HOUR, now
from agenteye._store.bulk import AMONG, among_ids, json_text
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, held_traces, records, tombstones
from agenteye._store.derivation import backlog, upkeep
from agenteye._store.derived import SESSION_STATUS
from agenteye._store.destinations import cursors
from agenteye._store.pacing import Pacer
from agenteye._store.prices import Prices
from agenteye._store.queries.labels import session_ids
from agenteye._store.retention import trimming
from agenteye._store.statuses import SILENCE_LIMIT
from agenteye._store.traces.states import State

_EVENT_BYTES = 250  # About an event's row, and its share of spans and indexes.
_SESSION_BYTES = 500
_LEAST_SHARE = 0.25  # Of a size limit. Sessions may have this much, whatever else the store holds.
_RECORD_BYTES = 50
_RECORDS_SHARE = 0.05  # Of a size limit, for the records of what was deleted.
_HEADROOM = 0.05  # Of a size limit, so that the next few events do not pass it again.
# Only this share of an excess is deleted at first. Sessions' sizes are estimates, so the store is measured
# again before the rest goes.
_FIRST_SHARE = 0.7
_SESSIONS_AT_ONCE = 20_000
_EVENTS_AN_HOUR = 10_000  # A trimmed session is derived again, so a longer one is trimmed less often.
_END_OF_TIME = 2**62


@dataclass(frozen=True)
class Criteria:
    """A session goes if it meets any of these."""

    before: int | None = None  # Its last event is older. If only some of its steps are, those go.
    max_size: int | None = None  # It is among the oldest, and the store has more bytes than this.
    sessions: Sequence[str] = ()
    force: bool = False  # Even if it has an open wait, or events that a destination has yet to get.


@dataclass
class Pruned:
    """What went, or would go. The sets hold sessions' keys."""

    sessions: int = 0
    events: int = 0
    trimmed: set[int] = field(default_factory=set)
    waiting: set[int] = field(default_factory=set)  # Spared.
    undelivered: set[int] = field(default_factory=set)  # Spared.
    losses: list[str] = field(default_factory=list)  # Of records that a destination had refused.
    is_log_in_use: bool = False  # A reader keeps the deleted data on the disk for now.


class Named(NamedTuple):
    """The ids of the sessions that a user has named."""

    stored: list[str]
    deleted: list[str]
    unknown: list[str]


class _Candidate(NamedTuple):
    key: int
    events: int
    started_at: int
    last_at: int
    status: str
    has_open_work: bool


_CANDIDATES = f"""SELECT key, events, started_at, last_at, {SESSION_STATUS}, s.status = 'running'
    FROM session_rows s WHERE key NOT IN (SELECT session FROM backlog)"""
_AWAITING_SPANS = f"""SELECT key FROM session_rows CROSS JOIN trace_sessions USING (session_id)
    CROSS JOIN traces ON id = trace WHERE key {AMONG} AND shown_spans != held_spans"""


def look_up(store: Store, names: Sequence[str]) -> Named:
    named = Named(stored=[], deleted=[], unknown=[])
    for id_ in session_ids(store, names) or []:
        if store.value("SELECT 1 FROM session_rows WHERE session_id = ?", id_):
            named.stored.append(id_)
        else:
            (named.deleted if records.own(store.db, records.digest(id_)) else named.unknown).append(id_)
    return named


def preview(store: Store, criteria: Criteria) -> Pruned:
    """What `prune` would delete, apart from the events of trimmed sessions. For a size, it is a guess."""
    plan = _Plan(store, criteria, Pruned())
    plan.add_named_and_old()
    plan.add_oldest(after=-1, share=1, most_sessions=_END_OF_TIME)
    pruned = plan.pruned
    pruned.sessions, pruned.events, pruned.trimmed = len(plan.whole), sum(plan.whole.values()), set(plan.cuts)
    return pruned


def prune(store: Store, criteria: Criteria) -> Pruned:
    """Delete, and give the space back. Spool files are left as they are, and are not read again."""
    pacer, pruned = Pacer(store), Pruned()
    was_cut_short = deleting.finish(pacer)
    _derive_trimmed(pacer)
    plan = _Plan(store, criteria, pruned)
    plan.add_named_and_old()
    plan.carry_out(pacer)
    rejected = _delete_rejected(pacer, criteria.before or 0, set(criteria.sessions))

    if criteria.max_size is not None and _used(store) > criteria.max_size:
        _drop_extras(pacer, criteria.max_size)
    reached: int | None = -1
    while reached is not None and _excess(store, criteria.max_size):
        plan = _Plan(store, criteria, pruned)
        reached = plan.add_oldest(after=reached, share=_FIRST_SHARE, most_sessions=_SESSIONS_AT_ONCE)
        plan.carry_out(pacer)
        rejected += _delete_rejected(pacer, reached or now(), set())

    has_deleted = was_cut_short or rejected or pruned.sessions or pruned.trimmed
    pruned.losses = cursors.take_losses(store)
    if has_deleted or store.size() > (criteria.max_size or _END_OF_TIME) or _has_much_free(store):
        pruned.is_log_in_use = not pacer.free_disk()
    return pruned


class _Plan:
    def __init__(self, store: Store, criteria: Criteria, pruned: Pruned) -> None:
        self.whole: dict[int, int] = {}  # Sessions' keys, and their numbers of events.
        self.cuts: dict[int, int] = {}  # Keys, and the times before which their steps go.
        self.pruned = pruned
        self._store = store
        self._criteria = criteria
        self._newest_event = store.value("SELECT value FROM meta WHERE name = 'last_event'")
        self._active: set[int] = set()  # The sessions that have had events since, up to the id `_checked`.
        self._checked = self._newest_event
        self._undelivered = cache(lambda: {} if criteria.force else cursors.undelivered_since(store))

    def add_named_and_old(self) -> None:
        db, before = self._store.db, self._criteria.before or 0
        named = among_ids(db, f"{_CANDIDATES} AND session_id IN ({{}})", self._criteria.sessions)
        for row in chain(named, db.execute(f"{_CANDIDATES} AND last_at < ?", [before])):
            self._add_whole(_Candidate(*row))

        # A short session that happens to span the limit is left whole, to go a little later.
        most_slack = max(0, now() - before) // 10
        spanning = "SELECT key, events FROM session_rows WHERE started_at < ? AND +last_at >= ?"
        for key, events in db.execute(spanning, (before - min(HOUR, most_slack), before)).fetchall():
            overdue = before - min(most_slack, HOUR * max(1, events // _EVENTS_AN_HOUR))
            has_overdue = trimming.old_events(self._store, key, overdue, self._newest_event, most_steps=1)
            if has_overdue and key not in self.whole:
                self._add_cut(key, before)

    def add_oldest(self, *, after: int, share: float, most_sessions: int) -> int | None:
        """Go through the events after a time until a share of the excess is found. Return how far that was.

        None means to the very end. A long session gives up its events one by one, and any other all at once.
        """
        store = self._store
        wanted = _excess(store, self._criteria.max_size, share)
        if not wanted:
            return None
        newest = store.value("SELECT max(last_at) FROM session_rows")

        @cache
        def weighed(key: int) -> tuple[_Candidate | None, float]:
            row = store.db.execute(f"{_CANDIDATES} AND key = ?", [key]).fetchone()
            if row is None:  # Another process is deleting or trimming it.
                return None, 0
            session = _Candidate(*row)
            return session, _weight(store.lines.blocks.size(key), 1, session.events)

        reached = after
        by_time = store.db.execute("SELECT at, session FROM event_rows WHERE at > ? ORDER BY at", [after])
        with closing(by_time):
            for at, key in by_time:
                if at > reached and (wanted <= 0 or weighed.cache_info().currsize > most_sessions):
                    return reached
                reached = at
                session, weight = weighed(key)
                if session is None or key in self.whole:
                    continue
                is_long = _can_be_trimmed(session, newest)
                if at >= session.last_at:
                    if session.status != "running" and self._add_whole(session) and not is_long:
                        wanted -= weight
                        if wanted <= 0:
                            return int(at) - 1  # Others of the same time may yet have to go.
                elif is_long and self._add_cut(key, at + 1):
                    wanted -= weight / max(1, session.events)
        return None

    def carry_out(self, pacer: Pacer) -> None:
        keys = list(self.whole)
        for start in range(0, len(keys), _SESSIONS_AT_ONCE):
            some = keys[start : start + _SESSIONS_AT_ONCE]
            while some:
                done, counts = pacer.transact(partial(self._unlist, some))
                del some[:done]
                self.pruned.sessions += len(counts)
                self.pruned.events += sum(counts)
            deleting.finish(pacer)
        self.pruned.trimmed -= self.whole.keys()
        for key, before in self.cuts.items():
            if events := trimming.trim(pacer, key, before, self._newest_event):
                self.pruned.trimmed.add(key)
                self.pruned.events += events
        _derive_trimmed(pacer)

    def _add_whole(self, session: _Candidate) -> bool:
        if session.status == "waiting" and not self._criteria.force:
            self.pruned.waiting.add(session.key)
        elif session.key in self._undelivered():
            self.pruned.undelivered.add(session.key)
        else:
            self.whole[session.key] = session.events
            self.cuts.pop(session.key, None)
        return session.key in self.whole

    def _add_cut(self, key: int, before: int) -> bool:
        """Return whether all that is older can go."""
        needed_from = self._undelivered().get(key, _END_OF_TIME)
        self.cuts[key] = min(before, needed_from)
        if needed_from < before:
            self.pruned.undelivered.add(key)
        return needed_from >= before

    def _unlist(self, keys: list[int], rows: int) -> tuple[int, list[int]]:
        """Return how many of the keys are dealt with, and the events of each that went.

        A session stays if it has just had an event, or has spans that its events do not show yet.
        """
        db, some = self._store.db, keys[: 1 + rows // 4]
        arrived = "SELECT max(id), +session FROM event_rows WHERE id > ? GROUP BY 2"
        for id_, key in db.execute(arrived, [self._checked]):
            self._checked = max(id_, self._checked)
            self._active.add(key)
        awaiting = () if self._criteria.force else db.execute(_AWAITING_SPANS, [json_text(some)])
        busy = self._active | {key for (key,) in awaiting}
        idle = [key for key in some if key not in busy]
        return len(some), deleting.unlist_sessions(self._store, idle, records.Kind.PRUNE)


def _derive_trimmed(pacer: Pacer) -> None:
    store = pacer.store
    backlog.release(store.db)
    if backlog.is_due(store.db):
        pacer.free_disk()  # Deriving needs some room.
        upkeep.catch_up(store, Prices(store, lazy=True))


def _drop_extras(pacer: Pacer, max_size: int) -> None:
    """Before any session, the traces that show nothing go, and the older half of too many records."""
    store = pacer.store
    idle = f"""SELECT id FROM traces WHERE wake_at IS NOT NULL AND state = '{State.FINAL}'
        AND shown_spans = held_spans AND NOT EXISTS (SELECT 1 FROM trace_sessions WHERE trace = id) LIMIT ?"""
    db = store.db
    pacer.repeat(lambda rows: held_traces.forget(db, [id_ for (id_,) in db.execute(idle, [1 + rows // 4])]))
    count = store.value("SELECT count(*) FROM deletions")
    if count * _RECORD_BYTES > _RECORDS_SHARE * max(max_size, 10**7):
        middle = store.value("SELECT at FROM deletions ORDER BY at LIMIT 1 OFFSET ?", count // 2)
        pacer.repeat(partial(records.fold, store.db, middle))


def _can_be_trimmed(session: _Candidate, newest: int) -> bool:
    """Whether it may lose its oldest steps to a size limit, or must go whole if at all."""
    if session.status == "waiting" and session.last_at < now() - SILENCE_LIMIT:
        return False
    return session.has_open_work or session.last_at - session.started_at > HOUR or session.last_at == newest


def _used(store: Store) -> int:
    pages = store.value("PRAGMA page_count") - store.value("PRAGMA freelist_count")
    return int(pages * store.value("PRAGMA page_size"))


def _has_much_free(store: Store) -> bool:
    """As after a prune that was killed before it could shrink the file."""
    return bool(store.value("PRAGMA freelist_count") > store.value("PRAGMA page_count") // 10)


def _weight(text_bytes: int, sessions: int, events: float) -> float:
    """A guess at the bytes that some sessions take."""
    return text_bytes + sessions * _SESSION_BYTES + events * _EVENT_BYTES


def _excess(store: Store, max_size: int | None, share: float = 1) -> float:
    """The weight of sessions that must go for the store to fit, or a share of that."""
    used = _used(store)
    if max_size is None or used <= max_size:
        return 0
    counts = store.db.execute("SELECT count(*), total(events) FROM session_rows").fetchone()
    weight = _weight(store.lines.blocks.size(), *counts)
    excess = (share * (used - max_size) + _HEADROOM * max_size) * min(1, weight / used)
    return max(0, min(excess, weight - _LEAST_SHARE * max_size))


def _delete_rejected(pacer: Pacer, before: int, sessions: set[str]) -> int:
    if not (sessions or pacer.store.value("SELECT 1 FROM rejected_lines WHERE seen_at < ?", before)):
        return 0
    return deleting.delete_rejected_lines(
        pacer, lambda line, seen_at: seen_at < before or tombstones.session_named_in(line) in sessions
    )
