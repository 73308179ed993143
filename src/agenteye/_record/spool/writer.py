"""This process's side of the spool: which buffer is in use, and which wait to be published."""

import atexit
import math
import os
import sys
from time import monotonic

from agenteye._base import fork
from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn
from agenteye._base.threads import unpatched
from agenteye._model.vocabulary import MAX_LINE_BYTES
from agenteye._record import settings
from agenteye._record.spool.buffers import (
    SEALED,
    Buffer,
    FileBuffer,
    MemoryBuffer,
    NoBuffer,
    WithholdingFileBuffer,
)
from agenteye._record.spool.flusher import Flusher
from agenteye._record.spool.folder import Folder
from agenteye._record.spool.liveness import Markers
from agenteye._record.spool.recovery import recover
from agenteye._record.spool.space import NearlyFull, measure_space
from agenteye._record.stats import counts

MOST_IN_MEMORY = 64 * 1024 * 1024
MOST_OPEN_FILES = 64  # Past this a buffer outgrows a file, and is split when it is published.
MOST_LEFT_FOR_RECOVERY = 200  # Enough for a start-up. Past this, even uWSGI's master gets its thread.
EXIT_SECONDS = 5.0
RECOVERY_SECONDS = 10.0  # A long-lived parent picks up after its killed workers this often.
SPARING_SECONDS = 60.0  # Between published files, on a disk that is low on inodes.

_LEAST_ROOM = 4096  # A file takes a block.


