"""Check a store against its seals.

Each seal is compared with the events that the store has under the same ids. What differs is gathered on
disk, and then judged a session at a time, since it may have been deleted on record, or imported again.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from agenteye._audit import chain, stored
from agenteye._audit.report import Dated, Report, dated, session_name
from agenteye._audit.seal_file import Fingerprint, Seal
from agenteye._base.wording import plural
from agenteye._store.database import Store
from agenteye._store.deletion import records
from agenteye._store.deletion.records import Deletion

_TABLES = """
CREATE TABLE differences (session INTEGER, at INTEGER, line BLOB, through INTEGER, gap INTEGER);
CREATE INDEX by_session ON differences (session);
CREATE TABLE names (session INTEGER PRIMARY KEY, session_id TEXT);
"""
_SESSIONS = "SELECT session, session_id FROM differences LEFT JOIN names USING (session) GROUP BY session"
_NAMED_IN_A_GAP = 5


class _Difference(NamedTuple):
    event: Fingerprint
    through: int  # Of the seal that has it, while the store has not. 0 if it is the other way round.
    gap: int  # If the store was set back to before that seal, the number of the newest such seal; else 0.


def verify_store(store: Store, folder: Path, key_file: Path) -> Report:
    report = Report()
    judge = _Judge(store, report)
    with closing(sqlite3.connect("")) as scratch:  # A nameless file.
        scratch.executescript(_TABLES)
        for difference in _differences(store, chain.follow(folder, key_file, report), report):
            scratch.execute(
                "INSERT INTO differences VALUES (?, ?, ?, ?, ?)", (*difference.event, *difference[1:])
            )
        if scratch.total_changes:
            ids = store.db.execute("SELECT session_id FROM session_rows")
            names = ((records.digest(session_id), session_id) for (session_id,) in ids)
            scratch.executemany("INSERT OR IGNORE INTO names VALUES (?, ?)", names)
        for session, session_id in scratch.execute(_SESSIONS):
            rows = scratch.execute("SELECT * FROM differences WHERE session = ?", [session])
            judge.session(session, session_id, [_Difference(row[:3], *row[3:]) for row in rows])
    judge.report_gaps()
    return report


def _differences(
    store: Store, seals: Iterable[tuple[Seal, list[Fingerprint]]], report: Report
) -> Iterable[_Difference]:
    holding: Seal | None = None  # The last seal met whose ids are still the store's.
    gap = 0
    for seal, sealed in seals:
        header = seal.header
        is_set_back = header.through > holding.header.after if holding else stored.was_set_back(store, seal)
        gap = (gap or header.number) if is_set_back else 0
        with store.snapshot():
            found = set(stored.events_between(store, header.after, header.through).values())
        kept = [event for event in sealed if event in found]
        if len(kept) < len(sealed):
            yield from (_Difference(event, header.through, gap) for event in set(sealed) - found)
        if is_set_back:
            continue
        if len(kept) < len(found):
            yield from (_Difference(event, 0, 0) for event in found.difference(sealed))
        if holding is None:
            report.unsealed = stored.count_after(store, header.through)
        report.count_proven(seal, kept)
        holding = seal


class _Judge:
    def __init__(self, store: Store, report: Report) -> None:
        self._store = store
        self._report = report
        self._gaps: defaultdict[int, Dated] = defaultdict(Dated)
        self._sessions_in_gaps: defaultdict[int, set[str]] = defaultdict(set)

    def session(self, session: int, session_id: str | None, differences: list[_Difference]) -> None:
        """`session_id` is None if the store has nothing left of the session, not even its id."""
        name, span = session_name(session, session_id), dated(each.event for each in differences)
        now = (
            stored.events_of(self._store, session_id, span.first, span.last) if session_id is not None else {}
        )
        present, deletions = set(now.values()), records.find(self._store.db, session)
        deleted: defaultdict[Deletion, list[Fingerprint]] = defaultdict(list)
        gone, added = [], []
        resealed = {each.event for each in differences if not each.gap}
        for event, through, gap in differences:
            if not through:
                added.append(event)
            elif gap:
                if event not in present and event not in resealed:
                    self._gaps[gap].add(event[1])
                    self._sessions_in_gaps[gap].add(name)
            elif deletion := next((each for each in deletions if each.explains(through, event[1])), None):
                deleted[deletion].append(event)
            elif event not in present:
                gone.append(event)
        self._report.unequal(name, lacking=gone, extra=added)
        for deletion, events in deleted.items():
            newer = [event for id_, event in now.items() if id_ > deletion.last_event]
            self._deleted(name, deletion, events, newer)

    def _deleted(
        self, name: str, deletion: Deletion, events: list[Fingerprint], newer: list[Fingerprint]
    ) -> None:
        """A deletion is no fault. To put something else in the place of what was deleted is."""
        span, sealed = dated(events), set(events)
        others = [event for event in newer if event not in sealed and span.first <= event[1] <= span.last]
        lacking = sealed.difference(newer)
        if others:
            self._report.fault(f"{name} has {dated(others)} in place of sealed events that were deleted")
        elif lacking and lacking != sealed:
            self._report.fault(f"{name} was deleted, and stored again without {dated(lacking)}")
        if lacking:
            self._report.count_deleted(deletion.kind, deletion.at, len(lacking))

    def report_gaps(self) -> None:
        for gap, events in self._gaps.items():
            names = sorted(self._sessions_in_gaps[gap])
            more = len(names) - _NAMED_IN_A_GAP
            listed = ", ".join(names[:_NAMED_IN_A_GAP]) + (
                f" and {plural(more, 'other')}" if more > 0 else ""
            )
            self._report.fault(
                f"There is a gap of {events}, in {listed}."
                f" The store was set back to before seal {gap}, as when a backup is restored"
            )
