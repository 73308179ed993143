"""Parse lines, and store those that are new."""

import zlib
from collections import defaultdict
from functools import cache, partial
from operator import itemgetter
from typing import NamedTuple

from agenteye._base.quantities import now
from agenteye._model.lines import BadLine
from agenteye._model.pricing import CostOf
from agenteye._model.sessions.order import in_order
from agenteye._model.vocabulary import Event
from agenteye._store import tombstones
from agenteye._store.bulk import AMONG, Row, insert, json_text
from agenteye._store.database import Store
from agenteye._store.deleting import delete_events
from agenteye._store.derivation import writers
from agenteye._store.ingest import duplicates
from agenteye._store.text import Addition, Line

# Events that share a timestamp must be sorted all together, so each new one costs as much as all the others.
MAX_AT_ONE_TIME = 100_000
_CROWDED = BadLine(f"its session already has {MAX_AT_ONE_TIME:,} events with this timestamp, the limit")
OTLP_SOURCE = "OTLP"  # Of the lines that `serve` makes of the traces that it receives.
_BOM = b"\xef\xbb\xbf"
_IDS_AT_ONCE = 32  # Each length of a list of them is one more statement to prepare.

# A time, the event, its line, the form in which the line is stored, its source and its number there.
Entry = tuple[int, Event, bytes, Line, str, int]
_time_of = itemgetter(0)


class Rejection(NamedTuple):
    """A row of `rejected_lines`."""

    source: str
    line_number: int
    checksum: int
    reason: str
    seen_at: int
    line: bytes

    @classmethod
    def of(cls, line: bytes, error: BadLine, source: str, line_number: int) -> "Rejection":
        return cls(source, line_number, zlib.crc32(line), str(error), now(), line)


