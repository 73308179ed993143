"""Read times, ages, time zones and sizes as people type them."""

import re
import time
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from agenteye._base.clock import EPOCH, MICROSECOND
from agenteye._base.errors import UserError
from agenteye._base.platforms import system

Moment = str | date | timedelta  # A length of time means that long ago. A datetime is a date too.
Zone = tzinfo | None  # None is this machine's zone, as in `datetime.astimezone`.

# In microseconds, like every time in the store.
SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_AGE_PART = rf"(\d{{1,9}}(?:\.\d+)?)\s*({'|'.join(_SECONDS)})(?![a-z])"
_BUCKET_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


def now() -> int:
    """Microseconds since the epoch, like every time in the store."""
    return time.time_ns() // 1000


def is_age(text: str) -> bool:
    return re.fullmatch(rf"\s*({_AGE_PART}\s*)+(ago\s*)?", text) is not None


def parse_age(text: str) -> int:
    """Microseconds, from 250ms, 90s, 15 min, 1h30m, 14 days or 2w."""
    if not is_age(text):
        raise UserError(f"{text!r} is not a length of time. Write one like 90s, 15m, 2h, 14d or 2w.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_AGE_PART, text))
    return min(round(seconds * 10**6), 2**62)


def parse_time(moment: Moment, zone: Zone = UTC) -> int:
    """Microseconds since the epoch, from an age, `now`, `today`, `yesterday`, or an ISO 8601 date or time.

    A day means its start, and 14:30 is today's. A time without an offset is in `zone`.
    """
    if isinstance(moment, timedelta):
        return now() - min(abs(moment) // MICROSECOND, 2**62)
    if isinstance(moment, str):
        if is_age(moment):
            return now() - parse_age(moment)
        moment = _written_time(moment, zone)
    if not isinstance(moment, date):
        raise TypeError(f"A time is text, a datetime, a date or a timedelta, not {moment!r}.")
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if moment.tzinfo is None:
        if moment.year in (MINYEAR, MAXYEAR):
            zone = zone or UTC  # Python cannot find this machine's offset at the ends of the calendar.
        moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
    return (moment - EPOCH) // MICROSECOND


def _written_time(text: str, zone: Zone) -> date:
    word = text.strip().lower()
    if word == "now":
        return datetime.now(UTC)
    if word and (recent := re.fullmatch(r"(today|yesterday|)\s*(?:(\d\d?)(:.+))?", word)):
        day, hour, rest = recent.groups("")
        word = f"{datetime.now(zone).date() - timedelta(days=day == 'yesterday')} {hour:0>2}{rest}"
    try:
        return datetime.fromisoformat(word.upper())
    except ValueError:
        raise UserError(
            f"{text!r} is not a time. Write an age like 15m, 2h or 7d, today, yesterday,"
            " or a time like 14:30 or 2026-04-01T12:00:00Z."
        ) from None


def micros_of(timestamp: str) -> int:
    """From ISO 8601 text with a time zone, as the store writes it."""
    return (datetime.fromisoformat(timestamp) - EPOCH) // MICROSECOND


def time_in(zone: Zone, micros: int) -> datetime:
    return (EPOCH + micros * MICROSECOND).astimezone(zone)


def bucket_width(period: int, buckets: int) -> int:
    """A round length of time that cuts a period into about so many buckets, or fewer."""
    least = period / buckets / 10**6
    return 10**6 * next(
        (seconds for seconds in _BUCKET_SECONDS if seconds >= least), 86400 * int(least // 86400 + 1)
    )


def parse_zone(zone: str | tzinfo) -> Zone:
    """From a name like Europe/Berlin, an offset like +05:30, or `local`."""
    if isinstance(zone, tzinfo):
        return zone
    name = zone.strip().lower()
    if name == "local":
        return system.local_zone()
    if name in ("utc", "z"):
        return UTC
    if offset := re.fullmatch(r"(?:utc)?([+-])([01]?\d):?([0-5]\d)?", name):
        sign, hours, minutes = offset.groups("0")
        return timezone(int(f"{sign}1") * timedelta(hours=int(hours), minutes=int(minutes)))
    try:
        return ZoneInfo(zone.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == name:
                return ZoneInfo(known)
    raise UserError(f"{zone!r} is not a time zone. Write one like Europe/Berlin, +05:30, UTC or local.")


def parse_size(text: str) -> int:
    """Bytes, from 4096, 500MB, 1.5G or 2GiB."""
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not match:
        raise UserError(f"{text!r} is not a size. Write one like 500MB or 2GiB.")
    number, prefix, binary = match.groups()
    return round(float(number) * float(1024 if binary else 1000) ** " kmgt".index(prefix or " "))
