"""The geometry of charts over time, in percent, for `parts/chart.html` to draw."""

import math
from collections.abc import Callable, Iterator, Mapping
from datetime import time
from typing import Any, NamedTuple

from agenteye._base.buckets import Buckets, cut
from agenteye._base.quantities import DAY, MINUTE
from agenteye._dashboard.captions import period_text, round_text, shown_time, shown_zone

_FEWEST_BUCKETS = 24  # So that a short period does not get very wide bars.

Format = Callable[[Any], str]
Link = Callable[[int, int], str]  # From a bucket's start and end to a URL.


class Series(NamedTuple):
    name: str
    colour: str  # A class of the style sheet.
    values: Mapping[int, float]  # By bucket.
    narrowing: str = ""  # A query that narrows a column's link down to this series.
    narrowing_if_any: str = ""  # A further one, for a bucket whose value is not 0.

    def query(self, place: int) -> str:
        return "&".join(filter(None, [self.narrowing, self.narrowing_if_any if self.values[place] else ""]))


class Mark(NamedTuple):
    series: Series
    text: str
    narrowing: str
    y: float
    height: float = 0  # Of a bar.
    previous_y: float | None = None  # Of a line that has a point in the bucket before.


class TimeColumn(NamedTuple):
    x: float
    time: str
    link: str
    marks: list[Mark]


class Chart(NamedTuple):
    title: str
    is_stacked: bool
    series: list[Series]
    columns: list[TimeColumn]
    column_width: float
    bottom: str  # The values at the edges.
    top: str
    ticks: list[tuple[float, str]]


def stacked(title: str, period: Buckets, series: list[Series], text: Format, link: Link) -> Chart:
    totals = (sum(one.values.get(place, 0) for one in series) for place in range(len(period.edges) - 1))
    top = _round_up(max(totals, default=0))

    def marks(place: int) -> Iterator[Mark]:
        y = 100.0
        for one in series:
            if height := 100 * one.values.get(place, 0) / top:
                y -= height
                yield Mark(one, text(one.values[place]), one.query(place), round(y, 2), round(height, 2))

    return _chart(title, period, series, marks, link, is_stacked=True, edges=("0", round_text(text(top))))


def lines(title: str, period: Buckets, series: list[Series], text: Format, link: Link) -> Chart:
    values = [0, *(value for one in series for value in one.values.values())]
    top, bottom = _round_up(max(values)), -_round_up(-min(values)) if min(values) < 0 else 0

    def y(one: Series, place: int) -> float | None:
        return round(100 * (top - one.values[place]) / (top - bottom), 2) if place in one.values else None

    def marks(place: int) -> Iterator[Mark]:
        for one in series:
            if (here := y(one, place)) is not None:
                yield Mark(one, text(one.values[place]), one.query(place), here, previous_y=y(one, place - 1))

    edges = text(bottom) if bottom else "0", round_text(text(top))
    return _chart(title, period, series, marks, link, is_stacked=False, edges=edges)


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit: float = 10 ** math.floor(math.log10(value))
    top = next((step * unit for step in (1, 1.5, 2, 3, 4, 5, 6, 8) if step * unit >= value), 10 * unit)
    return int(top) if top == int(top) else top


def _chart(
    title: str,
    period: Buckets,
    series: list[Series],
    marks: Callable[[int], Iterator[Mark]],
    link: Link,
    *,
    is_stacked: bool,
    edges: tuple[str, str],
) -> Chart:
    count, end = len(period.edges) - 1, period.edges[-1]
    slots = max(count, _FEWEST_BUCKETS)
    columns = []
    for place in sorted({place for one in series for place in one.values}):
        bucket = period.edges[place : place + 2]
        x = round(100 * (slots - count + place) / slots, 3)
        columns.append(TimeColumn(x, period_text(*bucket), link(*bucket), list(marks(place))))
    return Chart(
        title=title,
        is_stacked=is_stacked,
        series=[one for one in series if one.values],
        columns=columns,
        column_width=round(100 / slots, 3),
        bottom=edges[0],
        top=edges[1],
        ticks=list(_ticks(period.edges[0] - (slots - count) * period.width, end)),
    )


def _ticks(start: int, end: int) -> Iterator[tuple[float, str]]:
    """Round local times, clear of the edges."""
    times, step = cut(start, end, shown_zone.get(), about=6)
    for at in times:
        x = 100 * (at - start) / (end - start)
        if 5 < x < 95:
            shown = shown_time(at)
            clock = shown.strftime("%H:%M" if step >= MINUTE else "%H:%M:%S")
            # A whole date would run into its neighbours.
            day = f"{shown:%b} {shown.year if step > 60 * DAY else shown.day}"
            yield round(x, 2), day if shown.time() == time() else clock
