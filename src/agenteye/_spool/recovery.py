"""Publish the buffers of writers that have died."""

import os
import time
from pathlib import Path

from agenteye._log import trouble
from agenteye._spool import locks
from agenteye._spool.folder import Folder, new_stem, whole_lines

# Where no lock can tell, a file untouched for this long counts as left behind. If its writer lives after
# all, that writer publishes the lines again, and readers take identical lines for one event.
SILENT_SECONDS = 600


def recover(events_dir: Path, file_mode: int = 0o600) -> int:
    """Publish the whole lines of every abandoned buffer, and return how many buffers there were."""
    folder = Folder(events_dir, file_mode)
    try:
        names = sorted(os.listdir(folder.buffers))
    except OSError:
        return 0
    recovered = 0
    for name in names:
        try:
            recovered += _recover(folder, folder.buffers / name)
        except FileNotFoundError:
            pass  # Its writer, or another recovery, came first.
        except OSError as error:
            trouble(f"recover {events_dir}", "cannot recover %s: %s", folder.buffers / name, error)
    return recovered


def _recover(folder: Folder, path: Path) -> bool:
    silent = time.time() - path.stat().st_mtime > SILENT_SECONDS
    if path.suffix == ".part" and silent:  # A copy that was never finished.
        path.unlink()
    if path.suffix not in (".buffer", ".claimed") and not (path.suffix == ".new" and silent):
        return False
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        free = locks.try_lock(descriptor)
        if not (silent if free is None else free):
            return False
        if path.suffix == ".buffer":
            # This fixes the published name, so a recovery that is killed and redone doubles nothing.
            path = path.rename(folder.buffers / f"{new_stem()}.claimed")
        # A copy, since a writer whose lock does not reach us may still append to the original.
        mode = folder.file_mode | os.fstat(descriptor).st_mode & 0o666
        folder._replace(file_mode=mode).publish(path.stem, whole_lines(descriptor))
    finally:
        locks.release(descriptor)
    path.unlink(missing_ok=True)
    return True
