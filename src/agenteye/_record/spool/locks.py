"""A lock on a file says that its writer is alive. The kernel lifts it at any death."""

import os
from collections.abc import Callable
from contextlib import suppress

from agenteye._base import fork

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

# A new file gets the lowest free number. The kernel's first table holds 64; to grow it takes milliseconds.
_HIGH_NUMBER = 60

_held: dict[int, int] = {}  # Each descriptor by its number, which a later one may come to share.


class Kept(int):
    """A descriptor that stays open between calls.

    The host may close it meanwhile, as a daemon does with all, and get the same number for a file of its own.
    """

    _file: os.stat_result

    def is_ours(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self), self._file)
        except OSError:
            return False


def keep(descriptor: int) -> Kept:
    """Take a descriptor over, and make it unlike those that a host opens: high, and not blocking."""
    if fcntl is not None:
        os.set_blocking(descriptor, False)  # This means nothing to a file.
        with suppress(OSError):
            high = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_NUMBER)
            os.close(descriptor)
            descriptor = high
    kept = Kept(descriptor)
    kept._file = os.fstat(descriptor)
    return kept


# A test for each write: unlike `is_ours`, it takes little time and holds on to the GIL.
looks_foreign: Callable[[int], bool] = os.get_blocking if fcntl is not None else lambda _: False


def try_lock(descriptor: int, *, shared: bool = False) -> bool | None:
    """Return whether the lock was free, or None where there are no locks. Either way, `release` after."""
    _held[descriptor] = descriptor
    if fcntl is None:
        return None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def release(descriptor: int) -> None:
    # Closing is the only way we unlock: LOCK_UN in a forked child would lift its parent's lock too.
    if _held.get(descriptor) is descriptor:
        _held.pop(descriptor, None)
    if type(descriptor) is not Kept or descriptor.is_ours():
        with suppress(OSError):
            os.close(descriptor)


def _release_inherited() -> None:
    for descriptor in list(_held.values()):
        release(descriptor)


fork.in_child(_release_inherited)
