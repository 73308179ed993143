"""What pages have in common."""

from typing import Any, NamedTuple, TypeVar

from agenteye._base.clock import format_timestamp
from agenteye._base.errors import UserError
from agenteye._base.quantities import MINUTE
from agenteye._dashboard.address import ALL_TIME, Address
from agenteye._explorer import Explorer, field_dimension
from agenteye._model.filters import STATUSES
from agenteye._model.vocabulary import FIELDS

PAGE_SIZE = 100
RECENT_STEPS = 20_000
RECENT_ERRORS = 1_000
_MENU_FIELDS = 60
_MENU_VALUES = 20  # Of one field,
_MENU_OPTIONS = 120  # and of all.

Row = TypeVar("Row")


class NotFound(UserError):
    pass


class Page:
    def __init__(self, template: str, **context: Any) -> None:
        self.template = template
        self.context = context


class FieldChoice(NamedTuple):
    name: str
    key: str  # By which to group.
    values: list[str]
    has_more: bool


def filter_choices(reader: Explorer, address: Address) -> dict[str, Any]:
    """What the filter menus offer."""
    names = reader.names.fields()[:_MENU_FIELDS]
    most = min(_MENU_VALUES, _MENU_OPTIONS // max(1, len(names)))
    values = {name: reader.names.values(name, limit=most + 1) for name in names}
    return {
        "environment": reader.names.values("environment"),
        "agent": reader.names.values("agent_id"),
        "type": list(dict.fromkeys([*FIELDS, *reader.names.values("type")])),
        "status": STATUSES,
        "unknown": reader.names.unknown(**address.filters) if address.get("where") else {},
        "scores": reader.names.scores()[:_MENU_FIELDS],
        "fields": [
            FieldChoice(name, field_dimension(name), some[:most], has_more=len(some) > most)
            for name, some in values.items()
        ],
    }


def ordering(address: Address) -> dict[str, Any]:
    """A query's `sort` and `reverse`."""
    return {"sort": address.get("sort") or "started", "reverse": address.get("order") == "asc"}


def recent_period(reader: Explorer, address: Address, *, errors: bool = False) -> Address:
    """The address with a `since`. Unless one was chosen, it keeps a large store's page quick."""
    if address.get("since"):
        return address
    count = RECENT_ERRORS if errors else RECENT_STEPS
    start = reader.figures.start_of_newest(count, errors=errors, **address.filters)
    since = ALL_TIME if start is None else format_timestamp(start - start % MINUTE)
    return Address(address.path, [*address.query, ("since", since)], address.zone)


def page_number(address: Address) -> int:
    return address.number("page") or 1


def window(address: Address) -> dict[str, Any]:
    """A query's `limit` and `offset`. The one row too many tells that there is a next page."""
    gone = address.number("gone") or 0  # Rows of earlier pages that left the list while those were read.
    return {"limit": PAGE_SIZE + 1, "offset": max(0, PAGE_SIZE * (page_number(address) - 1) - gone)}


def window_end(address: Address) -> int:
    """How many rows `paged` looks at."""
    return sum(window(address).values())


def paged(rows: list[Row], address: Address) -> list[Row]:
    """The `window` of rows that are already in memory."""
    return rows[window(address)["offset"] : window_end(address)]
