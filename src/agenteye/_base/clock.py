"""Timestamps that never repeat within a process."""

import time
from datetime import datetime, timedelta

_EPOCH = datetime(1970, 1, 1)
_ENDINGS = [f"{number}Z"[1:] for number in range(1000, 2000)]

_latest = 0
# The last second and millisecond that were spelled. Tuples, so that threads replace both halves at once.
_second = (0, "1970-01-01T00:00:00.")
_millisecond = (0, "1970-01-01T00:00:00.000")


def now() -> int:
    """Microseconds since the epoch: more than the last answer, even if the clock stops or goes back."""
    global _latest
    micros = time.time_ns() // 1000
    # One statement with no call in it, so no thread or signal handler gets between its read and its write.
    _latest = micros = micros if micros > _latest else _latest + 1
    return micros


def format_timestamp(micros: int) -> str:
    """Spell a time as `2026-04-01T12:00:00.000000Z`."""
    start, prefix = _millisecond
    fraction = micros - start
    if 0 <= fraction < 1000:
        return prefix + _ENDINGS[fraction]
    return _spell_millisecond(micros // 1000) + _ENDINGS[micros % 1000]


def _spell_millisecond(millis: int) -> str:
    global _second, _millisecond
    seconds, fraction = divmod(millis, 1000)
    known, prefix = _second
    if seconds != known:
        prefix = (_EPOCH + timedelta(seconds=seconds)).isoformat() + "."
        _second = seconds, prefix
    prefix += _ENDINGS[fraction][:3]
    _millisecond = millis * 1000, prefix
    return prefix
