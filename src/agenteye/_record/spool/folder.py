"""The `events/` folder: its names, its permissions, and how a file gets into it whole."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedReader, BufferedWriter, FileIO  # A late finalizer has no builtin open().
from os.path import dirname, join
from time import time_ns
from typing import NamedTuple

from agenteye._base import fork
from agenteye._base.clock import format_timestamp
from agenteye._base.platforms import system
from agenteye._model.vocabulary import MAX_LINE_BYTES

BUFFERS = ".buffers"  # Other collectors take any *.jsonl directly in events/, so unfinished files stay below.
MARKERS = ".writers"

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND

_writer_id: str
_named_at = 0


def own_writer_id() -> str:
    """What stands for this process in the names of its files."""
    return _writer_id


def _draw_writer_id() -> None:
    global _writer_id
    _writer_id = os.urandom(6).hex()


_draw_writer_id()
fork.in_child(_draw_writer_id)


def new_stem(writer: str | None) -> str:
    """A name for a writer's file that no other process makes. It sorts after this one's earlier names."""
    global _named_at
    micros = time_ns() // 1000
    _named_at = micros = micros if micros > _named_at else _named_at + 1
    time = format_timestamp(micros).replace(":", "-").replace(".", "-")
    stem = f"event-{time[:23]}Z-{time[23:26]}{os.urandom(4).hex()}"
    return stem if writer is None else f"{stem}_{writer}"


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def whole_lines(descriptor: int) -> Iterator[bytes]:
    """Read a buffer file, without a last line that a death or a full disk left unfinished."""
    with BufferedReader(FileIO(descriptor, closefd=False)) as file:
        file.seek(0)
        yield from (line for line in file if line.endswith(b"\n"))


class Folder(NamedTuple):
    events: str
    file_mode: int

    @property
    def buffers(self) -> str:
        return join(self.events, BUFFERS)

    def published_path(self, stem: str) -> str:
        return join(self.events, f"{stem}.jsonl")

    def create(self, suffix: str) -> tuple[int, str]:
        path = join(self.buffers, new_stem(_writer_id) + suffix)
        try:
            descriptor = system.open_file(path, _CREATE, self.file_mode)
        except FileNotFoundError:
            self.make_folders()
            descriptor = system.open_file(path, _CREATE, self.file_mode)
        if self.file_mode != 0o600:  # The umask may have taken from it.
            with suppress(OSError):
                os.chmod(path, self.file_mode)
        return descriptor, path

    def disk_time(self) -> float:
        """The time by the clock that stamps the files, which may be a server's and far from ours."""
        os.utime(self.buffers)
        return os.path.getmtime(self.buffers)

    def publish(self, stem: str, lines: Iterable[bytes]) -> None:
        """Write whole lines as synced files. Doing it again with the same stem makes the same files."""
        for part, batch in enumerate(_batches(lines)):
            descriptor, temporary = self.create(".part")
            try:
                with BufferedWriter(FileIO(descriptor, "ab"), 256 * 1024) as file:
                    file.writelines(batch)
                    file.flush()
                    os.fsync(descriptor)
                os.replace(temporary, self.published_path(f"{stem}x{part:04}" if part else stem))
            except OSError:
                remove(temporary)
                raise

    def make_folders(self) -> None:
        mode = self.file_mode | (self.file_mode & 0o444) >> 2  # Whoever may read the files may enter.
        base_dir = dirname(self.events)
        os.makedirs(dirname(base_dir), exist_ok=True)
        for folder in base_dir, self.events, self.buffers, join(self.events, MARKERS):
            with suppress(FileExistsError):
                os.mkdir(folder, mode)
                with suppress(OSError):  # Some volumes have no permissions.
                    os.chmod(folder, mode | os.stat(folder).st_mode & stat.S_ISGID)


def _batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for line in lines:
        if batch and size + len(line) > MAX_LINE_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line)
    if batch:
        yield batch
