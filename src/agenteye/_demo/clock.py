"""An event loop that begins in the past, so that hours of runs take a moment to record."""

import asyncio
import selectors
import time
from contextvars import ContextVar

from agenteye._base.clock import format_timestamp
from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import CLOSES, OPENS
from agenteye._record import recorder
from agenteye._record.line import encode_line
from agenteye._record.spool.writer import writer

# The demo plays several deployments in one process, which real programs have no need to do.
ENVIRONMENT: ContextVar[str] = ContextVar("environment")


class _SkippingSelector(selectors.DefaultSelector):
    """Returns at once from waits that lie in the past."""

    behind = 0.0  # Seconds.

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout:
            skipped = min(timeout, self.behind)
            self.behind -= skipped
            timeout -= skipped
        return super().select(timeout)


class CatchingUpLoop(asyncio.SelectorEventLoop):
    """Skips its sleeps until it reaches the present, and gives recorded events its own time."""

    def __init__(self, seconds_behind: float) -> None:
        self._skipper = _SkippingSelector()
        self._skipper.behind = seconds_behind
        self._opened_at: dict[str, int] = {}
        super().__init__(self._skipper)
        recorder.divert = self._backdate

    def time(self) -> float:
        return time.monotonic() - self._skipper.behind

    def _backdate(self, line: bytes) -> None:
        at, event = parse_event(line)
        at -= round(self._skipper.behind * 10**6)
        event.update(timestamp=format_timestamp(at), environment=ENVIRONMENT.get())
        if event["type"] in OPENS:
            self._opened_at[event["span_id"]] = at
        elif event["type"] in CLOSES:
            start = self._opened_at.pop(event["span_id"])
            if "duration_ms" in event:
                event["duration_ms"] = (at - start) // 1000
        writer.write(encode_line(event))
