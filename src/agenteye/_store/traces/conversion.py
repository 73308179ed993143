"""Turn a trace's spans into the lines of its events, in steps between which other work can be done."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from agenteye._base.log import warn
from agenteye._record.unread_spans import UnreadSpan, note_unread
from agenteye._spans.finished import events_from_spans
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.twins import Evidence
from agenteye._store.traces.draft import Draft
from agenteye._store.traces.held_spans import without_erased
from agenteye._store.traces.states import State, Trace, state_of


class Conversion:
    """It changes nothing in the store, and so may outlast a transaction."""

    def __init__(self, trace: Trace, spans: Iterable[ForeignSpan], base_dir: Path) -> None:
        self.trace = trace  # As it was at the start.
        self.draft = Draft(base_dir)
        self.calls: list[Evidence] = []
        self.state = State.RUNNING
        self.began_at = 0
        self.cpu_ns = 0
        self._steps = self._convert(spans, base_dir)

    def run(self, pause: Callable[[], None], seconds: float = math.inf) -> bool:
        """Go on for about so long, and return whether the draft is complete."""
        deadline, started = time.monotonic() + seconds, time.thread_time_ns()
        try:
            for _ in self._steps:
                pause()
                if time.monotonic() >= deadline:
                    return False
            return True
        finally:
            self.cpu_ns += time.thread_time_ns() - started

    def _convert(self, given: Iterable[ForeignSpan], base_dir: Path) -> Iterator[None]:
        trace, spans = self.trace, []
        for span in given:
            spans.append(span)
            yield
        unread: list[ForeignSpan] = []
        events = events_from_spans(
            without_erased(spans),
            content=True,
            session_id=trace.earlier_session,
            unread=unread.append,
            calls=self.calls.append,
        )
        try:
            for event in events:
                self.draft.add(event)
                yield
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            # A bug in converting one trace must not keep every other trace out of the store.
            warn("trace", "The trace %s could not be read to its end: %r", trace.trace_id, error)
        self.state = state_of(trace, spans, self.draft)
        self.began_at = min((span.start_ns for span in spans), default=0) // 1000
        if unread:
            note_unread(str(base_dir), [UnreadSpan(span.span_id, span.library, span.name) for span in unread])
