"""Where lines wait to be published: in an unpublished file, or in memory.

No lock guards a buffer, so a signal handler, a finalizer or a fork can interrupt anything. A caller reserves
its bytes in `size`, checks `limit`, then writes. To seal a buffer is to lower the limit; it is then complete
once it holds all that was reserved.
"""

import os
from contextlib import suppress
from operator import is_not
from os import write
from time import monotonic

from orjson import JSONDecodeError, loads

from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn
from agenteye._base.platforms import system
from agenteye._model.content import withhold_content
from agenteye._model.vocabulary import MAX_LINE_BYTES
from agenteye._record.line import encode_line
from agenteye._record.spool import locks
from agenteye._record.spool.folder import Folder, new_stem, own_writer_id, whole_lines
from agenteye._record.spool.recovery import recover
from agenteye._record.spool.space import NearlyFull, measure_space
from agenteye._record.stats import counts

SEALED = -1
_TRUSTED_SECONDS = 0.00005  # Too short for a host to close our descriptor and open files up to its number.
_looks_foreign = system.looks_foreign


class Buffer:
    """The lines of one future file."""

    def __init__(self, folder: Folder, limit: float) -> None:
        self.folder = folder
        self.limit = limit
        self.size = 0
        self.events = 0
        self.failure: OSError | None = None  # Why the disk refused this buffer, or the one before it.
        self._stem = ""

    def append(self, line: bytes) -> bool:
        """Take a line, or return False."""
        raise NotImplementedError

    def is_complete(self) -> bool:
        raise NotImplementedError

    def is_fit_for_use(self) -> bool:
        raise NotImplementedError

    def publish(self) -> None:
        """Publish a complete buffer. After an OSError it still holds its lines, and may be tried again."""
        raise NotImplementedError

    def _name(self) -> str:
        self._stem = self._stem or new_stem(own_writer_id())
        return self._stem


class NoBuffer(Buffer):
    """Stands in until the next event needs a real one."""

    def __init__(self) -> None:
        super().__init__(Folder("", 0), SEALED)

    def append(self, line: bytes) -> bool:
        return False


class MemoryBuffer(Buffer):
    def __init__(self, folder: Folder, limit: float, failure: OSError | None) -> None:
        super().__init__(folder, limit)
        self.failure = failure
        self._lines: list[bytes] = []
        self._counted_as_held = 0

    def append(self, line: bytes) -> bool:
        size = len(line)
        self.size += size
        if self.size > self.limit:
            self.size -= size
            return False
        self.events += 1
        # orjson's result keeps the kilobytes that it was allocated with; a copy has just its size.
        self._lines.append(line if size > 65536 else line[:-1] + b"\n")
        return True

    def is_complete(self) -> bool:
        return sum(map(len, self._lines)) >= self.size

    def is_fit_for_use(self) -> bool:
        return self.failure is None  # If it only replaces a file that failed, try a file again.

    def publish(self) -> None:
        space = measure_space(self.folder.events)
        if space.for_events > 0 and space.for_content < self.size:
            shorter = [_without_content(line) for line in self._lines]
            _note_withheld(self.folder, sum(map(is_not, shorter, self._lines)))
            self._lines = shorter
            self.size = sum(map(len, self._lines))
        if self.size and space.for_events < self.size:
            counts.spare_disk("held_in_memory", self.events - self._counted_as_held)
            self._counted_as_held = self.events
            raise NearlyFull
        self.folder.publish(self._name(), self._lines)


