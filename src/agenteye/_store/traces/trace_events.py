"""Keep the events of a trace in the store equal to what its spans give now."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile

import orjson

from agenteye._base.quantities import parse_time
from agenteye._model.vocabulary import Event
from agenteye._record.line import encode_line
from agenteye._store import trace_tables
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.ingest.batch import OTLP_SOURCE
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.text import read_lines

CHUNK_BYTES = 200_000  # Of lines stored in one go, which takes a few milliseconds.
_MEMORY_BYTES = 8 * 2**20

# A mark stands for one event of a trace, by its time and the checksum of its line.
_Marks = defaultdict[str, set[str]]  # By session id.


class Draft:
    """The lines that a trace is to have. They wait in a file if they are large."""

    def __init__(self, folder: Path) -> None:
        self._file = SpooledTemporaryFile(_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        self._lines: list[tuple[str, str, int]] = []  # The session id, mark and size of each.

    def add(self, event: Event) -> None:
        line = encode_line(event)
        self._lines.append((event["session_id"], _mark(event["timestamp"], memoryview(line)[:-1]), len(line)))
        self._file.write(line)

    def marks(self) -> _Marks:
        marks: _Marks = defaultdict(set)
        for session_id, mark, _ in self._lines:
            marks[session_id].add(mark)
        return marks

    def take_lines(self, *, but: _Marks) -> Iterator[bytes]:
        with self._file as file:
            file.seek(0)
            for session_id, mark, size in self._lines:
                if mark in but[session_id]:
                    file.seek(size, os.SEEK_CUR)
                else:
                    yield file.read(size)

    def discard(self) -> None:
        self._file.close()


class TraceEvents:
    """Use it inside one transaction, and end with `flush`.

    Provisional events are stored as imported ones are: everyone sees them, and no destination gets them.
    """

    def __init__(self, store: Store, indexer: Indexer, pause: Callable[[], None]) -> None:
        self._store = store
        self._indexer = indexer
        self._pause = pause
        self._lines: list[bytes] = []
        self._size = 0
        self._are_final = True
        self._traces: set[int] = set()  # Those that have had lines since the last flush.

    def replace(self, trace: int, draft: Draft, *, is_final: bool, was_final: bool) -> None:
        """Events that have not changed stay as they are, so that none is delivered twice."""
        old = self._stored_marks(trace)
        kept = old if is_final == was_final else defaultdict(set)
        marks = draft.marks()
        # What is outdated must go before anything new comes, or the two would be paired.
        for session_id, had in old.items():
            self._remove(session_id, had - (kept[session_id] & marks.get(session_id, set())))
        for line in draft.take_lines(but=kept):
            self._add(line, is_final=is_final)
        self._save_marks(trace, marks)

    def flush(self) -> None:
        self._store_lines()
        # A session that is not there has been erased, so its spans must not be held either.
        refused = f"""SELECT trace FROM trace_sessions t WHERE trace {AMONG}
            AND NOT EXISTS (SELECT 1 FROM session_rows s WHERE s.session_id = t.session_id)"""
        found = self._store.db.execute(refused, [json_text(list(self._traces))]).fetchall()
        if found:
            trace_tables.forget_traces(self._store.db, [trace for (trace,) in found])
        self._traces.clear()

    def _add(self, line: bytes, *, is_final: bool) -> None:
        if is_final != self._are_final or self._size >= CHUNK_BYTES:
            self._store_lines()
        self._lines.append(line)
        self._size += len(line)
        self._are_final = is_final

    def _store_lines(self) -> None:
        if self._lines:
            self._indexer.add_in_transaction(self._lines, OTLP_SOURCE, imported=not self._are_final)
            self._lines, self._size = [], 0
            self._pause()

    def _remove(self, session_id: str, marks: set[str]) -> None:
        if not marks:
            return
        self._store_lines()
        store = self._store
        session = store.value("SELECT key FROM session_rows WHERE session_id = ?", session_id)
        timestamps = {parse_time(timestamp): timestamp for timestamp, _ in map(str.split, marks)}
        query = f"SELECT id, at FROM event_rows WHERE session = ? AND at {AMONG} ORDER BY at"
        times = dict(store.db.execute(query, (session, json_text(list(timestamps)))).fetchall())
        ids = [id_ for id_, line in read_lines(store, times) if _mark(timestamps[times[id_]], line) in marks]
        if ids:
            self._indexer.remove_in_transaction(session, ids, since=min(timestamps))

    def _stored_marks(self, trace: int) -> _Marks:
        query = "SELECT session_id, events FROM trace_sessions WHERE trace = ? AND events IS NOT NULL"
        rows = self._store.db.execute(query, [trace])
        return defaultdict(set, {session_id: set(orjson.loads(marks)) for session_id, marks in rows})

    def _save_marks(self, trace: int, marks: _Marks) -> None:
        db = self._store.db
        db.execute("DELETE FROM trace_sessions WHERE trace = ? AND events IS NOT NULL", [trace])
        rows = [(trace, session_id, orjson.dumps(list(had))) for session_id, had in marks.items()]
        db.executemany("INSERT OR REPLACE INTO trace_sessions VALUES (?, ?, ?)", rows)
        self._traces.add(trace)


def _mark(timestamp: str, line: bytes | memoryview) -> str:
    return f"{timestamp} {zlib.crc32(line)}"
