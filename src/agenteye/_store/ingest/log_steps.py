"""Store each step of a log once, in the session that brought it first.

`log_steps` remembers that for good. So copies in other logs are left out, also once the original is gone,
and what was pruned or erased does not come back.
"""

from collections.abc import Container
from dataclasses import dataclass
from operator import itemgetter

from agenteye._base.clock import format_timestamp
from agenteye._model.content import withhold_content
from agenteye._model.logs.session import LoggedSession, time_of
from agenteye._model.session_masking import SessionMask
from agenteye._model.vocabulary import CLOSES, Event
from agenteye._store.bulk import AMONG, insert, json_text
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, records
from agenteye._store.deletion.records import Kind
from agenteye._store.ingest.indexing import Indexed, Indexer
from agenteye._store.schema import Origin
from agenteye._store.text import read_events

_OPENER, _CLOSER = 1, 2  # Bits for the two events of a step.
_OF_SESSION = "session = (SELECT key FROM session_rows WHERE session_id = ?)"
_PROVISIONAL = f"SELECT id FROM event_rows WHERE {_OF_SESSION} AND origin = {Origin.PROVISIONAL}"
_MARK_PROVISIONAL = f"""UPDATE event_rows SET origin = {Origin.PROVISIONAL}
    WHERE {_OF_SESSION} AND at = ? AND type = ? AND agent_id = ? AND id > ?"""


@dataclass(slots=True)
class _Step:
    """A row of `log_steps`. Provisional events set no bit, and so are offered again."""

    session: int
    stored: int = 0
    with_content: int = 0


class StepWriter:
    def __init__(self, store: Store, *, content: bool, mask: bool) -> None:
        self._store = store
        self._indexer = Indexer(store)
        self._content = content
        self._mask = mask

    def add(self, sessions: list[LoggedSession]) -> Indexed:
        """Inside the caller's transaction."""
        self._indexer.prepare()
        last_id = self._store.value("SELECT value FROM meta WHERE name = 'last_event'")
        timed: list[tuple[int, Event]] = []
        marks = []
        for session in sessions:
            final, provisional, steps = self._claim(session)
            events = self._as_stored(session, final + provisional)
            timed += sorted(((time_of(event), event) for event in events), key=itemgetter(0))
            provisional = events[len(final) :]
            self._withdraw_outdated(session.session_id, steps, provisional)
            marks += [(e["session_id"], time_of(e), e["type"], e["agent_id"], last_id) for e in provisional]
        indexed = self._indexer.add_events_in_transaction(timed, "log")
        # Stored after the others, they would have most sessions derived twice.
        self._store.db.executemany(_MARK_PROVISIONAL, marks)
        return indexed

    def _claim(self, session: LoggedSession) -> tuple[list[Event], list[Event], Container[int]]:
        """The final and the provisional events that are this session's to add, and all its steps."""
        db, own = self._store.db, records.digest(session.session_id)
        events = session.final + session.provisional
        ids = list(map(_step_id, events))
        rows = db.execute(f"SELECT * FROM log_steps WHERE span {AMONG}", [json_text(ids)])
        steps = {id_: _Step(*values) for id_, *values in rows}
        pruned = (each.until for each in records.own(db, own) if each.kind in (Kind.PRUNE, Kind.TRIM))
        pruned_until = format_timestamp(max(pruned, default=0))
        changed: dict[int, _Step] = {}
        final: list[Event] = []
        provisional: list[Event] = []
        for place, (id_, event) in enumerate(zip(ids, events, strict=True)):
            step = steps.get(id_) or steps.setdefault(id_, _Step(own))
            bit = _CLOSER if event["type"] in CLOSES else _OPENER
            if step.session != own or bit & (step.with_content if self._content else step.stored):
                continue
            changed[id_], is_final = step, place < len(session.final)
            if is_final:
                step.stored |= bit
                step.with_content |= bit if self._content else 0
            if event["timestamp"] > pruned_until:
                (final if is_final else provisional).append(event)
        insert(db, "log_steps", [(id_, own, step.stored, step.with_content) for id_, step in changed.items()])
        return final, provisional, steps

    def _as_stored(self, session: LoggedSession, events: list[Event]) -> list[Event]:
        if not self._content:
            events = [withhold_content(event, "--no-content") for event in events]
        if self._mask and events:
            events = list(map(SessionMask(session.final + session.provisional), events))
        return events

    def _withdraw_outdated(self, session_id: str, steps: Container[int], current: list[Event]) -> None:
        """Delete the provisional events of these steps. Those of a log that was not read stay."""
        store = self._store
        ids = [id_ for (id_,) in store.db.execute(_PROVISIONAL, [session_id])]
        by_step = {(event["span_id"], event["type"]): event for event in current}
        outdated = [
            id_
            for id_, _, event in read_events(store, ids)
            if "span_id" in event
            and _step_id(event) in steps
            and by_step.get((event["span_id"], event["type"])) != event
        ]
        if outdated:
            deleting.withdraw_events(store, outdated, None, self._indexer.prepare())


def _step_id(event: Event) -> int:
    return int(event["span_id"], 16) - 2**63
