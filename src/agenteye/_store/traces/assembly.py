"""Put traces together from spans that come in any order, so that each ends as `import` would make it.

A trace's spans are held, and converted again whenever more come. Until its root has come, or it has been
silent for too long, its events are provisional. In the end its spans are dropped, and only its events stay.
A large trace is converted a slice at a time, so that it holds up no other.
"""

import math
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from agenteye._base.quantities import DAY, HOUR, SECOND, now
from agenteye._spans.foreign import ForeignSpan
from agenteye._store import tombstones, trace_tables
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.traces.conversion import Conversion
from agenteye._store.traces.held_calls import note_calls
from agenteye._store.traces.held_spans import HeldSpans
from agenteye._store.traces.trace_events import Draft, TraceEvents

WAIT_FOR_ROOT = 2 * SECOND  # Most roots come sooner, which spares showing their trace provisionally.
HOLD_WITH_ROOT = HOUR  # For spans that were late, or that outlast their root.
HOLD_WITHOUT_ROOT = DAY  # For a root that stays open while a person is asked.
REST_FACTOR = 20  # After a conversion, a trace waits this many times as long as that took.
# A shorter wait than the first is skipped, and none is longer than the second.
MIN_REST, MAX_REST = SECOND // 2, 45 * SECOND
MAX_HELD_SPANS = 50_000  # A trace that never ends is cut into parts of this size.
LARGE_SPANS, LARGE_BYTES = 2000, 8 * 2**20  # A trace past either takes over a tenth of a second to convert.
SLICE_SECONDS = 0.02

_KEY_BYTES = 8


@dataclass(slots=True)
class Trace:
    """Times are microseconds, by this machine's clock."""

    id: int
    trace_id: str
    merged_into: int | None = None  # The trace that holds its spans, if the two tell of one call.
    span_keys: bytes = b""  # One for each span that it has ever had.
    held_spans: int = 0
    held_bytes: int = 0
    earlier_session: str | None = None  # That of the spans that it no longer holds.
    lacks_root: bool = True
    is_final: bool = False  # Destinations may have its events.
    is_stale: bool = False  # It holds spans that its events do not show yet.
    received_at: int = 0
    rests_until: int = 0
    wake_at: int | None = None  # When there will be something to do for it.

    def is_large(self) -> bool:
        return self.held_spans > LARGE_SPANS or self.held_bytes > LARGE_BYTES


class _Job(NamedTuple):
    """A conversion, and its trace as it was at the start."""

    trace: Trace
    is_final: bool
    conversion: Conversion


