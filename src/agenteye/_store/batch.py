"""Parse lines, and store those that are new."""

import time
import zlib

from agenteye._model.lines import BadLine, parse_event
from agenteye._model.sessions.session import Price, in_order
from agenteye._model.vocabulary import Event
from agenteye._store import deriving
from agenteye._store.bulk import Row, insert
from agenteye._store.database import Store
from agenteye._store.text import read_lines

Entry = tuple[int, Event]  # A time, and the event.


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


def write(store: Store, batch: Batch, price: Price, *, imported: bool) -> int:
    """Store a batch inside the caller's transaction, and return how many of its events were new."""
    db = store.db
    last_id = store.value("SELECT value FROM meta WHERE name = 'last_event'")
    rows: list[Row] = []
    arrivals = []
    for session_id, entries in batch.sessions.items():
        known = db.execute("SELECT key, last_at FROM session_rows WHERE session_id = ?", [session_id])
        key, last_at = known.fetchone() or (last_id + 1, None)
        if last_at is not None:
            _drop_duplicates(store, entries, key, importing=imported)
        events = []
        for at, line, event in in_order(entries):
            last_id += 1
            events.append((last_id, at, event))
            envelope = event["type"], event["agent_id"], event["environment"]
            rows.append((last_id, key, at, imported, *envelope, None, len(line), bytearray(line)))
        if events:
            arrivals.append(deriving.Arrival(session_id, key, last_at, events))
    insert(db, "event_rows", rows, last="CAST(? AS TEXT)")
    db.execute("UPDATE meta SET value = ? WHERE name = 'last_event'", [last_id])
    deriving.derive(store, arrivals, price)
    db.executemany("INSERT OR IGNORE INTO rejected_lines VALUES (?, ?, ?, ?, ?, ?)", batch.rejected)
    db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?)", batch.files)
    return len(rows)


def _drop_duplicates(store: Store, entries: dict[bytes, Entry], key: int, *, importing: bool) -> None:
    times = [at for at, _ in entries.values()]
    query = "SELECT id, imported FROM event_rows WHERE session = ? AND at BETWEEN ? AND ?"
    overlap = dict(store.db.execute(query, (key, min(times), max(times))).fetchall())
    arriving = {_identity(entry): line for line, entry in entries.items()} if importing else {}
    superseded = []
    for id_, line in read_lines(store, overlap):
        imported = overlap[id_]
        if line in entries:
            if imported and not importing:
                superseded.append(id_)  # The spool's copy takes its place, so that it is shipped.
            else:
                del entries[line]
        elif imported and arriving:
            # Of a span imported with and without its content, the former is kept.
            stored = parse_event(line)
            if (twin := arriving.get(_identity(stored), b"")) in entries:
                if _is_part_of(entries[twin][1], stored[1]):
                    del entries[twin]
                elif _is_part_of(stored[1], entries[twin][1]):
                    superseded.append(id_)
    store.db.executemany("DELETE FROM event_rows WHERE id = ?", [(id_,) for id_ in superseded])
    deriving.forget_events(store.db, superseded)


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
