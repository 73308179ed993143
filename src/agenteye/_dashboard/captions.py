"""Words that only pages need. Those shared with the terminal are in `_base.wording`."""

import re
from contextvars import ContextVar
from datetime import datetime, time

from agenteye._base.quantities import Zone, micros_of, now, time_in
from agenteye._base.wording import cost_text
from agenteye._explorer import OtherThan
from agenteye._model.filters import kind_of

RATING = "rating"  # The score that readers give.
FAMILIES = ("model", "tool", "hook", "agent", "human", "error", "other")  # Each has a colour and an icon.
_LAST_SHOWN = micros_of("9999-12-30T00:00:00Z")
_NEEDLESS_ZEROS = re.compile(r"\.0(?=[a-zA-Z])|(?<=[dhm])00[hms]|(?<=\.\d\d)0+$|(?<=\.\d{3})0$")

shown_zone: ContextVar[Zone] = ContextVar("shown_zone", default=None)  # Of every time on a page.


def family_of(type_or_kind: str) -> str:
    kind = kind_of(type_or_kind)
    if kind in ("pause", "human_pause", "human_interrupt", "human_input"):
        return "human"
    return kind if kind in FAMILIES else "other"


def shown_time(moment: int | str) -> datetime:
    """From microseconds or a stored time. One that no calendar holds is shown as the nearest that fits."""
    micros = moment if isinstance(moment, int) else micros_of(moment)
    return time_in(shown_zone.get(), min(max(micros, 0), _LAST_SHOWN))


def clock_text(moment: int | str, *, precise: bool = False) -> str:
    """With as much of the date as differs from today's."""
    then, today = shown_time(moment), shown_time(now())
    date = "" if then.date() == today.date() else f"{day_text(then)} "
    return f"{date}{then:%H:%M:%S}" + (f".{then.microsecond // 1000:03}" if precise else "")


def day_text(then: datetime) -> str:
    return f"{then:%b} {then.day}" if then.year == shown_time(now()).year else f"{then:%Y-%m-%d}"


def period_text(start: int, end: int) -> str:
    """Whole days are named without their times."""
    first, last = shown_time(start), shown_time(end - 1)
    if first.time() == shown_time(end).time() == time():
        return " – ".join(dict.fromkeys([day_text(first), day_text(last)]))
    until = f"{shown_time(end):%H:%M:%S}" if first.date() == last.date() else clock_text(end)
    return f"{clock_text(start)} – {until}"


def date_text(moment: int | str) -> str:
    return shown_time(moment).strftime("%Y-%m-%d %H:%M:%S %Z")


def time_parameter(micros: int) -> str:
    """For a link: as it is shown, and with its offset, so that it means the same to every viewer."""
    return shown_time(micros).isoformat().replace("+00:00", "Z")


def ago_text(moment: int | str) -> str:
    seconds = int(now() / 10**6 - shown_time(moment).timestamp())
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


def score_text(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def dollars_text(dollars: float) -> str:
    return cost_text({"cost_usd": dollars})


def group_text(value: str | OtherThan | None) -> str:
    if isinstance(value, OtherThan):
        return "others"
    return "(not set)" if value is None else value or "(empty)"


def dimension_text(name: str) -> str:
    """`field:day` is the custom field, and not the day of a call."""
    return f"{name.removeprefix('field:')} (field)" if name.startswith("field:") else name
