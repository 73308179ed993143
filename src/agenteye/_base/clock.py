"""Timestamps that never repeat within a process, and that keep durations true when the clock is set back."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_ENDINGS = [f"{number}Z"[1:] for number in range(1000, 2000)]
_TOLERANCE = 1000  # Microseconds. A smaller change of the clock is not told from the noise of reading it.
_MOST_JUMPS = 10_000
_monotonic_ns = partial(time.monotonic_ns)  # Out of reach of freezegun, which would set it to the date.

_latest = 0  # The last answer of now().
_last_reading = 0  # The last reading of the wall clock that we followed.
_offset = 0  # Our time, less the monotonic clock's.
_jumped_to = 0
# For each time that the clock has jumped to, the last timestamp given out after it.
_left_off_at: dict[int, int] = {}
_must_not_go_back: Callable[[], bool] = bool

# The last second and millisecond that were spelled. Tuples, so that threads replace both halves at once.
_second = (0, "1970-01-01T00:00:00.")
_millisecond = (0, "1970-01-01T00:00:00.000")


def never_go_back_while(condition: Callable[[], bool]) -> None:
    """While the condition holds, go on by the monotonic clock if the wall clock is set back."""
    global _must_not_go_back
    _must_not_go_back = condition


def now() -> int:
    """Microseconds since the epoch, and never the same twice, even if the clock stops."""
    global _latest
    micros = _checked_time()
    # One statement with no call in it, so no thread or signal handler gets between its read and its write.
    _latest = micros = micros if micros > _latest else _latest + 1
    return micros


def stamp() -> tuple[int, str]:
    """The time of an event, as `now()` gives it and as a line spells it."""
    global _latest
    micros = time.time_ns() // 1000
    start, prefix = _millisecond
    fraction = micros - start
    # Most events follow another within its millisecond, and need no second look at the clock.
    if fraction < 1000 and start <= _latest < micros:
        _latest = micros
        return micros, prefix + _ENDINGS[fraction]
    micros = now()
    return micros, format_timestamp(micros)


def _checked_time() -> int:
    """Read both clocks, and follow the wall clock unless it has been set back at a bad moment."""
    global _last_reading, _offset
    monotonic = _monotonic_ns() // 1000
    reading = time.time_ns() // 1000
    # We were paused between the two readings, so take them again.
    if _monotonic_ns() // 1000 - monotonic > _TOLERANCE // 2:
        monotonic = _monotonic_ns() // 1000
        reading = time.time_ns() // 1000
    change = reading - monotonic - _offset
    is_frozen = 0 <= reading - _last_reading < _TOLERANCE  # Though the monotonic clock may have gone on.
    if abs(change) > _TOLERANCE and not is_frozen:
        if change < 0 and _must_not_go_back():
            return monotonic + _offset
        _jump(reading)
    _last_reading = reading
    _offset = reading - monotonic
    return reading


def _jump(reading: int) -> None:
    """Go on from another time. Tests freeze the clock at one time again and again, and get no repeats."""
    global _latest, _jumped_to
    if len(_left_off_at) > _MOST_JUMPS:
        _left_off_at.clear()
    _left_off_at[_jumped_to] = _latest
    _jumped_to = reading
    _latest = _left_off_at.get(reading, 0)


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
        prefix = (EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00") + "."
        _second = seconds, prefix
    prefix += _ENDINGS[fraction][:3]
    _millisecond = millis * 1000, prefix
    return prefix
