"""Read a file in the spool, going on from where it was left if another program has appended to it."""

import io
import os
import time
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from agenteye._base.platforms import system
from agenteye._model.lines import BadLine, parse_event

READ_BYTES = 512 * 1024
NO_MEMORY = "there is not enough memory"
WRITING_SECONDS = 60  # How long half a line may be waited for.


class FileRead(NamedTuple):
    """A row of `files`."""

    name: str
    stamp: str
    # For a file that may grow, up to its last line break:
    size: int | None = None
    lines: int | None = None
    checksum: int | None = None


class SpoolFile:
    def __init__(self, folder: Path, name: str, earlier: FileRead | None) -> None:
        self._path = os.path.join(folder, name)
        self._name = name
        self._earlier = earlier
        self.read: FileRead | None = None  # Once all of it has been.
        self.problem = ""

    def chunks(self) -> Iterator[tuple[int, list[bytes]]]:
        """Some lines at a time, after the number of the first. An error in reading sets `problem`."""
        try:
            with open_to_read(self._path) as file:
                stamp, is_tracked = stamp_of(file.fileno()), may_grow(self._name)
                size, count, checksum = self._skip_known(file)
                for lines in _read_lines(file):
                    yield count + 1, lines
                    whole = lines if lines[-1].endswith(b"\n") else lines[:-1]
                    count += len(whole)
                    if is_tracked:
                        size += sum(map(len, whole))
                        checksum = zlib.crc32(b"".join(whole), checksum)
            self.read = FileRead(self._name, stamp, *((size, count, checksum) if is_tracked else ()))
        except FileNotFoundError:
            pass  # A collector has taken it.
        except OSError as error:
            self.problem = error.strerror or str(error)
        except MemoryError:
            self.problem = NO_MEMORY

    def _skip_known(self, file: BinaryIO) -> tuple[int, int, int]:
        """Move past what was read before, if it is still the same. Return its size, lines and checksum."""
        earlier = self._earlier
        if not (earlier and earlier.size and earlier.lines):
            return 0, 0, 0
        checksum = 0
        while data := file.read(min(READ_BYTES, earlier.size - file.tell())):
            checksum = zlib.crc32(data, checksum)
        if (file.tell(), checksum) == (earlier.size, earlier.checksum):
            return earlier.size, earlier.lines, checksum
        file.seek(0)
        return 0, 0, 0


def open_to_read(path: str | Path) -> BinaryIO:
    """Meanwhile its writer can still publish the file, and a collector remove it."""
    return open(path, "rb", opener=system.open_file)


def _read_lines(file: BinaryIO) -> Iterator[list[bytes]]:
    """Only the very last may lack its line break. The file's own `readlines` is slow for long lines."""
    begun: list[bytes] = []  # The pieces of a line whose end has yet to be read.
    while data := file.read(READ_BYTES):
        lines = io.BytesIO(data).readlines()
        rest = [] if data.endswith(b"\n") else [lines.pop()]
        if lines:
            lines[0], begun = b"".join([*begun, lines[0]]), []
            yield lines
        begun += rest
    if begun:
        yield [b"".join(begun)]


def may_grow(name: str) -> bool:
    """A recorder's file never changes, but one that another program put here may."""
    return not name.startswith("event-")


def is_being_written(path: Path) -> bool:
    """Whether a file has lately been left in the middle of a line, and so must not be removed yet."""
    if not may_grow(path.name):
        return False
    try:
        with open_to_read(path) as file:
            if time.time() - os.fstat(file.fileno()).st_mtime > WRITING_SECONDS:
                return False
            (last,) = deque(file, maxlen=1) or [b"\n"]
        if not last.endswith(b"\n"):
            parse_event(last.decode("utf-8-sig", errors="replace"))
    except BadLine:
        return True
    except OSError:
        pass
    return False


def stamp_of(file: Path | int) -> str:
    try:
        stat = os.stat(file)
    except OSError:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns}"
