"""A lock on a file says that its writer is alive. The kernel lifts it at any death."""

import os
from contextlib import suppress

from agenteye._base import fork

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

_held: set[int] = set()


def try_lock(descriptor: int, *, shared: bool = False) -> bool | None:
    """Return whether the lock was free, or None where there are no locks. Either way, `release` after."""
    _held.add(descriptor)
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
    _held.discard(descriptor)
    with suppress(OSError):
        os.close(descriptor)


def _release_inherited() -> None:
    for descriptor in list(_held):
        release(descriptor)


fork.in_child(_release_inherited)
