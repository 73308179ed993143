"""Timestamps that never repeat within a process."""

import time
from datetime import datetime, timedelta

_EPOCH = datetime(1970, 1, 1)
_THREE_DIGITS = [str(number)[1:] for number in range(1000, 2000)]

_latest = 0
_second = (0, "1970-01-01T00:00:00.")  # One tuple, so that threads replace both halves at once.


def now() -> int:
    """Microseconds since the epoch: more than the last answer, even if the clock stops or goes back."""
    global _latest
    micros = time.time_ns() // 1000
    # One statement with no call in it, so no thread or signal handler gets between its read and its write.
    _latest = micros = micros if micros > _latest else _latest + 1
    return micros


def format_timestamp(micros: int) -> str:
    """Spell a time as `2026-04-01T12:00:00.000000Z`."""
    global _second
    start, prefix = _second
    fraction = micros - start
    if not 0 <= fraction < 1_000_000:
        seconds, fraction = divmod(micros, 1_000_000)
        prefix = (_EPOCH + timedelta(seconds=seconds)).isoformat() + "."
        _second = micros - fraction, prefix
    return f"{prefix}{_THREE_DIGITS[fraction // 1000]}{_THREE_DIGITS[fraction % 1000]}Z"
