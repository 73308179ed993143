"""The calls behind a row, a cell or a mark of the breakdown, and the members of an error group."""

from agenteye._dashboard.address import Address, Change
from agenteye._dashboard.pages.page import Page, filter_choices, recent_period, window
from agenteye._dashboard.timeline import step_texts
from agenteye._explorer import Explorer, OtherThan, dimension
from agenteye._model.filters import CALL_KINDS
from agenteye.read import Group

_ORDERS = {"slowest": "duration", "costliest": "cost"}


def calls(reader: Explorer, address: Address) -> Page:
    by, error_group = dimension(address.get("by") or "model"), address.get("error") or None
    period = recent_period(reader, address, errors=error_group is not None)
    filters, group = period.filters, _group(address, by)
    kinds = [name for name in (by, address.get("across")) if name in CALL_KINDS]
    if kinds and not error_group:
        filters["type"] = kinds
    within = None if error_group else group  # An error group also holds failures that are not calls.
    found = reader.spans(
        group=within,
        error_group=error_group,
        sort=_ORDERS.get(address.get("sort"), "started"),
        **window(address),
        **filters,
    )
    return Page(
        "calls.html",
        by=by,
        group=group,
        period=period,
        count=reader.figures.count_spans(group=within, error_group=error_group, **filters),
        calls=list(zip(found, step_texts(reader, found), strict=True)),
        choices=filter_choices(reader, address),
    )


def naming(value: str | OtherThan | None, prefix: str = "") -> dict[str, Change]:
    """The parameters that name a group. The second dimension of a two-way table has the prefix `across_`."""
    if isinstance(value, OtherThan):
        named = [each for each in value.values if each is not None]
        return {"not": named, "not_unset": 1 if None in value.values else None}
    return {f"{prefix}unset": 1} if value is None else {f"{prefix}value": value}


def _group(address: Address, by: str) -> Group:
    """The reverse of `naming`."""
    group: dict[str, str | OtherThan | None] = {}
    for name, prefix in (by, ""), (dimension(address.get("across")), "across_"):
        if name and address.get(f"{prefix}unset"):
            group[name] = None
        elif name and address.all(f"{prefix}value"):
            group[name] = address.get(f"{prefix}value")
    left_out = [*address.all("not"), *(None for _ in address.all("not_unset"))]
    return group | {by: OtherThan(left_out)} if left_out else group
