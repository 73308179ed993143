"""Calls grouped by one dimension, and the calls behind a group."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from agenteye._base.clock import format_timestamp
from agenteye._base.wording import count_text, duration_text
from agenteye._dashboard import charts
from agenteye._dashboard.address import Address
from agenteye._dashboard.captions import dollars_text, group_text, percent_text
from agenteye._dashboard.pages.page import Page, filter_choices, paged, window
from agenteye._dashboard.pages.step import one_liners
from agenteye._store.database import Store
from agenteye._store.queries.sessions import Row, field_names
from agenteye._store.queries.spans import list_calls
from agenteye._store.queries.stats import CALL_KINDS, TIME, Breakdown, chart_bucket, dimension

_DIMENSIONS = ("model", "tool", "hook", "agent", "environment")
_CHARTED_GROUPS = 5


def breakdown(store: Store, address: Address) -> Page:
    by, filters = dimension(address.get("by") or "model"), address.filters
    bucket = chart_bucket(store, filters, buckets=36)
    measured = Breakdown(store, filters, [by], bucket=bucket)
    groups = measured.rows([by])
    leaders = [group[by] for group in groups[:_CHARTED_GROUPS]]
    measured.lump(by, leaders)
    return Page(
        "breakdown.html",
        by=by,
        dimensions=list(dict.fromkeys([*_DIMENSIONS, *map(dimension, field_names(store, limit=20)), by])),
        groups=paged(groups, address),
        leaders=leaders,
        charts=_charts(address, by, leaders, measured.rows(), bucket),
        choices=filter_choices(store),
    )


def calls(store: Store, address: Address) -> Page:
    """With `by`, `value` names a group and `unset` the calls that lack the field. Otherwise it is all."""
    by, filters = dimension(address.get("by") or "model"), address.filters
    if by in CALL_KINDS:
        filters = replace(filters, type=[by])
    group: dict[str, str | None] = {}
    if address.all("value") or address.get("unset"):
        group[by] = None if address.get("unset") else address.get("value")
    found = list_calls(
        store,
        filters,
        group,
        failed=bool(address.get("failed")),
        slowest=address.get("sort") == "slowest",
        **window(address),
    )
    rows = [call | {"text": text} for call, text in zip(found, one_liners(store, found), strict=True)]
    return Page("calls.html", by=by, group=group, calls=rows, choices=filter_choices(store))


def _charts(
    address: Address, by: str, leaders: list[str], rows: list[Row], bucket: int
) -> list[charts.Chart]:
    if not rows:
        return []
    first, last = rows[0][TIME], rows[-1][TIME]
    period = charts.Period(first, bucket, (last - first) // bucket + 1)

    def series(measure: Callable[[Row], float | None]) -> list[charts.Series]:
        """One for each leader, and last the sum of the others."""
        values: list[defaultdict[int, float]] = [defaultdict(int) for _ in range(len(leaders) + 1)]
        for row in rows:
            if (value := measure(row)) is not None:
                rank = leaders.index(row[by]) if row[by] in leaders else -1
                values[rank][(row[TIME] - first) // bucket] += value
        named = [charts.Series(group_text(name), f"series-{n}", values[n]) for n, name in enumerate(leaders)]
        return [*named, charts.Series("others", "other", values[-1])]

    def calls_link(**more: str) -> Callable[[int, int], str]:
        return lambda start, end: address.to(
            "/calls", by=by, since=format_timestamp(start), until=format_timestamp(end), **more
        )

    failure_rates = series(lambda row: row["failure_rate"])[:-1]
    latencies = series(lambda row: row["p95_ms"])[:-1]
    made = [
        charts.stacked("Calls", period, series(lambda row: row["calls"]), count_text, calls_link()),
        charts.lines("Failure rate", period, failure_rates, percent_text, calls_link(failed="1")),
        charts.lines("p95 latency", period, latencies, duration_text, calls_link(sort="slowest")),
    ]
    if any(row["model_calls"] for row in rows):
        tokens = series(lambda row: row["input_tokens"] + row["output_tokens"])
        made.append(charts.stacked("Tokens", period, tokens, count_text, calls_link()))
        made.append(
            charts.stacked("Cost", period, series(lambda row: row["cost_usd"]), dollars_text, calls_link())
        )
    return made