class Writer:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.buffer: Buffer = NoBuffer()
        self._unpublished: list[Buffer] = []  # Oldest first, ending with the one in use.
        self._flusher = Flusher(self._publish)
        self._markers = Markers()
        self._target: tuple[Folder, str, bool, float] | None = None
        self._recover_at = 0.0
        self._published_at = monotonic()
        self._lines_to_leave = MOST_LEFT_FOR_RECOVERY
        self._exiting = _is_exiting()
        self._exit_seconds = EXIT_SECONDS

    def write(self, line: bytes) -> None:
        """Take a line that the buffer in use has refused."""
        if self._must_stay_single_threaded() and self._leave_for_recovery(line):
            return
        self._start()
        failure = previous = None
        while not (buffer := self.buffer).append(line):
            fresh = self._new_buffer(failure or buffer.failure, len(line))
            if isinstance(fresh, MemoryBuffer) and fresh.limit < len(line):
                counts.drop("memory_full")
                warn("memory", "64 MiB of events wait for %s; more are dropped", fresh.folder.events)
                return
            self._replace(buffer, fresh)
            if buffer.size:
                self._flusher.nudge()
            elif isinstance(buffer, WithholdingFileBuffer) and buffer is previous:
                failure = NearlyFull()  # Even without its content, the line was too long for a new buffer.
            previous = fresh
        if self._exiting:
            self.close()

    def flush(self, timeout: float) -> bool:
        fork.notice_fork()
        if not self._flusher.started and not self._unpublished and not _is_on():
            return True
        self._start()
        return self._flusher.flush(timeout)

    def close(self) -> None:
        """Publish at exit. All such waits together take a bounded time."""
        fork.notice_fork()
        self._exiting = True
        if self._exit_seconds <= 0:
            return
        started = monotonic()
        if not self.flush(self._exit_seconds):
            lost = sum(buffer.events for buffer in self._unpublished if isinstance(buffer, MemoryBuffer))
            if lost:
                warn("exit", "exiting with %d events that could not be written", lost)
        self._exit_seconds -= monotonic() - started

    def buffer_for_recovery(self, size: int) -> FileBuffer:
        """A file that we never publish. Unless it is discarded, recovery does so after our death."""
        return self._new_file_buffer(_folder(), size)

    def settings_changed(self) -> None:
        fork.notice_fork()
        target = _folder(), settings.current().buffer, _is_on(), settings.current().flush_interval
        if target != self._target:
            self._target = target
            self._recover_at = 0.0
            self._replace(self.buffer, NoBuffer())
            self._flusher.nudge()

    def _start(self) -> None:
        if self._flusher.started or sys.is_finalizing() or self._must_stay_single_threaded():
            return
        self._flusher.start()
        if multiprocessing := sys.modules.get("multiprocessing.util"):
            self._close_last()
            # A worker that records while it imports the main module has its finalizers cleared after that.
            multiprocessing.register_after_fork(self._flusher, lambda _: self._close_last())

    def _must_stay_single_threaded(self) -> bool:
        return self._lines_to_leave > 0 and fork.is_uwsgi_master()

    def _leave_for_recovery(self, line: bytes) -> bool:
        """Write a line to a file that the next worker or reader will publish, or return False."""
        self._lines_to_leave -= 1
        try:
            buffer = self._new_file_buffer(_folder(), len(line))
            is_written = buffer.append(line)
            buffer.abandon()
        except OSError as error:
            raise_if_interruption(error)
            is_written = False
        if not is_written:
            self._lines_to_leave = 0
        return is_written

    def _close_last(self) -> None:
        # A worker skips atexit, and a parent ends its workers only after ours. This runs last in both.
        if self._flusher.started:
            sys.modules["multiprocessing.util"].Finalize(None, self.close, exitpriority=-100)

    def _mark_alive(self, folder: Folder) -> None:
        if not self._exiting and not fork.is_uwsgi_master():  # uWSGI's master runs no exit handlers.
            self._markers.place(folder)

    def _new_buffer(self, failure: OSError | None, needed: int = 1) -> Buffer:
        folder = _folder()
        if settings.current().buffer == "file" and failure is None:
            try:
                return self._new_file_buffer(folder, needed)
            except OSError as error:
                raise_if_interruption(error)
                failure = error
        if failure is not None:
            _report(folder, failure)
        held = sum(buffer.size for buffer in self._unpublished.copy() if isinstance(buffer, MemoryBuffer))
        return MemoryBuffer(folder, min(MAX_LINE_BYTES, MOST_IN_MEMORY - held), failure)

    def _new_file_buffer(self, folder: Folder, needed: int) -> FileBuffer:
        """A buffer that is full by the time the disk reaches its next limit, so that we measure again."""
        space = measure_space(folder.events)
        if space.for_events < _LEAST_ROOM:
            raise NearlyFull
        self._mark_alive(folder)
        limit = math.inf if len(self._unpublished) >= MOST_OPEN_FILES else MAX_LINE_BYTES
        if space.for_content >= needed:
            return FileBuffer(folder, min(limit, space.for_content))
        return WithholdingFileBuffer(folder, min(limit, space.for_events))

    def _replace(self, old: Buffer, fresh: Buffer) -> None:
        if self.buffer is old:
            self.buffer = fresh
            old.limit = SEALED
        else:  # Another thread came first. The flusher clears the spare away.
            fresh.limit = SEALED
        if fresh.__class__ is not NoBuffer:
            self._unpublished.append(fresh)

    def _publish(self, awaited: bool) -> bool:
        """Publish every buffer that holds lines, in order. Only the flusher calls this."""
        in_use = {_folder().events, *(buffer.folder.events for buffer in self._unpublished.copy())}
        self._markers.renew()
        self._markers.withdraw(keep=set() if self._exiting else in_use)
        busy = any(buffer.size for buffer in self._unpublished.copy())
        if busy and not awaited and self._must_spare_inodes():
            return True
        if _is_on() and (awaited or (busy and monotonic() >= self._recover_at)):
            self._recover_at = monotonic() + RECOVERY_SECONDS
            recover(*_folder())
        stuck: set[Folder] = set()
        for buffer in self._unpublished.copy():
            if buffer.folder not in stuck and self._retire(buffer) and not self._try_publish(buffer):
                stuck.add(buffer.folder)
        return not stuck

    def _must_spare_inodes(self) -> bool:
        """Whether to let the buffer in use go on for another interval."""
        has_full_buffers = any(buffer is not self.buffer for buffer in self._unpublished.copy())
        if has_full_buffers or monotonic() - self._published_at >= SPARING_SECONDS:
            return False
        events_dir = _folder().events
        if not measure_space(events_dir).is_low_on_inodes:
            return False
        counts.spare_disk("publishing_put_off")
        warn(f"inodes {events_dir}", "the disk of %s is low on inodes; publishing once a minute", events_dir)
        return True

    def _retire(self, buffer: Buffer) -> bool:
        """Take a buffer out of use, unless it is empty and can serve on."""
        if buffer is not self.buffer:
            return True
        if buffer.size and not self._exiting:
            self._replace(buffer, self._new_buffer(None))  # Agents record sparsely: have the next file ready.
        elif self._exiting or not buffer.is_fit_for_use():
            self._replace(buffer, NoBuffer())
        return buffer is not self.buffer

    def _try_publish(self, buffer: Buffer) -> bool:
        buffer.limit = SEALED
        try:
            deadline = monotonic() + 1
            while not buffer.is_complete():
                if monotonic() > deadline:
                    return False
                unpatched("time", "sleep")(0.0002)
            if isinstance(buffer, MemoryBuffer):
                self._mark_alive(buffer.folder)
            buffer.publish()
        except OSError as error:
            _report(buffer.folder, error)
            if isinstance(buffer, MemoryBuffer) and buffer.folder != _folder():
                buffer.folder = _folder()  # The user has since named another folder.
                return self._try_publish(buffer)
            return False
        self._unpublished.remove(buffer)
        counts.published += buffer.events
        if buffer.events:
            self._published_at = monotonic()
        return True


def _folder() -> Folder:
    config = settings.current()
    return Folder(os.path.join(config.base_dir, "events"), config.file_mode)


def _is_on() -> bool:
    config = settings.current()
    return config.enabled and config.spool


def _is_exiting() -> bool:
    """Whether exit handlers are already running, in which case ours never will."""
    threading = sys.modules.get("threading")
    if threading is None or threading.current_thread() is not threading.main_thread():
        return False
    return not threading.main_thread().is_alive()


def _report(folder: Folder, error: OSError) -> None:
    warn(f"write {folder.events}", "cannot write to %s (%s); events wait in memory", folder.events, error)


writer = Writer()
fork.in_child(writer.reset)
atexit.register(writer.close)
