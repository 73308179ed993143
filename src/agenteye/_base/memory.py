"""Keep orjson from running out of memory, for it then crashes the process.

It reserves eight bytes for each byte of a string, and grows its buffer by doubling. Most of that is never
touched, so it matters only under a limit on address space, such as that of `ulimit -v`.
"""

import marshal
import mmap
from time import monotonic
from typing import Any

try:
    from resource import RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, getrlimit
except ImportError:  # Windows has no such limits.
    unlimited_until = float("inf")
else:
    unlimited_until = 0.0  # By the monotonic clock. The hottest path compares this itself, to save a call.

_ASK_EVERY_SECONDS = 0.001  # A program may set its limit at any time.
_RESERVED_PER_BYTE = 20
_SMALL = 4096


def is_limited() -> bool:
    global unlimited_until
    if monotonic() >= unlimited_until:
        if not getrlimit(RLIMIT_AS)[0] == getrlimit(RLIMIT_DATA)[0] == RLIM_INFINITY:
            return True
        unlimited_until = monotonic() + _ASK_EVERY_SECONDS
    return False


def has_room_to_encode(value: Any) -> bool:
    """Raise a ValueError if the value holds more than built-in types, and so cannot be measured."""
    try:
        size = len(marshal.dumps(value, 2))  # As in JSON, a shared part counts each time in this version.
        if size > _SMALL:
            mmap.mmap(-1, size * _RESERVED_PER_BYTE, access=mmap.ACCESS_COPY).close()
    except (MemoryError, OSError):
        return False
    return True
