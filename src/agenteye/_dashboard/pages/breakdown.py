"""Calls grouped by one dimension, and the calls behind a group."""

from collections import defaultdict
from collections.abc import Callable

from agenteye._base.clock import format_timestamp
from agenteye._base.wording import count_text, duration_text
from agenteye._dashboard import charts
from agenteye._dashboard.address import Address
from agenteye._dashboard.captions import dollars_text, group_text, percent_text
from agenteye._dashboard.pages.page import Page, filter_choices, paged, window
from agenteye._dashboard.pages.step import one_liners
from agenteye._model.filters import CALL_KINDS
from agenteye.read import (
    BUCKET,
    Explorer,
    StatsRow,
    dimension,
    field_dimension,
)

_DIMENSIONS = ("model", "tool", "hook", "agent", "environment")
_CHARTED_GROUPS = 5


def breakdown(reader: Explorer, address: Address) -> Page:
    by, filters = dimension(address.get("by") or "model"), address.filters
    bucket = reader.chart_bucket(buckets=36, **filters)
    measured = reader.breakdown([by], bucket=bucket, **filters)
    groups = measured.rows([by])
    leaders = [group.group[by] for group in groups[:_CHARTED_GROUPS]]
    measured.lump(by, leaders)
    return Page(
        "breakdown.html",
        by=by,
        dimensions=list(dict.fromkeys([*_DIMENSIONS, *map(field_dimension, reader.field_names()), by])),
        groups=paged(groups, address),
        leaders=leaders,
        charts=_charts(address, by, leaders, measured.rows(), bucket),
        choices=filter_choices(reader),
    )


def calls(reader: Explorer, address: Address) -> Page:
    """With `by`, `value` names a group and `unset` the calls that lack the field. Otherwise it is all."""
    by, filters = dimension(address.get("by") or "model"), address.filters
    if by in CALL_KINDS:
        filters = filters | {"type": by}
    group: dict[str, str | None] = {}
    if address.all("value") or address.get("unset"):
        group[by] = None if address.get("unset") else address.get("value")
    sort = "duration" if address.get("sort") == "slowest" else "started"
    found = reader.spans(group=group, sort=sort, **window(address), **filters)
    rows = list(zip(found, one_liners(reader, found), strict=True))
    return Page("calls.html", by=by, group=group, calls=rows, choices=filter_choices(reader))


def _charts(
    address: Address, by: str, leaders: list[str], rows: list[StatsRow], bucket: int
) -> list[charts.Chart]:
    if not rows:
        return []
    first, last = rows[0].group[BUCKET], rows[-1].group[BUCKET]
    period = charts.Period(first, bucket, (last - first) // bucket + 1)

    def series(measure: Callable[[StatsRow], float | None]) -> list[charts.Series]:
        """One for each leader, and last the sum of the others."""
        values: list[defaultdict[int, float]] = [defaultdict(int) for _ in range(len(leaders) + 1)]
        for row in rows:
            if (value := measure(row)) is not None:
                rank = leaders.index(row.group[by]) if row.group[by] in leaders else -1
                values[rank][(row.group[BUCKET] - first) // bucket] += value
        named = [charts.Series(group_text(name), f"series-{n}", values[n]) for n, name in enumerate(leaders)]
        return [*named, charts.Series("others", "other", values[-1])]

    def calls_link(**more: str) -> Callable[[int, int], str]:
        def link(start: int, end: int) -> str:
            # A period would also hold the calls that started before it, and are in an earlier bar.
            since, until = format_timestamp(start), format_timestamp(end)
            where = [*address.all("where"), f"started_at>={since}", f"started_at<{until}"]
            return address.to("/calls", by=by, where=where, since=address.get("since") or since, **more)

        return link

    failure_rates = series(lambda row: row.failure_rate)[:-1]
    latencies = series(lambda row: row.p95_ms)[:-1]
    made = [
        charts.stacked("Calls", period, series(lambda row: row.calls), count_text, calls_link()),
        charts.lines("Failure rate", period, failure_rates, percent_text, calls_link(failed="1")),
        charts.lines("p95 latency", period, latencies, duration_text, calls_link(sort="slowest")),
    ]
    if any(row.model_calls for row in rows):
        tokens = series(lambda row: row.input_tokens + row.output_tokens)
        made.append(charts.stacked("Tokens", period, tokens, count_text, calls_link()))
        made.append(
            charts.stacked("Cost", period, series(lambda row: row.cost_usd), dollars_text, calls_link())
        )
    return made
