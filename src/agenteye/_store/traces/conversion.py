"""Turn a trace's spans into the lines of its events, in steps between which other work can be done."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from agenteye._base.log import warn
from agenteye._record.unread_spans import UnreadSpan, note_unread
from agenteye._spans.finished import events_from_spans
from agenteye._spans.foreign import ForeignSpan
from agenteye._store.traces.held_calls import HeldCall
from agenteye._store.traces.trace_events import Draft


class Conversion:
    """It changes nothing in the store, and so may outlast a transaction."""

    def __init__(
        self, trace: int, spans: Iterable[ForeignSpan], earlier_session: str | None, base_dir: Path
    ) -> None:
        self.draft = Draft(base_dir)
        self.calls: list[HeldCall] = []
        self.cpu_ns = 0
        self._steps = self._convert(trace, spans, earlier_session, base_dir)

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

    def _convert(
        self, trace: int, given: Iterable[ForeignSpan], session_id: str | None, base_dir: Path
    ) -> Iterator[None]:
        spans: list[ForeignSpan] = []
        for span in given:
            spans.append(span)
            yield
        by_id = {span.span_id: span for span in spans}
        unread: list[ForeignSpan] = []
        try:
            for event in events_from_spans(spans, content=True, session_id=session_id, unread=unread.append):
                if event["type"] == "model_response" and event.get("span_id") in by_id:
                    self.calls.append(HeldCall.of(trace, by_id[event["span_id"]], event))
                self.draft.add(event)
                yield
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            # A bug in converting one trace must not keep every other trace out of the store.
            warn("trace", "The trace %s could not be read to its end: %r", spans[0].trace_id, error)
        if unread:
            note_unread(str(base_dir), [UnreadSpan(span.span_id, span.library, span.name) for span in unread])