class Batch:
    """Lines that are parsed and wait to be written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.sessions: defaultdict[str, list[Entry]] = defaultdict(list)
        self.rejected: list[Rejection] = []
        self.retried: list[tuple[str, int]] = []  # Lines that may have been rejected while half written.
        self.crowded_out = 0
        self.erased = 0  # Events that were refused for that reason.
        self.lines = 0
        self.size = 0

    def add(self, lines: list[bytes], source: str, first_number: int) -> None:
        sessions, parse = self.sessions, self._store.lines.parser.parse
        for number, raw in enumerate(lines, first_number):
            line = raw.strip().removeprefix(_BOM)
            if not line:
                continue
            try:
                at, event, form = parse(line)
            except BadLine as error:
                self.rejected.append(Rejection.of(line, error, source, number))
            else:
                sessions[event["session_id"]].append((at, event, line, form, source, number))
        self.lines += len(lines)
        self.size += sum(map(len, lines))

    def write(self, cost_of: CostOf, *, imported: bool) -> int:
        """Store it inside the caller's transaction, and return how many of its events were new."""
        from agenteye._store.derivation import (
            deriving,  # A command that finds nothing new is spared the import.
        )

        store, db = self._store, self._store.db
        last_id = store.value("SELECT value FROM meta WHERE name = 'last_event'")
        origin = int(imported)
        writer_id = cache(partial(writers.writer_id, db))
        rows: list[Row] = []
        additions, arrivals = [], []
        deleted = tombstones.find(db, self.sessions)
        stored = self._stored_sessions()
        for session_id, entries in self.sessions.items():
            key, last_at = stored.get(session_id) or (last_id + 1, None)
            entries = _in_order(entries, imported=imported)
            if session_id in deleted:
                entries = self._without_deleted(entries, deleted[session_id], imported=imported)
            if entries and last_at is not None and entries[0][0] <= last_at:
                entries = self._without_stored(entries, key, imported=imported)
            if not entries:
                continue
            events, lines = [], {}
            for at, event, line, form, source, _ in entries:
                last_id += 1
                events.append((last_id, at, event))
                lines[last_id] = form
                type_, agent_id, environment = event["type"], event["agent_id"], event["environment"]
                rows.append(
                    (last_id, key, at, origin, type_, agent_id, environment, writer_id(source), len(line))
                )
            ends_turn = last_at is not None and any(event["type"] == "agent_end" for _, _, event in events)
            additions.append(Addition(key, lines, is_first=last_at is None, ends_turn=ends_turn))
            arrivals.append(deriving.Arrival(session_id, key, last_at, events, lines))
        store.lines.add(additions)
        insert(db, "event_rows", rows)
        db.execute("UPDATE meta SET value = ? WHERE name = 'last_event'", [last_id])
        deriving.derive(store, arrivals, cost_of)
        self._drop_erased_rejections()
        tombstones.count_refused(db, self.erased)
        db.executemany("DELETE FROM rejected_lines WHERE source = ? AND line_number = ?", self.retried)
        db.executemany("INSERT OR IGNORE INTO rejected_lines VALUES (?, ?, ?, ?, ?, ?)", self.rejected)
        return len(rows)

    def _stored_sessions(self) -> dict[str, tuple[int, int]]:
        """The key and the latest time of each of these sessions that the store has."""
        found: dict[str, tuple[int, int]] = {}
        ids, db = list(self.sessions), self._store.db
        for start in range(0, len(ids), _IDS_AT_ONCE):
            some = ids[start : start + _IDS_AT_ONCE]
            # Not by `json_each`, which would end an id at a NUL.
            query = f"""
                SELECT session_id, key, (SELECT ifnull(max(at), -1) FROM event_rows WHERE session = key)
                FROM session_rows WHERE session_id IN ({", ".join("?" * len(some))})"""
            found |= {id_: (key, last_at) for id_, key, last_at in db.execute(query, some)}
        return found

    def _without_deleted(
        self, entries: list[Entry], tombstone: tombstones.Tombstone, *, imported: bool
    ) -> list[Entry]:
        """What was erased never comes back. What was pruned does if a user imports it."""
        kept = []
        for entry in entries:
            at, event, _, _, source, _ = entry
            # The traces of an erased session are refused before they become lines.
            if tombstone.reopen_for(at, event, is_of_new_trace=source == OTLP_SOURCE):
                tombstones.save_reopening(self._store.db, tombstone)
            if tombstone.is_erased(at):
                self.erased += 1
            elif imported or at > tombstone.pruned_until:
                kept.append(entry)
        return kept

    def _drop_erased_rejections(self) -> None:
        named = [tombstones.session_named_in(rejection.line) for rejection in self.rejected]
        erased = tombstones.erased_among(self._store.db, filter(None, named)) if named else set()
        self.rejected = [each for each, id_ in zip(self.rejected, named, strict=True) if id_ not in erased]

    def _without_stored(self, entries: list[Entry], key: int, *, imported: bool) -> list[Entry]:
        """Leave out the entries that are stored already, and delete the events that the others replace."""
        entries = self._without_crowded(entries, key)
        new, replaced = duplicates.against_stored(
            self._store, key, {entry[2]: entry[:2] for entry in entries}, imported=imported
        )
        if replaced:
            from agenteye._store.derivation.deriving import forget_events

            delete_events(self._store, key, replaced)
            forget_events(self._store.db, replaced)
        return [entry for entry in entries if entry[2] in new]

    def _without_crowded(self, entries: list[Entry], key: int) -> list[Entry]:
        query = f"SELECT at FROM event_rows WHERE session = ? AND at {AMONG} GROUP BY at HAVING count(*) >= ?"
        times = json_text(list(set(map(_time_of, entries))))
        crowded = {at for (at,) in self._store.db.execute(query, (key, times, MAX_AT_ONE_TIME))}
        for at, _, line, _, source, number in entries:
            if at in crowded:
                self.rejected.append(Rejection.of(line, _CROWDED, source, number))
                self.crowded_out += 1
        return [entry for entry in entries if entry[0] not in crowded]


def _in_order(entries: list[Entry], *, imported: bool) -> list[Entry]:
    """Sorted, and each only once. Lines can be long, so they are compared only if some times are equal."""
    if len(set(map(_time_of, entries))) == len(entries):
        return sorted(entries, key=_time_of)
    by_line = {entry[2]: entry for entry in entries}
    parsed = {line: entry[:2] for line, entry in by_line.items()}
    if imported:
        parsed = duplicates.without_respellings(parsed)
    return [by_line[line] for _, line, _ in in_order(parsed)]
