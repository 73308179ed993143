"""Read times, ages and sizes as people type them."""

import re
import time
from datetime import UTC, datetime

from agenteye._base.errors import UserError
from agenteye._model.lines import EPOCH, MICROSECOND

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGE_PART = r"(\d{1,9}(?:\.\d+)?)\s*([smhdw])"


def now() -> int:
    """Microseconds since the epoch, like every time in the store."""
    return time.time_ns() // 1000


def parse_age(text: str) -> int:
    """Microseconds, from 90s, 15m, 1h30m, 14d or 2w."""
    if not re.fullmatch(rf"\s*({_AGE_PART}\s*)+", text):
        raise UserError(f"{text!r} is not a length of time. Write one like 90s, 15m, 2h, 14d or 2w.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_AGE_PART, text))
    return min(round(seconds * 10**6), 2**62)


def parse_time(text: str) -> int:
    """An age, meaning that long ago, or an ISO 8601 date or time, in UTC unless it has an offset."""
    try:
        return now() - parse_age(text)
    except UserError:
        pass
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UserError(
            f"{text!r} is not a time. Write an age like 15m, 2h or 7d, or a time like 2026-04-01T12:00:00Z."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MICROSECOND


def parse_size(text: str) -> int:
    """Bytes, from 4096, 500MB, 1.5G or 2GiB."""
    match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not match:
        raise UserError(f"{text!r} is not a size. Write one like 500MB or 2GiB.")
    number, prefix, binary = match.groups()
    return round(float(number) * float(1024 if binary else 1000) ** " kmgt".index(prefix or " "))
