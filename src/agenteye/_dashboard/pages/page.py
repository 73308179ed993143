"""What pages have in common."""

from typing import Any

from agenteye._base.errors import UserError
from agenteye._dashboard.address import Address
from agenteye._model.vocabulary import FIELDS
from agenteye._store.database import Store
from agenteye._store.queries.filters import STATUSES
from agenteye._store.queries.sessions import Row, field_names, label_values

PAGE_SIZE = 100


class NotFound(UserError):
    pass


class Page:
    def __init__(self, template: str, **context: Any) -> None:
        self.template = template
        self.context = context


def filter_choices(store: Store) -> dict[str, Any]:
    """What the filter menus offer."""
    return {
        "environment": label_values(store, "environment"),
        "agent": label_values(store, "agent_id"),
        "type": list(dict.fromkeys([*FIELDS, *label_values(store, "type")])),
        "status": STATUSES,
        "where": {name: label_values(store, name, limit=6) for name in field_names(store, limit=12)},
    }


def page_number(address: Address) -> int:
    return address.number("page") or 1


def window(address: Address) -> dict[str, Any]:
    """A query's `limit` and `offset`. The one row too many tells that there is a next page."""
    return {"limit": PAGE_SIZE + 1, "offset": PAGE_SIZE * (page_number(address) - 1)}


def paged(rows: list[Row], address: Address) -> list[Row]:
    """The `window` of rows that are already in memory."""
    return rows[window(address)["offset"] :][: PAGE_SIZE + 1]
