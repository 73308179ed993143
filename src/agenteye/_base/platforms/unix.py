"""Linux and macOS."""

import os
import signal
from contextlib import suppress
from datetime import tzinfo
from typing import NoReturn

try:
    import fcntl
except ImportError:  # A sandbox may lack it. Recording goes on without locks.
    fcntl = None  # type: ignore[assignment]

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM  # What a person or a service manager ends a program with.
HANG_UP = signal.SIGHUP  # Its terminal has gone.
MOST_AWAITED = 2**20  # Pipes and processes, in one `multiprocessing.connection.wait`.

# A new file gets the lowest free number. The kernel's first table holds 64; to grow it takes milliseconds.
_HIGH_NUMBER = 60

# Gives a descriptor, and does not keep others from renaming or removing the file. Also an `opener`.
open_file = os.open

# False for a descriptor that was set apart. It takes little time, and holds on to the GIL.
looks_foreign = os.get_blocking


def file_behind(descriptor: int) -> object:
    """Tells one open file from another, and stays the same when the file is renamed."""
    status = os.fstat(descriptor)
    return status.st_ino, status.st_dev


def set_apart(descriptor: int) -> int:
    """Exchange a descriptor for one unlike those that a host opens: high, and not blocking."""
    os.set_blocking(descriptor, False)  # This means nothing to a file.
    if fcntl is not None:
        with suppress(OSError):
            high = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_NUMBER)
            os.close(descriptor)
            return high
    return descriptor


def lock(descriptor: int, *, shared: bool) -> None:
    """Lock a file until it is closed. Raise BlockingIOError if it is taken, or OSError if there are none."""
    if fcntl is None:
        raise OSError("there are no locks")
    fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def measure_disk(folder: str | os.PathLike[str]) -> tuple[int, int, int, int]:
    """Bytes in all and free, and inodes in all and free."""
    disk = os.statvfs(folder)
    return disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize, disk.f_files, disk.f_favail


def sync_folder(folder: os.PathLike[str]) -> None:
    """Put the names of a folder's files on disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def copy_owner(original: os.stat_result, descriptor: int) -> None:
    """What is made under `sudo` must stay readable to the user that the service runs as."""
    with suppress(OSError):
        os.fchown(descriptor, original.st_uid, original.st_gid)


def local_zone() -> tzinfo | None:
    """None, where `datetime.astimezone` knows this machine's zone at every date."""
    return None


def prepare_streams() -> None:
    """Have the standard streams take all text and colours, and leave line breaks as they are."""


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError)


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """Run a program in our place. It gets the signals, and gives the exit status."""
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(command[0], command, environment)
