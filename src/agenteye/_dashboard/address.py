"""A page's URL holds all of its state. Read that, and make links that change a part of it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import cast
from urllib.parse import quote, urlencode

from agenteye._base.errors import UserError
from agenteye._base.quantities import is_age, parse_time
from agenteye._dashboard.captions import shown_time, shown_zone, time_parameter
from agenteye._model.conditions import parse_condition
from agenteye._model.filters import FilterKeywords, Filters, comma_list

LISTS = ("environment", "type", "status")  # Joined by commas. An agent or session id may hold a comma.
FILTERS = tuple(FilterKeywords.__annotations__)

ALL_TIME = "all"  # As `since`, on a page that would otherwise choose a recent period.

_MAY_BE_EMPTY = ("id", "value", "across_value", "not")
_SWITCHES = ("failed", "raw", "case", "mask", "no_content", "analyse")
_OFF = ("0", "false", "no", "off")
_TIMES = ("since", "until", "at")
_PANEL = ("event", "step", "turn", "line", "raw", "changes")
_POSITION = (
    "before",
    "before_time",
    "page",
    "gone",
    "chunk",
    *_PANEL,
)  # Forgotten by a link to another view.

# What `link` adds to every link of a page: the path under which a proxy shows it, like /eye, and the token
# of a visitor who has nowhere else to keep it.
link_prefix: ContextVar[str] = ContextVar("link_prefix", default="")
link_token: ContextVar[str | None] = ContextVar("link_token", default=None)

Change = str | int | Sequence[str] | None


class Address:
    def __init__(self, path: str, query: Iterable[tuple[str, str]], default_zone: str = "local") -> None:
        self.path = path
        self.query = [
            (name, "1" if name in _SWITCHES else value)
            for name, value in query
            if (value or name in _MAY_BE_EMPTY) and not (name in _SWITCHES and value.lower() in _OFF)
        ]
        self.zone = self.get("tz") or default_zone

    @property
    def filters(self) -> FilterKeywords:
        """As the reader takes them."""
        once = {name: self.get(name) for name in ("since", "until", "search", "failed")} | {"tz": self.zone}
        if once["since"] == ALL_TIME:
            once["since"] = ""
        return cast(FilterKeywords, {name: once.get(name, self.all(name)) or None for name in FILTERS})

    @cached_property
    def parsed(self) -> Filters:
        return Filters.parse(**self.filters)

    @property
    def is_filtered(self) -> bool:
        return any(name in FILTERS and name != "tz" for name, _ in self.query)

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.query if key == name]

    def get(self, name: str) -> str:
        values = self.all(name)
        return ",".join(values if name in LISTS else values[-1:])

    def chosen(self, name: str) -> list[str]:
        return comma_list(self.get(name)) if name in LISTS else self.all(name)

    def number(self, name: str) -> int | None:
        if not (text := self.get(name)):
            return None
        if not (text.isdecimal() and len(text) <= 15):
            raise UserError(f"{name} must be a whole number, not {text!r}.")
        return int(text)

    def but(self, **changes: Change) -> str:
        """This page, with some parameters changed."""
        return link(self.path, self.kept(*changes), **changes)

    def at(self, **changes: Change) -> str:
        """Like `but`, at the same place in the list."""
        return link(self.path, [pair for pair in self.query if pair[0] not in changes], **changes)

    def to(self, path: str, **changes: Change) -> str:
        """Another page, with the same filters. Event types and `failed` stay behind."""
        shared = [pair for pair in self.kept("type", "failed", *changes) if pair[0] in FILTERS]
        return link(path, shared, **changes)

    def to_calls(self, **changes: Change) -> str:
        """A link to the calls behind a figure on this page, with all of the page's filters."""
        return self.to("/calls", **{name: self.get(name) or None for name in ("type", "failed")} | changes)

    def narrowed(self, start: int, end: int) -> dict[str, Change]:
        """`since` and `until` for the part of a chart's bucket that lies in this page's period."""
        since, until = max(start, self.parsed.since or start), min(end, self.parsed.until or end)
        return {"since": time_parameter(since), "until": time_parameter(max(since, until))}

    def timeless(self) -> "Address":
        """Without its period, of which a condition on `started_at` is a part, as in a chart's links."""
        query = [
            (name, value)
            for name, value in self.kept("since", "until")
            if not (name == "where" and value.startswith(("started_at<", "started_at>")))
        ]
        return Address(self.path, query, self.zone)

    def typed_time(self, name: str) -> str:
        """`since` or `until`, as one would type it in the viewer's zone."""
        text = self.get(name)
        if text in ("", ALL_TIME) or is_age(text):
            return "" if text == ALL_TIME else text
        return f"{shown_time(parse_time(text, shown_zone.get())):%Y-%m-%d %H:%M:%S}".removesuffix(":00")

    def with_fixed_times(self) -> str:
        """This page, with times that were just typed in a form that means the same anywhere, on any day."""
        fixed = {}
        for name in _TIMES:
            with suppress(UserError):  # The page itself says what is wrong with a time.
                if not is_age(self.get(name)):
                    fixed[name] = time_parameter(parse_time(self.get(name), shown_zone.get()))
        return self.but(typed=None, **fixed)

    def renamed(self, written: str, meant: str) -> str:
        """This page, with a name corrected in its conditions."""
        return self.but(
            where=[
                text.replace(written, meant, 1) if parse_condition(text).name.endswith(written) else text
                for text in self.all("where")
            ]
        )

    def toggled(self, name: str, value: str) -> str:
        chosen = self.chosen(name)
        values = [other for other in chosen if other != value] if value in chosen else [*chosen, value]
        return self.but(**{name: ",".join(values) or None if name in LISTS else values})

    def without_panel(self) -> str:
        return self.at(**dict.fromkeys(_PANEL))

    def unfiltered(self) -> str:
        return self.but(**{name: None for name in FILTERS if name != "tz"})

    def kept(self, *dropped: str) -> list[tuple[str, str]]:
        return [(name, value) for name, value in self.query if name not in (*dropped, *_POSITION)]


def link(path: str, query: Iterable[tuple[str, str]] = (), /, **more: Change) -> str:
    more["token"] = link_token.get()
    text = query_text(more, [pair for pair in query if pair[0] != "token"])
    return link_prefix.get() + (f"{path}?{text}" if text else path)


def query_text(named: Mapping[str, Change], first: Sequence[tuple[str, str]] = ()) -> str:
    pairs = [*first, *((name, value) for name, value in named.items() if value is not None)]
    encoded = []
    for name, values in pairs:
        for value in [values] if isinstance(values, str | int) else values:
            encoded.append(_encoded(name, str(value)))
    return "&".join(encoded)


@lru_cache(maxsize=512)
def _encoded(name: str, value: str) -> str:
    """A page's links repeat its parameters hundreds of times."""
    return urlencode({name: value}, safe=",:")


def session_link(session_id: str, step: int | None = None, **more: Change) -> str:
    if session_id in ("", ".", ".."):  # No spelling of these survives in a path.
        return link("/sessions/", id=session_id, step=step, **more)
    return link(f"/sessions/{quote(session_id, safe='')}", step=step, **more)
