"""The pages that are plain tables: sessions, errors, waits and rejected lines."""

from collections import Counter

from agenteye._dashboard.address import Address
from agenteye._dashboard.pages.page import Page, filter_choices, paged, window
from agenteye.read import Explorer, SessionRow

_FIELD_COLUMNS = 2


def sessions(reader: Explorer, address: Address) -> Page:
    sort, ascending = address.get("sort") or "started", address.get("order") == "asc"
    rows = reader.sessions(sort=sort, reverse=ascending, **window(address), **address.filters)
    return Page(
        "sessions.html",
        sessions=rows,
        sort=sort,
        ascending=ascending,
        fields=_field_columns(reader, address, rows),
        choices=filter_choices(reader),
    )


def _field_columns(reader: Explorer, address: Address, rows: list[SessionRow]) -> list[str]:
    """The custom fields that are sorted or filtered by, and then the commonest."""
    asked = [address.get("sort"), *(condition.name for condition in address.parsed.where)]
    common = Counter(name for row in rows for name in row.fields)
    known = reader.field_names()
    names = [name for name in asked if name in known] + [name for name, _ in common.most_common()]
    return sorted(list(dict.fromkeys(names))[:_FIELD_COLUMNS])


def errors(reader: Explorer, address: Address) -> Page:
    groups = paged(reader.errors(**address.filters), address)
    return Page("errors.html", groups=groups, choices=filter_choices(reader))


def waiting(reader: Explorer, address: Address) -> Page:
    return Page(
        "waiting.html",
        pending=reader.waiting(**window(address), **address.filters),
        answered=reader.waiting(answered=True, **window(address), **address.filters),
        choices=filter_choices(reader),
    )


def rejected(reader: Explorer, address: Address) -> Page:
    return Page("rejected.html", lines=reader.rejected_lines(**window(address), most_bytes=1000))
