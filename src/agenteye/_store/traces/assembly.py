"""Put traces together from spans that come in any order, so that each ends as `import` would make it.

A trace's spans are held, and converted again whenever more come. Its events are provisional until it is
whole, or has been silent for too long (`states`). A final event is never withdrawn: later spans only add.
A large trace is converted a slice at a time, so that it holds up no other.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from operator import attrgetter

import orjson

from agenteye._base.quantities import SECOND, now
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.own_spans import is_own
from agenteye._spans.twins import Evidence
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, erasure, held_traces, tombstones
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.traces.conversion import Conversion
from agenteye._store.traces.held_calls import keep_guests, note_calls
from agenteye._store.traces.held_spans import HeldSpans
from agenteye._store.traces.states import State, Trace, patience
from agenteye._store.traces.trace_events import TraceEvents

WAIT_FOR_ROOT = 2 * SECOND  # Most roots come sooner, which spares showing their trace provisionally.
REST_FACTOR = 30  # After a conversion, a trace waits this many times as long as that took.
# A shorter wait than the first is skipped, and none is longer than the second.
MIN_REST, MAX_REST = SECOND // 2, 45 * SECOND
MAX_HELD_SPANS = 50_000  # A trace that never ends is cut into parts of this size.
LARGE_SPANS, LARGE_BYTES = 2000, 8 * 2**20  # A trace past either takes over a tenth of a second to convert.
SLICE_SECONDS = 0.02

_KEY_BYTES = 8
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
        self._patience = patience(unfinished_after)
        self._pause = pause
        self._held = HeldSpans(store)
        self._events = TraceEvents(store, indexer, pause)
        self._large_job: Conversion | None = None
        self._unread_until = 0  # Up to then, some long trace rests with spans that it has not converted.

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
        for trace_id in tombstones.find(self._store.db, by_trace):
            self._refuse(trace_id, [span for span in by_trace[trace_id] if not is_own(span)])
            by_trace[trace_id] = list(filter(is_own, by_trace[trace_id]))  # They may name another session.
        # A trace of one span may be the twin of a call in another, which must know that before it is final.
        for trace_id, some in sorted(by_trace.items(), key=lambda item: len(item[1]) > 1):
            self._add_to(self._trace_named(trace_id), some, more_follow)
            self._pause()

    def is_anything_due(self) -> bool:
        return bool(self._large_job or self._store.value("SELECT 1 FROM traces WHERE wake_at <= ?", now()))

    def do_next_due(self) -> bool:
        """Tend a small trace, or else a slice of a large one. Return whether any was due."""
        small = f"held_spans <= {LARGE_SPANS} AND held_bytes <= {LARGE_BYTES}"
        condition = small if self._large_job else "TRUE"
        if trace := self._find(f"wake_at <= ? AND {condition} ORDER BY wake_at LIMIT 1", now()):
            self._advance(trace)
        elif self._large_job:
            self._go_on_with(self._large_job)
        else:
            return False
        return True

    def hurry(self, *give_up_on: State) -> None:
        """Make every trace due whose events are stale or provisional, and wait no longer in some states."""
        self._patience |= dict.fromkeys(give_up_on, 0)
        self._store.db.execute(f"""UPDATE traces SET wake_at = 0, rests_until = 0
            WHERE wake_at IS NOT NULL AND (shown_spans != held_spans OR state != '{State.FINAL}')""")

    def _refuse(self, trace_id: str, spans: list[ForeignSpan]) -> None:
        conversion = Conversion(Trace(0, trace_id), spans, self._store.base_dir)
        conversion.run(self._pause)
        conversion.draft.discard()
        tombstones.note_replies(self._store.db, map(_reply_of, conversion.calls))
        tombstones.count_refused(self._store.db, len(spans))

    def _trace_named(self, trace_id: str) -> Trace:
        trace = self._find("trace_id = ?", trace_id)
        if trace is None:
            return Trace(self._store.value("SELECT ifnull(max(id), 0) + 1 FROM traces"), trace_id)
        return self._host_of(trace) or trace

    def _host_of(self, guest: Trace) -> Trace | None:
        return self._find("id = ?", guest.merged_into) if guest.merged_into else None

    def _find(self, condition: str, *parameters: object) -> Trace | None:
        row = self._store.db.execute(f"{_SELECT} WHERE {condition}", parameters).fetchone()
        return Trace(*row) if row else None

    def _add_to(self, trace: Trace, spans: list[ForeignSpan], more_follow: bool) -> None:
        known = _keys_in(trace.span_keys)
        by_key = {_key_of(span): span for span in spans}
        new = {key: span for key, span in by_key.items() if key not in known}
        if not new:
            return
        spans = list(new.values())
        are_all = not trace.held_spans
        trace.received_at = now()
        trace.ended_at = max(trace.ended_at, *(span.end_ns // 1000 for span in spans))
        if any(span.parent_span_id is None and span.trace_id == trace.trace_id for span in spans):
            trace.has_root, trace.rests_until = True, 0
        elif not (trace.has_root or trace.is_stale()):
            trace.rests_until = max(trace.rests_until, trace.received_at + WAIT_FOR_ROOT)
        if trace.state == State.RELEASED:
            trace.state = State.RUNNING
        if trace.rests_until > trace.received_at + WAIT_FOR_ROOT:
            self._unread_until = max(self._unread_until, trace.rests_until)
        trace.span_keys += b"".join(new)
        trace.held_spans += len(spans)
        trace.held_bytes += self._held.add(trace.id, spans)
        if more_follow or _is_large(trace):
            self._save(trace)
        else:
            self._advance(trace, spans if are_all else None)

    def _due_at(self, trace: Trace) -> int | None:
        if trace.state == State.RELEASED:
            return None
        if trace.held_spans >= MAX_HELD_SPANS:
            return 0
        ends_at = self._end_of(State(trace.state), trace)
        return min(ends_at, trace.rests_until) if trace.is_stale() else ends_at

    def _end_of(self, state: State, trace: Trace) -> int:
        ends_at = trace.received_at + self._patience[state]
        if state == State.SETTLING and self._patience[state] and self._unread_until >= ends_at:
            return min(self._unread_until + 1, ends_at + MAX_REST)  # Its twin may be among those spans.
        return ends_at

    def _advance(self, trace: Trace, spans: list[ForeignSpan] | None = None) -> None:
        """Do what is due for a trace. `spans` spare reading those that it holds."""
        due_at = self._due_at(trace)
        if due_at is None or now() < due_at:
            self._save(trace)
        elif trace.state == State.FINAL and not trace.is_stale():
            self._release(trace)
        else:
            held = spans or self._held.of(trace.id, trace.held_bytes)
            conversion = Conversion(replace(trace), held, self._store.base_dir)
            if _is_large(trace):
                self._large_job = conversion
                self._go_on_with(conversion)
            else:
                conversion.run(self._pause)
                self._finish(conversion, trace)

    def _go_on_with(self, job: Conversion) -> None:
        """Since the last slice, its trace may have gained spans, or been merged or erased."""
        same = "id = ? AND trace_id = ? AND shown_spans = ? AND final_events = ? AND held_spans >= ?"
        then = attrgetter("id", "trace_id", "shown_spans", "final_events", "held_spans")(job.trace)
        trace = self._find(same, *then)
        if trace is None:
            self._abandon_large_job()
            return
        # Spans can be dropped only when all are shown, which a trace that keeps growing would never be.
        is_full = trace.held_spans >= MAX_HELD_SPANS
        if job.run(self._pause, math.inf if is_full else SLICE_SECONDS):
            self._large_job = None
            self._finish(job, trace)

    def _abandon_large_job(self) -> None:
        """Its trace is still due, if it is still there."""
        job, self._large_job = self._large_job, None
        if job:
            job.draft.discard()

    def _finish(self, conversion: Conversion, trace: Trace) -> None:
        """Store what a conversion gave."""
        draft, state = conversion.draft, conversion.state
        if now() >= self._end_of(state, trace) or trace.held_spans >= MAX_HELD_SPANS:
            state = State.FINAL
        final_events, erased = orjson.loads(trace.final_events), self._erased_sessions(conversion)
        if erased and erased >= draft.sessions() | self._events.final_sessions(trace.id) - {trace.trace_id}:
            self._erase(trace, conversion)
            return
        if erased:
            trace.held_bytes = self._held.blank(trace.id, draft.drop(erased, final_events))
            trace.final_events = orjson.dumps(final_events)
            self._store.db.execute("DELETE FROM held_calls WHERE trace = ?", [trace.id])
        calls = [call for call in conversion.calls if call.session not in erased]
        if twins := note_calls(self._store.db, trace, calls):  # The draft is then out of date.
            draft.discard()
            self._save(trace)
            for guest, host in twins.items():
                self._merge(guest, host)
            return
        draft.leave_out(final_events, is_final=state == State.FINAL)
        if state == State.FINAL:
            keep_guests(self._store.db, trace.id)

        rest = REST_FACTOR * conversion.cpu_ns // 1000
        trace.rests_until = now() + min(rest, MAX_REST) if rest >= MIN_REST else 0
        trace.state, trace.shown_spans = state, conversion.trace.held_spans
        trace.final_events = orjson.dumps(final_events)
        self._save(trace)
        self._events.replace(trace.id, draft, is_final=state == State.FINAL)
        if trace.shown_spans == trace.held_spans >= MAX_HELD_SPANS:
            self._release(trace)

    def _erased_sessions(self, conversion: Conversion) -> set[str]:
        """The sessions of a trace that were erased after it began."""
        db, trace_id = self._store.db, conversion.trace.trace_id
        lone_calls = (call for call in conversion.calls if call.is_root and call.trace_id == trace_id)
        if any(call.session is None and tombstones.has_reply(db, *_reply_of(call)) for call in lone_calls):
            return {trace_id}
        erased, as_event = set(), {"type": "trace", "trace_id": trace_id}
        for session_id, tombstone in tombstones.find(db, conversion.draft.sessions()).items():
            if tombstone.claims(conversion.began_at, as_event):
                self._events.flush()
                erasure.settle(self._store, tombstone, self._indexer.prepare())
                erased.add(session_id)
        return erased

    def _erase(self, trace: Trace, conversion: Conversion) -> None:
        """Take back what a trace showed before it turned out to be erased, and refuse it from now on."""
        tombstones.note_replies(self._store.db, map(_reply_of, conversion.calls))
        tombstones.count_refused(self._store.db, len(conversion.draft.lines))
        conversion.draft.drop(conversion.draft.sessions(), {})
        self._events.replace(trace.id, conversion.draft, is_final=False)
        query = "SELECT trace_id FROM traces WHERE merged_into = ?"
        merged = [trace_id for (trace_id,) in self._store.db.execute(query, [trace.id])]
        held_traces.forget(self._store.db, [trace.id])
        erasure.erase_sessions(self._store, [trace.trace_id, *merged])
        deleting.finish_now(self._store)

    def _merge(self, guest_id: int, host_id: int) -> None:
        """Have a trace that is one model call converted together with its twin's, from now on."""
        db = self._store.db
        guest, host = self._find("id = ?", guest_id), self._find("id = ? AND held_spans", host_id)
        if not (guest and host):
            return
        if earlier_host := self._host_of(guest):
            self._take_back(guest, earlier_host)
        self._events.hand_over(guest.id, host.id)
        db.execute("UPDATE held_spans SET trace = ? WHERE trace = ?", (host.id, guest.id))
        db.execute("UPDATE traces SET merged_into = ? WHERE merged_into = ?", (host.id, guest.id))
        if guest.final_events != b"{}":  # Those stay with this host, so the guest must too.
            db.execute("DELETE FROM held_calls WHERE trace = ?", [guest.id])
        self._save(Trace(guest.id, guest.trace_id, State.RELEASED, merged_into=host.id))
        host.span_keys += guest.span_keys
        host.held_spans += guest.held_spans
        host.held_bytes += guest.held_bytes
        host.final_events = orjson.dumps(orjson.loads(host.final_events) | orjson.loads(guest.final_events))
        self._save(host)

    def _take_back(self, guest: Trace, host: Trace) -> None:
        """Undo a merge. The host withdraws what it showed of the guest when it is next converted."""
        spans, host.held_bytes = self._held.take_out(host.id, guest.trace_id)
        guest.span_keys, guest.held_spans = b"".join(map(_key_of, spans)), len(spans)
        guest.held_bytes = self._held.add(guest.id, spans)
        host.held_spans, host.shown_spans = host.held_spans - len(spans), 0
        host.span_keys = b"".join(_keys_in(host.span_keys) - _keys_in(guest.span_keys))
        if self._large_job and self._large_job.trace.id == host.id:
            self._abandon_large_job()
        self._save(host)

    def _release(self, trace: Trace) -> None:
        db = self._store.db
        sessions = self._events.final_sessions(trace.id)
        if not sessions:  # It had nothing to do with agents.
            held_traces.forget(db, [trace.id])
            return
        db.execute("DELETE FROM held_spans WHERE trace = ?", [trace.id])
        db.execute("DELETE FROM held_calls WHERE trace = ?", [trace.id])
        named = sessions - {trace.trace_id}
        trace.earlier_session = named.pop() if len(named) == 1 else None
        trace.state, trace.final_events = State.RELEASED, b"{}"
        trace.held_spans = trace.held_bytes = trace.shown_spans = 0
        self._save(trace)

    def _save(self, trace: Trace) -> None:
        trace.wake_at = self._due_at(trace)
        self._store.db.execute(_SAVE, _row_of(trace))


def _is_large(trace: Trace) -> bool:
    return trace.held_spans > LARGE_SPANS or trace.held_bytes > LARGE_BYTES


def _reply_of(call: Evidence) -> tuple[str | None, int]:
    return call.response_id, call.end_ns // 1000


def _keys_in(keys: bytes) -> set[bytes]:
    return {keys[start : start + _KEY_BYTES] for start in range(0, len(keys), _KEY_BYTES)}


def _key_of(span: ForeignSpan) -> bytes:
    """The key by which a resent span is recognised.

    It covers the end time and the library, so that the finished form of an unfinished span, or a collector's
    copy of a framework's span, counts as new.
    """
    return (int(span.span_id, 16) ^ zlib.crc32(f"{span.end_ns} {span.library}".encode())).to_bytes(_KEY_BYTES)
