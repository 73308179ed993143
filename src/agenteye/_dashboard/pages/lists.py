"""The pages that are plain tables: sessions, errors, waits and rejected lines."""

from collections import Counter

from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import PAGE_SIZE, Page, filter_choices, paged, window
from agenteye._store.database import Store
from agenteye._store.health import rejected_lines
from agenteye._store.queries.sessions import Row, field_names, list_sessions
from agenteye._store.queries.spans import error_groups, list_waits

_FIELD_COLUMNS = 2


def sessions(store: Store, address: Address) -> Page:
    sort, ascending = address.get("sort") or "started", address.get("order") == "asc"
    rows = list(list_sessions(store, address.filters, sort=sort, ascending=ascending, **window(address)))
    return Page(
        "sessions.html",
        sessions=rows,
        sort=sort,
        ascending=ascending,
        fields=_field_columns(store, address, rows),
        choices=filter_choices(store),
    )


def _field_columns(store: Store, address: Address, rows: list[Row]) -> list[str]:
    """The custom fields that are sorted or filtered by, and then the commonest."""
    asked = [address.get("sort"), *(name for name, _ in address.filters.where)]
    common = Counter(name for row in rows for name in row["fields"])
    known = field_names(store)
    names = [name for name in asked if name in known] + [name for name, _ in common.most_common()]
    return sorted(list(dict.fromkeys(names))[:_FIELD_COLUMNS])


def errors(store: Store, address: Address) -> Page:
    groups = paged(error_groups(store, address.filters), address)
    return Page("errors.html", groups=groups, choices=filter_choices(store))


def waiting(store: Store, address: Address) -> Page:
    limit = sum(window(address).values())
    return Page(
        "waiting.html",
        pending=paged(list_waits(store, address.filters, limit=limit), address),
        answered=paged(list_waits(store, address.filters, answered=True, limit=limit), address),
        choices=filter_choices(store),
    )


def rejected(store: Store, address: Address) -> Page:
    return Page("rejected.html", lines=rejected_lines(store, limit=PAGE_SIZE))
