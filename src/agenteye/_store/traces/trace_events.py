"""Store a trace's new events, and withdraw the provisional ones that its spans no longer give."""

from collections import defaultdict
from collections.abc import Callable

import orjson

from agenteye._base.quantities import parse_time
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.deletion.deleting import withdraw_events
from agenteye._store.deletion.records import Kind
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.ingest.storing import moved_line
from agenteye._store.schema import IS_RECORDED, Origin
from agenteye._store.text import read_lines
from agenteye._store.traces.draft import Draft, mark_of

CHUNK_BYTES = 200_000  # Of lines stored in one go, which takes a few milliseconds.
_SOURCE = "OTLP"

_Marks = defaultdict[str, set[str]]  # By session id.


class TraceEvents:
    """Use it inside one transaction, and end with `flush`."""

    def __init__(self, store: Store, indexer: Indexer, pause: Callable[[], None]) -> None:
        self._store = store
        self._indexer = indexer
        self._pause = pause
        self._lines: list[bytes] = []
        self._size = 0
        self._outdated: list[int] = []  # Ids of events.
        self._origin = Origin.RECORDED

    def replace(self, trace: int, draft: Draft, *, is_final: bool) -> None:
        """The draft has all of the trace's events that are not final yet."""
        had, sessions = self._provisional(trace), draft.sessions()
        has: _Marks = defaultdict(set)
        for line in () if is_final else draft.lines:
            has[line.session_id].add(line.mark)
        if had:
            self._store.db.execute("DELETE FROM trace_sessions WHERE trace = ? AND NOT has_final", [trace])
            self._store.db.execute("UPDATE trace_sessions SET provisional = NULL WHERE trace = ?", [trace])
        self._save(trace, has, final_in=sessions if is_final else set())
        for session_id, marks in had.items():
            self._withdraw(session_id, marks - has[session_id])
        left = had.keys() - sessions
        new = [line for line in draft.lines if is_final or line.mark not in had[line.session_id]]
        for line_bytes in draft.take(new):
            self._add(line_bytes, Origin.RECORDED if is_final else Origin.PROVISIONAL)
        if left and len(now_in := (sessions or self.final_sessions(trace)) - left) == 1:
            for session_id in left:
                self._move_scores(session_id, *now_in)

    def hand_over(self, guest: int, host: int) -> None:
        marks = self._provisional(host)
        for session_id, more in self._provisional(guest).items():
            marks[session_id] |= more
        self._save(host, marks, final_in=self.final_sessions(guest))
        self._store.db.execute("DELETE FROM trace_sessions WHERE trace = ?", [guest])

    def final_sessions(self, trace: int) -> set[str]:
        query = "SELECT session_id FROM trace_sessions WHERE trace = ? AND has_final"
        return {session_id for (session_id,) in self._store.db.execute(query, [trace])}

    def flush(self) -> None:
        if self._outdated:  # They must go before anything new comes, or the two would be paired.
            withdraw_events(self._store, self._outdated, None, self._indexer.prepare())
            self._outdated = []
        if self._lines:
            self._indexer.add_in_transaction(self._lines, _SOURCE, self._origin)
            self._lines, self._size = [], 0
            self._pause()

    def _add(self, line: bytes, origin: Origin) -> None:
        if origin != self._origin or self._size >= CHUNK_BYTES:
            self.flush()
        self._lines.append(line)
        self._size += len(line)
        self._origin = origin

    def _key_of(self, session_id: str) -> int:
        return self._store.value("SELECT key FROM session_rows WHERE session_id = ?", session_id) or 0

    def _withdraw(self, session_id: str, marks: set[str]) -> None:
        if not marks:
            return
        if self._lines and self._origin is Origin.PROVISIONAL:  # They may be among the lines that wait.
            self.flush()
        store, key = self._store, self._key_of(session_id)
        timestamps = {parse_time(timestamp): timestamp for timestamp, _ in map(str.split, marks)}
        query = f"SELECT id, at FROM event_rows WHERE session = ? AND at {AMONG} AND origin = ? ORDER BY at"
        times = dict(store.db.execute(query, (key, json_text(list(timestamps)), int(Origin.PROVISIONAL))))
        self._outdated += [
            id_ for id_, line in read_lines(store, times) if mark_of(timestamps[times[id_]], line) in marks
        ]

    def _move_scores(self, earlier: str, session_id: str) -> None:
        """Scores follow a trace to its true session, if they are all that is left of the earlier one."""
        store, key = self._store, self._key_of(earlier)
        query = f"SELECT id FROM event_rows WHERE session = ? AND type = 'score' AND {IS_RECORDED}"
        scores = dict(read_lines(store, [id_ for (id_,) in store.db.execute(query, [key])]))
        if not scores:
            return
        self.flush()
        if store.value("SELECT 1 FROM event_rows WHERE session = ? AND type != 'score'", key):
            return
        withdraw_events(store, list(scores), Kind.REPLACE, self._indexer.prepare())
        for line in scores.values():
            self._add(moved_line(line, session_id), Origin.RECORDED)

    def _provisional(self, trace: int) -> _Marks:
        query = (
            "SELECT session_id, provisional FROM trace_sessions WHERE trace = ? AND provisional IS NOT NULL"
        )
        rows = self._store.db.execute(query, [trace])
        return defaultdict(set, {session_id: set(orjson.loads(marks)) for session_id, marks in rows})

    def _save(self, trace: int, provisional: _Marks, *, final_in: set[str]) -> None:
        upsert = """INSERT INTO trace_sessions VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (trace, session_id) DO UPDATE SET has_final = max(has_final, ?3), provisional = ?4"""
        for session_id in provisional.keys() | final_in:
            marks = orjson.dumps(list(provisional[session_id])) if session_id in provisional else None
            self._store.db.execute(upsert, (trace, session_id, session_id in final_in, marks))
