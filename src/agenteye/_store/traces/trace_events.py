"""Keep the events of a trace in the store equal to what its spans give now."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from tempfile import SpooledTemporaryFile

import orjson

from agenteye._base.quantities import parse_time
from agenteye._model.vocabulary import Event
from agenteye._record.line import encode_line
from agenteye._store import trace_tables
from agenteye._store.batch import OTLP_SOURCE
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.indexing import Indexer
from agenteye._store.text import read_lines

CHUNK_BYTES = 200_000  # Of lines stored in one go, which takes a few milliseconds.
_MEMORY_BYTES = 8 * 2**20

# A mark stands for one event of a trace, by its time and the checksum of its line.
_Marks = defaultdict[str, set[str]]  # By session id.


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

    def replace(self, trace: int, events: Iterable[Event], *, is_final: bool, was_final: bool) -> None:
        """Events that have not changed stay as they are, so that none is delivered twice."""
        old = self._stored_marks(trace)
        kept = old if is_final == was_final else defaultdict(set)
        marks: _Marks = defaultdict(set)
        # What is outdated must go before anything new comes, or the two would be paired.
        with SpooledTemporaryFile(_MEMORY_BYTES, dir=str(self._store.base_dir)) as new_lines:
            for event in events:
                line = encode_line(event)
                mark = _mark(event["timestamp"], memoryview(line)[:-1])
                marks[event["session_id"]].add(mark)
                if mark not in kept[event["session_id"]]:
                    new_lines.write(line)
                self._pause()
            for session_id, had in old.items():
                self._remove(session_id, had - (kept[session_id] & marks.get(session_id, set())))
            new_lines.seek(0)
            while lines := new_lines.readlines(CHUNK_BYTES):
                self._add(lines, are_final=is_final)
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

    def _add(self, lines: list[bytes], *, are_final: bool) -> None:
        if are_final != self._are_final or self._size >= CHUNK_BYTES:
            self._store_lines()
        self._lines += lines
        self._size += sum(map(len, lines))
        self._are_final = are_final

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
