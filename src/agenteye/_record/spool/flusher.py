"""The one background thread."""

import sys
import time
from _queue import Empty, SimpleQueue  # Re-entrant, and never replaced by gevent or eventlet.
from collections.abc import Callable

from agenteye._base.log import warn
from agenteye._base.threads import start_thread
from agenteye._record import settings


class Flusher:
    """Calls `work` every flush interval and on request. `work` is told whether someone waits for it."""

    def __init__(self, work: Callable[[bool], bool]) -> None:
        self._work = work
        self._requests: SimpleQueue[list[bool] | None] = SimpleQueue()
        self.started = False
        self._has_thread = False

    def start(self) -> None:
        """Never `started` before there is a thread, or a flush in a signal handler would wait for none."""
        if not self.started and start_thread(self._run, "agenteye", native=True):
            self.started = True  # If no thread is to be had, a flush works in place.

    def nudge(self) -> None:
        if self.started:
            self._requests.put(None)

    def flush(self, timeout: float) -> bool:
        if sys.is_finalizing() or not self.started:
            return self._try_work(True)
        reply: list[bool] = []
        self._requests.put(reply)
        deadline = time.monotonic() + timeout
        pause = 0.0002
        # Polling is safe in a signal handler, and lets other greenlets run.
        while not reply and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 1.5, 0.01)
        return reply == [True]

    def _run(self) -> None:
        had_thread, self._has_thread = self._has_thread, True
        if had_thread:  # Another thread, or a signal handler, came in while the first one was started.
            return
        while True:
            # Waking on a timer costs next to nothing, and spares the caller a wake-up after each pause.
            try:
                requests = [self._requests.get(timeout=min(settings.current().flush_interval, 86400))]
            except Empty:
                requests = []
            while not self._requests.empty():
                requests.append(self._requests.get())
            replies = [reply for reply in requests if reply is not None]
            succeeded = self._try_work(bool(replies))
            for reply in replies:
                reply.append(succeeded)

    def _try_work(self, awaited: bool) -> bool:
        try:
            return self._work(awaited)
        except Exception as error:
            warn("flush", "a flush failed: %r", error)
            return False
