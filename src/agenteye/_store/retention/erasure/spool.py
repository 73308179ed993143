"""Take erased lines out of the spool's files."""

import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from agenteye._base.platforms import system
from agenteye._record.spool.folder import Folder, remove
from agenteye._record.spool.liveness import writer_of, writer_state
from agenteye._record.spool.recovery import recover
from agenteye._store.database import Store
from agenteye._store.ingest.spool_file import FileRead, is_being_written, open_to_read, stamp_of
from agenteye._store.retention.spool_search import published_files, unpublished_files

BUFFER_TIMEOUT = 2  # Seconds. A writer publishes twice a second, unless it is stuck or told otherwise.

LineTest = Callable[[bytes], bool]

# A name without the mark of an earlier erasure, and the end that tells a recorder's files apart.
_name_parts = re.compile(r"(.*?)(?:-e[0-9a-f]{8})?(_[0-9a-f]{12}(?:x\d+)?)?\.jsonl", re.DOTALL).fullmatch


class SpoolCleaner:
    def __init__(self, store: Store, is_erased: LineTest) -> None:
        self.cleaned = 0
        self._store = store
        self._is_erased = is_erased

    def run(self) -> Iterator[str]:
        """Yield a sentence for each file that still holds erased lines, or may."""
        # Buffers come first. One that is published meanwhile is then among the files below.
        deadline = time.monotonic() + BUFFER_TIMEOUT
        buffers = [path for path in unpublished_files(self._store) if self._must_wait_for(path)]
        while any(map(Path.exists, buffers)) and time.monotonic() < deadline:
            time.sleep(0.05)
        recover(self._store.events_dir)
        for path in filter(Path.exists, buffers):
            yield f"{path} is the buffer of a process that may still be recording"
        for path in published_files(self._store):
            try:
                if self._holds_erased(path) and not self._replace(path):
                    yield f"{path} is being written by another program"
            except FileNotFoundError:
                pass  # A collector has taken it.
            except OSError as error:
                yield f"{path} cannot be read or replaced: {error.strerror}"

    def _must_wait_for(self, path: Path) -> bool:
        try:
            if not self._holds_erased(path):
                return False
            is_abandoned = writer_state(self._store.events_dir, writer_of(path.name) or "") != "alive"
            if path.suffix == ".part" and is_abandoned:
                path.unlink()  # It is a copy that was never finished.
        except OSError:
            pass
        return True

    def _holds_erased(self, path: Path) -> bool:
        with open_to_read(path) as file:
            return any(map(self._is_erased, file))

    def _replace(self, path: Path) -> bool:
        """Publish the other lines under a new name, since readers take a name for one content.

        After a kill both files may be there. The same name is then made again, and nothing counts twice.
        """
        if is_being_written(path):
            return False
        stamp, status = stamp_of(path), path.stat()
        descriptor, draft = Folder(str(path.parent), status.st_mode & 0o666).create(".part")
        try:
            with open(descriptor, "ab") as copy, open_to_read(path) as original:
                checksum = lines = 0
                for line in original:
                    if not self._is_erased(line):
                        copy.write(line)
                        checksum, lines = zlib.crc32(line, checksum), lines + 1
                size = copy.tell()
                system.copy_owner(status, descriptor)
                copy.flush()
                os.fsync(descriptor)
            if stamp_of(path) not in (stamp, ""):
                return False
            if size:
                os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
                new = _new_path(path, checksum)
                read = FileRead(new.name, stamp_of(Path(draft)), size, lines, checksum)
                self._pass_on_indexed(path.name, stamp, read)
                os.replace(draft, new)
                system.sync_folder(path.parent)
        finally:
            remove(draft)
        path.unlink(missing_ok=True)
        self.cleaned += 1
        return True

    def _pass_on_indexed(self, name: str, stamp: str, copy: FileRead) -> None:
        """A copy of a file that was indexed is not read again, which would bring back what was pruned."""
        with self._store.transaction() as db:
            if db.execute("SELECT 1 FROM files WHERE name = ? AND stamp = ?", (name, stamp)).fetchone():
                db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", copy)


def _new_path(path: Path, checksum: int) -> Path:
    """It sorts where the old one did, and names the same writer."""
    parts = _name_parts(path.name)
    assert parts
    return path.with_name(f"{parts[1]}-e{checksum:08x}{parts[2] or ''}.jsonl")