_COLUMNS = [field.name for field in fields(Trace)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM traces"
_SAVE = f"INSERT OR REPLACE INTO traces ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_row_of = attrgetter(*_COLUMNS)


class Assembler:
    """`pause` is called every few milliseconds of work."""

    def __init__(
        self, store: Store, indexer: Indexer, unfinished_after: int, pause: Callable[[], None]
    ) -> None:
        self._store = store
        self._indexer = indexer
        self._unfinished_after = unfinished_after
        self._pause = pause
        self._held = HeldSpans(store)
        self._events = TraceEvents(store, indexer, pause)
        self._large_job: _Job | None = None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The methods that change something are called inside this."""
        self._events = TraceEvents(self._store, self._indexer, self._pause)
        try:
            with self._store.transaction():
                yield
                self._events.flush()
        except BaseException:
            self._abandon_large_job()  # It may have read spans that were rolled back.
            raise

    def add(self, spans: list[ForeignSpan], *, more_follow: bool = False) -> None:
        """Hold the spans that are new and were not erased, and convert the small traces that are ready.

        If more of the same request follow, their traces are left for `do_next_due`.
        """
        by_trace = defaultdict(list)
        for span in spans:
            by_trace[span.trace_id].append(span)
        for trace_id in tombstones.erased_among(self._store.db, by_trace):
            tombstones.count_refused(self._store.db, len(by_trace.pop(trace_id)))
        for trace_id, some in by_trace.items():
            self._add_to(self._trace_named(trace_id), some, more_follow)
            self._pause()

    def is_anything_due(self) -> bool:
        return bool(self._large_job or self._store.value("SELECT 1 FROM traces WHERE wake_at <= ?", now()))

    def do_next_due(self) -> bool:
        """Tend a small trace, or else a slice of a large one. Return whether any was due."""
        small = f"held_spans <= {LARGE_SPANS} AND held_bytes <= {LARGE_BYTES}"
        condition = small if self._large_job else "TRUE"
        query = f"{_SELECT} WHERE wake_at <= ? AND {condition} ORDER BY wake_at LIMIT 1"
        if row := self._store.db.execute(query, [now()]).fetchone():
            self._advance(Trace(*row))
        elif self._large_job:
            self._go_on_with(self._large_job)
        else:
            return False
        return True

    def hurry(self, *, give_up_on_roots: bool) -> None:
        """Make every trace due whose events are stale or provisional."""
        if give_up_on_roots:
            self._unfinished_after = 0
        self._store.db.execute("""UPDATE traces SET wake_at = 0, rests_until = 0
            WHERE wake_at IS NOT NULL AND (is_stale OR NOT is_final)""")

    def _trace_named(self, trace_id: str) -> Trace:
        row = self._store.db.execute(f"{_SELECT} WHERE trace_id = ?", [trace_id]).fetchone()
        if row is None:
            return Trace(self._store.value("SELECT ifnull(max(id), 0) + 1 FROM traces"), trace_id)
        trace = Trace(*row)
        return trace if trace.merged_into is None else self._trace_numbered(trace.merged_into)

    def _trace_numbered(self, id_: int) -> Trace:
        return Trace(*self._store.db.execute(f"{_SELECT} WHERE id = ?", [id_]).fetchone())

    def _add_to(self, trace: Trace, spans: list[ForeignSpan], more_follow: bool) -> None:
        keys = trace.span_keys
        known = {keys[start : start + _KEY_BYTES] for start in range(0, len(keys), _KEY_BYTES)}
        by_key = {_key_of(span): span for span in spans}
        new = {key: span for key, span in by_key.items() if key not in known}
        if not new:
            return
        spans = list(new.values())
        are_all = not trace.held_spans
        trace.span_keys += b"".join(new)
        trace.held_spans += len(spans)
        trace.held_bytes += self._held.add(trace.id, spans)
        trace.received_at = now()
        if any(span.parent_span_id is None and span.trace_id == trace.trace_id for span in spans):
            trace.lacks_root, trace.rests_until = False, 0
        elif trace.lacks_root and not trace.is_stale:
            trace.rests_until = max(trace.rests_until, trace.received_at + WAIT_FOR_ROOT)
        trace.is_stale = True
        if more_follow or trace.is_large():
            trace.wake_at = trace.received_at
            self._save(trace)
        else:
            self._advance(trace, spans if are_all else None)

    def _advance(self, trace: Trace, spans: list[ForeignSpan] | None = None) -> None:
        """Do what is due for a trace. `spans` spare reading those that it holds."""
        is_final = self._should_be_final(trace)
        is_rested = now() >= trace.rests_until or trace.held_spans >= MAX_HELD_SPANS
        if is_final == trace.is_final and not (trace.is_stale and is_rested):
            self._schedule(trace)
            return
        held = spans or self._held.of(trace.id, trace.held_bytes)
        conversion = Conversion(trace.id, held, trace.earlier_session, self._store.base_dir)
        job = _Job(trace, is_final, conversion)
        if trace.is_large():
            self._large_job = job
            self._go_on_with(job)
        else:
            conversion.run(self._pause)
            self._finish(job, trace)

    def _should_be_final(self, trace: Trace) -> bool:
        is_given_up = now() >= trace.received_at + self._unfinished_after
        return trace.is_final or not trace.lacks_root or is_given_up or trace.held_spans >= MAX_HELD_SPANS

    def _go_on_with(self, job: _Job) -> None:
        """Since the last slice, its trace may have gained spans, or been merged or erased."""
        query = f"{_SELECT} WHERE id = ? AND trace_id = ? AND held_spans >= ?"
        row = self._store.db.execute(
            query, (job.trace.id, job.trace.trace_id, job.trace.held_spans)
        ).fetchone()
        if row is None:
            self._abandon_large_job()
            return
        trace = Trace(*row)
        # Spans can be dropped only when all are shown, which a trace that keeps growing would never be.
        is_full = trace.held_spans >= MAX_HELD_SPANS
        if job.conversion.run(self._pause, math.inf if is_full else SLICE_SECONDS):
            self._large_job = None
            self._finish(job, trace)

    def _abandon_large_job(self) -> None:
        """Its trace is still due, if it is still there."""
        job, self._large_job = self._large_job, None
        if job:
            job.conversion.draft.discard()

    def _finish(self, job: _Job, trace: Trace) -> None:
        conversion, started = job.conversion, time.thread_time_ns()
        is_final = job.is_final or trace.is_final
        self._events.replace(trace.id, conversion.draft, is_final=is_final, was_final=trace.is_final)
        rest = REST_FACTOR * (conversion.cpu_ns + time.thread_time_ns() - started) // 1000
        trace.rests_until = now() + min(rest, MAX_REST) if rest >= MIN_REST else 0
        trace.is_final, trace.is_stale = is_final, trace.held_spans > job.trace.held_spans
        related = note_calls(self._store.db, conversion.calls)
        self._schedule(trace)
        for other in related if trace.held_spans else ():
            trace = self._merge(trace, self._trace_numbered(other))

    def _schedule(self, trace: Trace) -> None:
        """Note when there will be more to do for a trace, or drop its spans if there will not."""
        is_full = trace.held_spans >= MAX_HELD_SPANS
        gives_up_at = trace.received_at + self._unfinished_after
        if trace.is_stale and (is_full or self._should_be_final(trace) != trace.is_final):
            trace.wake_at = now()
        elif trace.is_stale:
            trace.wake_at = trace.rests_until if trace.is_final else min(trace.rests_until, gives_up_at)
        elif not trace.is_final:
            trace.wake_at = gives_up_at
        else:
            trace.wake_at = trace.received_at + (HOLD_WITHOUT_ROOT if trace.lacks_root else HOLD_WITH_ROOT)
            if is_full or now() >= trace.wake_at:
                self._drop_spans(trace)
                return
        self._save(trace)

    def _merge(self, one: Trace, other: Trace) -> Trace:
        """Merge two traces, so that they are converted together from now on. Return the one that is kept."""
        gone, kept = sorted([one, other], key=lambda trace: (trace.lacks_root, trace.held_spans))
        nothing = Draft(self._store.base_dir)
        self._events.replace(gone.id, nothing, is_final=gone.is_final, was_final=gone.is_final)
        db = self._store.db
        db.execute("UPDATE held_spans SET trace = ? WHERE trace = ?", (kept.id, gone.id))
        db.execute("UPDATE traces SET merged_into = ? WHERE merged_into = ?", (kept.id, gone.id))
        db.execute("DELETE FROM held_calls WHERE trace IN (?, ?)", (kept.id, gone.id))
        self._save(Trace(gone.id, gone.trace_id, merged_into=kept.id))
        kept.span_keys += gone.span_keys
        kept.held_spans += gone.held_spans
        kept.held_bytes += gone.held_bytes
        kept.is_stale, kept.wake_at = True, kept.rests_until
        self._save(kept)
        return kept

    def _drop_spans(self, trace: Trace) -> None:
        db = self._store.db
        session_id = self._store.value("SELECT session_id FROM trace_sessions WHERE trace = ?", trace.id)
        if session_id is None:  # It had nothing to do with agents.
            trace_tables.forget_traces(db, [trace.id])
            return
        db.execute("DELETE FROM held_spans WHERE trace = ?", [trace.id])
        db.execute("DELETE FROM held_calls WHERE trace = ?", [trace.id])
        db.execute("UPDATE trace_sessions SET events = NULL WHERE trace = ?", [trace.id])
        trace.earlier_session, trace.held_spans, trace.held_bytes, trace.wake_at = session_id, 0, 0, None
        self._save(trace)

    def _save(self, trace: Trace) -> None:
        self._store.db.execute(_SAVE, _row_of(trace))


def _key_of(span: ForeignSpan) -> bytes:
    """The key by which a resent span is recognised.

    It covers the end time and the library, so that the finished form of an unfinished span, or a collector's
    copy of a framework's span, counts as new.
    """
    return (int(span.span_id, 16) ^ zlib.crc32(f"{span.end_ns} {span.library}".encode())).to_bytes(_KEY_BYTES)
