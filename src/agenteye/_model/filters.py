"""The filters that Python, the commands and the pages share, read from what a user gave."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import TypedDict, Unpack

from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._base.quantities import Moment, Zone, parse_time, parse_zone
from agenteye._model.conditions import Condition, parse_condition
from agenteye._model.vocabulary import CLOSES, OPENS

CALL_KINDS = ("model", "tool", "hook")
STATUSES = ("running", "waiting", "success", "failed", "cancelled", "interrupted", "unfinished")

Names = str | Iterable[str]
Conditions = str | Iterable[str] | Mapping[str, object]


class FilterKeywords(TypedDict, total=False):
    """Values of one filter are alternatives, and different filters must all hold. None is no filter."""

    environment: Names | None
    agent: Names | None
    session: Names | None
    type: Names | None
    status: Names | None
    since: Moment | None
    until: Moment | None
    tz: str | tzinfo | None
    where: Conditions | None
    search: str | None
    failed: bool | None
    unscored: Names | None


@dataclass(frozen=True)
class Filters:
    """The keywords, checked. In the lists of names, None is no filter and an empty one matches nothing."""

    environment: Sequence[str] | None = None
    agent: Sequence[str] | None = None  # This and `session` are not yet split at commas: an id may hold one.
    session: Sequence[str] | None = None
    type: Sequence[str] | None = None
    status: Sequence[str] | None = None
    since: int | None = None
    until: int | None = None  # Exclusive.
    zone: Zone = UTC
    where: Sequence[Condition] = ()
    search: str = ""
    failed: bool = False
    unscored: Sequence[str] = ()

    @staticmethod
    def parse(**given: Unpack[FilterKeywords]) -> "Filters":
        known = FilterKeywords.__annotations__
        for name in given.keys() - known.keys():
            raise TypeError(f"{name!r} is not a filter. The filters are {', '.join(known)}.")
        zone = parse_zone(given.get("tz") or UTC)
        since, until = given.get("since"), given.get("until")
        start, end = (None if moment in (None, "") else parse_time(moment, zone) for moment in (since, until))
        if start is not None and end is not None and start > end:
            raise UserError(f"The period from {since} until {until} ends before it starts. Swap the two.")
        statuses = split_names(given.get("status"))
        for status in statuses or ():
            if status not in STATUSES:
                raise UserError(f"{status!r} is not a status. The statuses are {', '.join(STATUSES)}.")
        return Filters(
            environment=split_names(given.get("environment")),
            agent=_listed(given.get("agent")),
            session=_listed(given.get("session")),
            type=split_names(given.get("type")),
            status=statuses,
            since=start,
            until=end,
            zone=zone,
            where=_conditions(given.get("where") or ()),
            search=given.get("search") or "",
            failed=bool(given.get("failed")),
            unscored=split_names(given.get("unscored")) or (),
        )


def kind_of(type_: str) -> str:
    """The kind of step that an event of this type opens, closes or is."""
    return OPENS.get(type_) or CLOSES.get(type_) or type_


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def split_names(names: Names | None) -> list[str] | None:
    listed = _listed(names)
    return None if listed is None else [name for text in listed for name in comma_list(text)]


def _listed(names: object) -> list[str] | None:
    """Ids are text in the store, though callers may hold them as numbers or UUIDs."""
    if names is None:
        return None
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [str(names)]
    return [str(name) for name in names]


def _conditions(where: Conditions) -> tuple[Condition, ...]:
    if not isinstance(where, Mapping):
        return tuple(map(parse_condition, _listed(where) or ()))
    conditions = []
    for name, wanted in where.items():
        values = list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted]
        if not values:
            raise UserError(f"where has no value for {name!r}.")
        for value in values:
            is_json = value is None or isinstance(value, bool | int | float | dict | list)
            conditions.append(Condition(name, "=", text_of(value) if is_json else str(value)))
    return tuple(conditions)
