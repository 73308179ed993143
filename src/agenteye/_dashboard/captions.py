"""Words that only pages need. Those shared with the terminal are in `_base.wording`."""

import re
import time

from agenteye._base.quantities import now, parse_time
from agenteye._base.wording import cost_text
from agenteye._model.filters import kind_of

FAMILIES = ("model", "tool", "hook", "agent", "human", "error", "other")  # Each has a colour and an icon.
_NEEDLESS_ZEROS = re.compile(r"\.0(?=[a-zA-Z])|(?<=[dhm])00[hms]|(?<=\.\d\d)0+$|(?<=\.\d{3})0$")


def family_of(type_or_kind: str) -> str:
    kind = kind_of(type_or_kind)
    if kind in ("pause", "human_pause", "human_interrupt", "human_input"):
        return "human"
    return kind if kind in FAMILIES else "other"


def micros_of(moment: int | str) -> int:
    return moment if isinstance(moment, int) else parse_time(moment)


def clock_text(moment: int | str, *, precise: bool = False) -> str:
    """In the local time zone, with as much of the date as differs from today's."""
    seconds, fraction = divmod(micros_of(moment), 10**6)
    then, today = time.localtime(seconds), time.localtime()
    date = "" if then[:3] == today[:3] else "%b %-d " if then.tm_year == today.tm_year else "%Y-%m-%d "
    return time.strftime(f"{date}%H:%M:%S", then) + (f".{fraction // 1000:03}" if precise else "")


def date_text(moment: int | str) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(micros_of(moment) // 10**6))


def ago_text(moment: int | str) -> str:
    seconds = (now() - micros_of(moment)) // 10**6
    if not -60 < seconds < 30 * 86400:
        return date_text(moment)[:10]
    for size, unit in (86400, "d"), (3600, "h"), (60, "m"):
        if seconds >= size:
            return f"{seconds // size}{unit} ago"
    return "just now"


def round_text(quantity: str) -> str:
    """For a scale: 5s, 2m and $0.20, in place of 5.0s, 2m00s and $0.2000."""
    return _NEEDLESS_ZEROS.sub("", quantity)


def percent_text(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{100 * share:.1f}%".replace(".0%", "%")


def dollars_text(dollars: float) -> str:
    return cost_text({"cost_usd": dollars})


def group_text(value: str | None) -> str:
    return "(not set)" if value is None else value or "(empty)"
