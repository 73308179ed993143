"""A lock on a file says that its writer is alive. The kernel lifts it at any death."""

import os
from contextlib import suppress

from agenteye._base import fork
from agenteye._base.platforms import system

_held: dict[int, int] = {}  # Each descriptor by its number, which a later one may come to share.


class Kept(int):
    """A descriptor that stays open between calls.

    The host may close it meanwhile, as a daemon does with all, and get the same number for a file of its own.
    """

    _file: object

    def is_ours(self) -> bool:
        try:
            return system.file_behind(self) == self._file
        except OSError:
            return False


def keep(descriptor: int) -> Kept:
    """Take a descriptor over."""
    kept = Kept(system.set_apart(descriptor))
    kept._file = system.file_behind(kept)
    return kept


def try_lock(descriptor: int, *, shared: bool = False) -> bool | None:
    """Return whether the lock was free, or None where there are no locks. Either way, `release` after."""
    _held[descriptor] = descriptor
    try:
        system.lock(descriptor, shared=shared)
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
