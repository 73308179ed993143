"""Two groups of turns side by side, with the interval of each difference."""

from typing import NamedTuple

from agenteye._analysis import comparison_text
from agenteye._analysis.comparison import FIGURES
from agenteye._base.errors import UserError
from agenteye._dashboard.address import Address, Change
from agenteye._dashboard.pages.page import Page, filter_choices, recent_period
from agenteye._explorer import Explorer
from agenteye.read import ComparisonRow

_BUILT_IN_FIELDS = ("environment", "agent", "model")
_MOST_VALUES = 5000  # Suggested as one types. Any other can be typed whole.
_REACH = 45  # How far from the middle an interval may be drawn, in percent.
_SESSION_ORDERS = {
    "failure_rate": "errors",
    "errors": "errors",
    "cost_usd": "cost",
    "duration_ms": "duration",
    "tokens": "tokens",
}


class Interval(NamedTuple):
    """In percent of its drawing, whose middle is no change. Each metric has a scale of its own."""

    low: float
    difference: float
    high: float


class MetricLine(NamedTuple):
    row: ComparisonRow
    interval: Interval | None
    verdict: str
    judgement: str  # "better", "worse", "unclear", or "moved" if nobody said which way is better.
    worst_first: dict[str, Change]  # How to sort its sessions.


def compare(reader: Explorer, address: Address) -> Page:
    field, at = address.get("field"), address.get("at")
    values, a, b = _sides(reader, address)
    rows, mistake = [], None
    try:
        if (a and b) if field else at:
            sides, time = ((field, a, b), None) if field else ((), at)
            rows = reader.compare(*sides, at=time, pair_by=address.get("pair_by") or None, **address.filters)
    except UserError as error:
        if error.__cause__:  # The store's fault, which no other choice would mend.
            raise
        mistake = error

    def sessions_link(side: int, case: str | None = None, path: str = "/sessions", **more: Change) -> str:
        where = address.all("where") + ([] if case is None else [f"{address.get('pair_by')}={case}"])
        if not field:
            where.append(f"started_at{('<', '>=')[side]}{at}")
        elif field in ("environment", "agent"):
            more[field] = (a, b)[side]
        else:
            where = [*(each for each in where if not each.startswith(f"{field}=")), f"{field}={(a, b)[side]}"]
        return address.to(path, where=where, **more)

    scores = reader.names.scores()
    return Page(
        "compare.html",
        field=field,
        custom_fields=reader.names.fields(),
        built_in_fields=_BUILT_IN_FIELDS,
        values=values,
        sides=(a, b) if field else ("Before", "After"),
        lines=[_line(row, scores) for row in rows if row.count_a or row.count_b],
        rows=rows,
        mistake=mistake,
        sessions_link=sessions_link,
        words=comparison_text,
        choices=filter_choices(reader, address),
    )


def changes(reader: Explorer, address: Address) -> Page | None:
    """Finding them may take longer than the table, so the page's script asks for them after it."""
    if not address.get("changes"):
        return None
    _, a, b = _sides(reader, address)
    sides, time = ((field, a, b), None) if (field := address.get("field")) else ((), address.get("at"))
    found = reader.changes(*sides, at=time, **address.filters)
    return Page("parts/changes.html", changes=found, words=comparison_text)


def _sides(reader: Explorer, address: Address) -> tuple[list[str], str, str]:
    """The field's values, and those of A and B. If it has only two, they need not be chosen."""
    values = _values(reader, address, field) if (field := address.get("field")) else []
    usual = values if len(values) == 2 else ["", ""]
    return values, address.get("a") or usual[0], address.get("b") or usual[1]


def _values(reader: Explorer, address: Address, field: str) -> list[str]:
    """In the order in which they first appeared, so that the older of two releases is A."""
    if field == "model":
        filters = recent_period(reader, address).filters
        edges = reader.figures.buckets(about=500, **filters).edges
        models = reader.figures.breakdown(["model"], edges=edges, **filters).rows()
        return list(dict.fromkeys(row.group["model"] for row in models if row.group["model"]))
    label = "agent_id" if field == "agent" else field.removeprefix("field:")
    return reader.names.values_by_age(label, limit=_MOST_VALUES)


def _line(row: ComparisonRow, scores: list[str]) -> MetricLine:
    order: dict[str, Change] = {}  # The share of one category has none.
    if row.metric in FIGURES:
        order = {"sort": _SESSION_ORDERS.get(row.metric)}
    elif row.metric in scores:
        is_highest_first = row.better == "lower" if row.better else row.verdict == "higher"
        order = {"sort": row.metric, "order": None if is_highest_first else "asc"}
    if row.verdict not in ("higher", "lower"):
        tone = "unclear"
    elif row.better is None:
        tone = "moved"
    else:
        tone = "better" if row.verdict == row.better else "worse"
    return MetricLine(row, _interval(row), comparison_text.verdict_text(row), tone, order)


def _interval(row: ComparisonRow) -> Interval | None:
    if row.low is None or row.high is None or row.difference is None:
        return None
    reach = max(abs(row.low), abs(row.high)) or 1
    return Interval(*(round(50 + _REACH * end / reach, 2) for end in (row.low, row.difference, row.high)))
