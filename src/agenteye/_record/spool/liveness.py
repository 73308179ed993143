"""Tell whether the process that wrote a spool file still lives.

A writer keeps a locked marker file, named by the id that is also in its files' names, and removes it at a
clean exit. The kernel lifts the lock at any death. So a marker with no lock on it means a death, provided
that we would have seen the lock: the marker says which file was locked, and under which kernel.
"""

import os
import re
from contextlib import suppress
from functools import cache
from io import FileIO
from typing import Literal

from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.platforms import system
from agenteye._record.spool import locks
from agenteye._record.spool.folder import MARKERS, Folder, own_writer_id, remove

_WRITER_IN_NAME = r"event-[\w-]+_([0-9a-f]{12})(?:x\d+)?\.\w+"

WriterState = Literal["alive", "exited", "dead", "unknown"]
EventsDir = str | os.PathLike[str]

MOST_MARKERS = 1000  # The store removes those that it has read. This is for folders that no store reads.


def writer_of(file_name: str) -> str | None:
    """The id of the process whose events a file holds, or None for another program's file."""
    match = re.fullmatch(_WRITER_IN_NAME, file_name)
    return match[1] if match else None


def writer_state(events_dir: EventsDir, writer: str) -> WriterState:
    """What has become of a writer. Only "dead" is proof of a death.

    "exited" means that it has no marker. "unknown" is for a copied folder, a writer on another machine or
    from before a reboot, and a volume without locks.
    """
    try:
        descriptor = system.open_file(os.path.join(events_dir, MARKERS, writer), os.O_RDONLY)
    except FileNotFoundError:
        return "exited"
    except OSError:
        return "unknown"
    try:
        is_free = locks.try_lock(descriptor, shared=True)  # Shared, or two readers would see each other.
        if is_free is False:
            return "alive"
        if os.fstat(descriptor).st_nlink == 0:  # It has exited since we opened the marker.
            return "exited"
        return "dead" if is_free and os.read(descriptor, 256) == _identity(descriptor) else "unknown"
    except OSError:
        return "unknown"
    finally:
        locks.release(descriptor)


def dead_writers(events_dir: EventsDir) -> list[str]:
    """The writers that died. Ask before recovering and reading the spool, which then holds all they wrote."""
    return [writer for writer in _marked(events_dir) if writer_state(events_dir, writer) == "dead"]


def forget_writer(events_dir: EventsDir, writer: str) -> None:
    """Remove a dead writer's marker, once its death has been noted."""
    with suppress(OSError):
        os.unlink(os.path.join(events_dir, MARKERS, writer))


def limit_markers(events_dir: EventsDir) -> None:
    """If there are too many markers, forget the older half, except for the living."""
    writers = _marked(events_dir)
    if len(writers) <= MOST_MARKERS:
        return
    with suppress(OSError):  # Another process is at it too.
        writers.sort(key=lambda writer: os.path.getmtime(os.path.join(events_dir, MARKERS, writer)))
        for writer in writers[: -MOST_MARKERS // 2]:
            if writer_state(events_dir, writer) != "alive":
                forget_writer(events_dir, writer)


class Markers:
    """This process's markers: one in each folder that it writes to."""

    def __init__(self) -> None:
        self._locked: list[tuple[Folder, locks.Kept]] = []

    def place(self, folder: Folder) -> None:
        """See that the folder has our marker. If that fails, a death of ours will just go unnoticed."""
        if not os.path.exists(self._path(folder)):
            self._put(folder)

    def renew(self) -> None:
        """Replace the markers whose descriptors the host has closed, as they would tell of our death."""
        for folder, descriptor in self._locked.copy():
            if not descriptor.is_ours():
                self._locked.remove((folder, descriptor))
                locks.release(descriptor)
                self._put(folder)

    def _put(self, folder: Folder) -> None:
        path = self._path(folder)
        try:
            created, draft = folder.create(".part")
            descriptor = locks.keep(created)
            try:
                if locks.try_lock(descriptor):
                    os.write(descriptor, _identity(descriptor))
                    folder.make_folders()
                    os.rename(draft, path)  # Only now, so that nobody sees it unlocked.
                    self._locked.append((folder, descriptor))
            finally:
                if (folder, descriptor) not in self._locked:
                    locks.release(descriptor)
                    remove(draft)
        except OSError as error:
            raise_if_interruption(error)

    def withdraw(self, keep: set[str]) -> None:
        """Remove our markers, except from the `events/` folders to keep."""
        for folder, descriptor in self._locked.copy():
            if folder.events not in keep:
                with suppress(OSError):  # A marker that cannot be removed must stay locked.
                    remove(self._path(folder))
                    self._locked.remove((folder, descriptor))
                    locks.release(descriptor)

    def _path(self, folder: Folder) -> str:
        return os.path.join(folder.events, MARKERS, own_writer_id())


def _marked(events_dir: EventsDir) -> list[str]:
    try:
        return os.listdir(os.path.join(events_dir, MARKERS))
    except OSError:
        return []


def _identity(descriptor: int) -> bytes:
    return b"%d %s" % (os.fstat(descriptor).st_ino, _boot_id())


@cache
def _boot_id() -> bytes:
    """The same for all containers on one running kernel, which therefore see each other's locks."""
    try:
        with FileIO("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    except OSError:
        return b""