class FileBuffer(Buffer):
    """One unsynced append for each line, which outlives the process however that ends."""

    def __init__(self, folder: Folder, limit: float) -> None:
        super().__init__(folder, limit)
        self._fragments: list[bytes] = []
        self._trusted_until = 0.0
        descriptor, temporary = folder.create(".new")
        self._descriptor = locks.keep(descriptor)
        self._path = temporary
        locks.try_lock(self._descriptor)  # Before it has a name that others recover.
        path = temporary.removesuffix(".new") + ".buffer"
        try:
            os.rename(temporary, path)
            self._path = path
        except PermissionError:  # On Windows, a virus scanner has it open.
            pass
        except OSError:
            locks.release(self._descriptor)
            raise

    def append(self, line: bytes) -> bool:
        # Before the reservation: a signal handler that flushed between that and the write would wait for us.
        if monotonic() >= self._trusted_until:
            self._seal_if_lost()
        size = len(line)
        self.size += size
        if self.size > self.limit:
            self.size -= size
            return False
        self.events += 1
        try:
            written = write(self._descriptor, line)
            if written == size:
                return True
            self._fragments.append(line[:written])
            self.failure = OSError("the disk took only part of a line")
        except OSError as error:
            raise_if_interruption(error)
            written, self.failure = 0, error if self._descriptor.is_ours() else None
        self.limit = SEALED
        self.events -= 1
        self.size -= size - written
        return False

    def _seal_if_lost(self) -> None:
        try:
            is_lost = _looks_foreign(self._descriptor) and not self._descriptor.is_ours()
        except OSError as error:
            raise_if_interruption(error)
            is_lost = True
        if is_lost:
            self.limit = SEALED
        self._trusted_until = monotonic() + _TRUSTED_SECONDS

    def is_complete(self) -> bool:
        return not self._descriptor.is_ours() or os.fstat(self._descriptor).st_size >= self.size

    def is_fit_for_use(self) -> bool:
        if self.limit == SEALED or not self._descriptor.is_ours() or not os.path.exists(self._path):
            return False
        return measure_space(self.folder.events).for_content >= min(self.limit, MAX_LINE_BYTES)

    def publish(self) -> None:
        if not self._descriptor.is_ours():  # The host has closed it, which lifted the lock.
            self.abandon()
            recover(*self.folder)
            return
        renamed = bool(self.events) and self._rename()
        if self.events and not renamed:
            self.folder.publish(self._name(), map(self._without_fragments, whole_lines(self._descriptor)))
        locks.release(self._descriptor)
        if not renamed:
            with suppress(OSError):
                os.unlink(self._path)

    def abandon(self) -> None:
        """Let go of the file, as a death would."""
        locks.release(self._descriptor)

    def discard(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
        locks.release(self._descriptor)

    def _rename(self) -> bool:
        """Publish the file itself, unless it is damaged, too large, or was taken from us."""
        if self._fragments or self.size > MAX_LINE_BYTES:
            return False
        try:
            os.fsync(self._descriptor)
            os.rename(self._path, self.folder.published_path(self._name()))
        except OSError:
            return False
        return True

    def _without_fragments(self, line: bytes) -> bytes:
        # A write that was already under way can land right behind one that the disk cut short.
        for fragment in self._fragments:
            if line.startswith(fragment + b'{"timestamp"'):
                return self._without_fragments(line[len(fragment) :])
        return line


class WithholdingFileBuffer(FileBuffer):
    """For a disk that is low on space. Other buffers, and the bridge, pay nothing for this."""

    def append(self, line: bytes) -> bool:
        shorter = _without_content(line)
        if not super().append(shorter):
            return False
        _note_withheld(self.folder, shorter is not line)
        return True

    def is_fit_for_use(self) -> bool:
        return False  # The disk is measured again for the next event.


def _without_content(line: bytes) -> bytes:
    """The line of the same event without its content, or the line itself if it has none."""
    try:
        event = loads(line)
    except JSONDecodeError:  # The caller's orjson.Fragment held no JSON.
        return line
    kept = withhold_content(event, event.get("content_withheld", "low_disk"))
    return line if kept == event else encode_line(kept)


def _note_withheld(folder: Folder, events: int) -> None:
    if events:
        counts.spare_disk("content_withheld", events)
        warn(
            f"space {folder.events}", "the disk of %s is low on space, so content is withheld", folder.events
        )
