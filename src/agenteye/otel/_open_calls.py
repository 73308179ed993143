"""Show other libraries' calls while they are open, and after the process dies in one."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agenteye._base.log import warn
from agenteye._base.threads import start_thread
from agenteye._model.vocabulary import Event
from agenteye._record import recorder, settings
from agenteye._record.spool.buffers import FileBuffer
from agenteye._record.spool.writer import writer
from agenteye._spans.tree import Node


class OpenerTimer:
    """Calls `show` often enough for each call's opener to be written within a flush interval of its start.

    `show` gets the time before which a call must have started. A quicker one is written whole, as it ends.
    """

    def __init__(self, show: Callable[[int], object]) -> None:
        self._show = show
        self._stopped = threading.Event()
        if not start_thread(self._run, "agenteye-otel"):
            warn("timer", "no thread could be started, so a framework's calls show only as they end")

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while True:
            seconds = min(settings.current().flush_interval / 4, 3600)
            if self._stopped.wait(seconds):
                return
            try:
                self._show(time.time_ns() - int(3 * seconds * 1e9))
            except Exception as error:
                warn("span", "the OpenTelemetry bridge failed on an open span: %r", error)


class CrashNote:
    """The openers of calls whose session is not known yet, in a buffer that only recovery will publish.

    Many libraries name the session as a span ends. To record these openers now would put the run in a
    session named after its trace, which is right only if the process dies first.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._buffer: FileBuffer | None = None
        self._traces: dict[str, tuple[list[Node], bytes]] = {}  # The steps that wait, and their lines.

    def update(self, waiting: dict[str, list[Node]], openers_of: Callable[[list[Node]], list[Event]]) -> None:
        if not self._lock.acquire(timeout=1):  # A signal handler may flush in the middle of this.
            return
        try:
            traces = {}
            for trace_id, nodes in waiting.items():
                known_nodes, lines = self._traces.get(trace_id, ([], b""))
                if nodes != known_nodes:
                    lines = b"".join(map(recorder.converted_line, openers_of(nodes)))
                traces[trace_id] = nodes, lines
            if traces != self._traces:
                self._traces = traces
                self._write(b"".join(lines for _, lines in traces.values()))
        finally:
            self._lock.release()

    def _write(self, lines: bytes) -> None:
        earlier, self._buffer = self._buffer, None
        if lines:
            with suppress(OSError):  # The spool's own buffers report what is wrong with the disk.
                self._buffer = writer.buffer_for_recovery(len(lines))
                self._buffer.append(lines)
        if earlier is not None:
            earlier.discard()
