"""The one background thread."""

import signal
import sys
import time
from _queue import Empty, SimpleQueue  # Re-entrant, and never replaced by gevent or eventlet.
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from agenteye._base.log import warn
from agenteye._record import settings


def unpatched(module: str, name: str) -> Any:
    """The operating system's version of a function, since a green thread would stall the host in fsync."""
    if gevent := sys.modules.get("gevent.monkey"):
        return gevent.get_original(module, name)
    if eventlet := sys.modules.get("eventlet.patcher"):
        return getattr(eventlet.original(module), name)
    return getattr(import_module(module), name)


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """A thread that is started in here inherits the mask, and so never gets one of the host's signals.

    If it blocked them itself, one could come first, and uWSGI's handler would hang on exiting from it.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Flusher:
    """Calls `work` every flush interval and on request. `work` is told whether someone waits for it."""

    def __init__(self, work: Callable[[bool], bool]) -> None:
        self._work = work
        self._requests: SimpleQueue[list[bool] | None] = SimpleQueue()
        self.started = False

    def start(self) -> None:
        was_started, self.started = self.started, True
        if was_started:
            return
        is_running = False
        try:
            # With no thread to be had, or while Python exits, a flush works in place.
            with suppress(RuntimeError), _signals_blocked():
                unpatched("_thread", "start_new_thread")(self._run, ())
                is_running = True
        finally:
            self.started = is_running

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
