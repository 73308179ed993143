"""Publish the buffers of writers that have died."""

import os

from agenteye._base.log import warn
from agenteye._base.platforms import system
from agenteye._record.spool import locks
from agenteye._record.spool.folder import Folder, new_stem, remove, whole_lines
from agenteye._record.spool.liveness import limit_markers, writer_of, writer_state

# Where no lock can tell, a file untouched for this long counts as left behind. If its writer lives after
# all, that writer publishes the lines again, and readers take identical lines for one event.
SILENT_SECONDS = 600


def recover(events_dir: str | os.PathLike[str], file_mode: int = 0o600) -> int:
    """Publish the whole lines of every abandoned buffer, and return how many buffers there were."""
    folder = Folder(os.fspath(events_dir), file_mode)
    try:
        names = sorted(os.listdir(folder.buffers))
    except OSError:
        return 0
    limit_markers(events_dir)
    recovered = 0
    for name in names:
        try:
            recovered += _recover(folder, name)
        except FileNotFoundError:
            pass  # Its writer, or another recovery, came first.
        except OSError as error:
            warn(f"recover {events_dir}", "cannot recover %s in %s: %s", name, folder.buffers, error)
    return recovered


def _recover(folder: Folder, name: str) -> bool:
    path = os.path.join(folder.buffers, name)
    stem, suffix = os.path.splitext(name)
    if suffix == ".part" and _is_silent(folder, path):  # A copy that was never finished.
        remove(path)
    if suffix not in (".buffer", ".claimed") and not (suffix == ".new" and _is_silent(folder, path)):
        return False
    descriptor = system.open_file(path, os.O_RDONLY)
    try:
        is_free = locks.try_lock(descriptor)
        if not (_is_silent(folder, path) if is_free is None else is_free):
            return False
        if suffix == ".buffer":
            # This decides the published name, so a recovery that is killed and redone publishes no duplicate.
            stem = new_stem(writer_of(name))
            claimed = os.path.join(folder.buffers, f"{stem}.claimed")
            os.rename(path, claimed)
            path = claimed
        # A copy, since a writer whose lock does not reach us may still append to the original.
        mode = folder.file_mode | os.fstat(descriptor).st_mode & 0o666
        folder._replace(file_mode=mode).publish(stem, whole_lines(descriptor))
    finally:
        locks.release(descriptor)
    remove(path)
    return True


def _is_silent(folder: Folder, path: str) -> bool:
    writer = writer_of(os.path.basename(path))
    if writer is not None and writer_state(folder.events, writer) == "alive":
        return False
    return folder.disk_time() - os.path.getmtime(path) > SILENT_SECONDS
