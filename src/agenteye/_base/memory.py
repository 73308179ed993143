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
    _ask_again_at = float("inf")
else:
    _ask_again_at = 0.0

_ASK_EVERY_SECONDS = 0.001  # A program may set its limit at any time.
_RESERVED_PER_BYTE = 20
_SMALL = 4096

_is_limited = False


def is_limited() -> bool:
    global _ask_again_at, _is_limited
    if monotonic() >= _ask_again_at:
        _ask_again_at = monotonic() + _ASK_EVERY_SECONDS
        _is_limited = not getrlimit(RLIMIT_AS)[0] == getrlimit(RLIMIT_DATA)[0] == RLIM_INFINITY
    return _is_limited


def has_room_to_encode(value: Any) -> bool:
    """Raise a ValueError if the value holds more than built-in types, and so cannot be measured."""
    try:
        size = len(marshal.dumps(value, 2))  # As in JSON, a shared part counts each time in this version.
        if size > _SMALL:
            mmap.mmap(-1, size * _RESERVED_PER_BYTE, access=mmap.ACCESS_COPY).close()
    except (MemoryError, OSError):
        return False
    return True
