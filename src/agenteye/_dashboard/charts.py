"""The geometry of charts over time, in percent, for `parts/chart.html` to draw."""

import math
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from agenteye._base.quantities import bucket_width
from agenteye._dashboard.captions import clock_text, round_text, shown_time

_FEWEST_BUCKETS = 24  # So that a short period does not make slabs.
_DAY = 86400 * 10**6

Format = Callable[[Any], str]
Link = Callable[[int, int], str]  # From a bucket's start and end to a URL.


class Period(NamedTuple):
    start: int
    width: int  # Of a bucket.
    buckets: int


class Series(NamedTuple):
    name: str
    colour: str  # A class of the style sheet.
    values: Mapping[int, float]  # By bucket.


class Mark(NamedTuple):
    colour: str
    y: float
    height: float = 0  # Of a bar.
    previous_y: float | None = None  # Of a line that has a point in the bucket before.


class Column(NamedTuple):
    x: float
    title: str
    link: str
    marks: list[Mark]


class Chart(NamedTuple):
    title: str
    is_stacked: bool
    series: list[Series]
    columns: list[Column]
    column_width: float
    top: str  # The value at the top edge.
    ticks: list[tuple[float, str]]


def stacked(title: str, period: Period, series: list[Series], text: Format, link: Link) -> Chart:
    totals = (sum(one.values.get(place, 0) for one in series) for place in range(period.buckets))
    top = _round_up(max(totals, default=0))

    def marks(place: int) -> Iterator[Mark]:
        y = 100.0
        for one in series:
            if height := 100 * one.values.get(place, 0) / top:
                y -= height
                yield Mark(one.colour, round(y, 2), round(height, 2))

    return _chart(title, True, period, series, marks, text, top, link)


def lines(title: str, period: Period, series: list[Series], text: Format, link: Link) -> Chart:
    top = _round_up(max((value for one in series for value in one.values.values()), default=0))

    def y(one: Series, place: int) -> float | None:
        return round(100 - 100 * one.values[place] / top, 2) if place in one.values else None

    def marks(place: int) -> Iterator[Mark]:
        for one in series:
            if (here := y(one, place)) is not None:
                yield Mark(one.colour, here, previous_y=y(one, place - 1))

    return _chart(title, False, period, series, marks, text, top, link)


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    unit: float = 10 ** math.floor(math.log10(value))
    top = next(step * unit for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if step * unit >= value)
    return int(top) if top == int(top) else top


def _chart(
    title: str,
    is_stacked: bool,
    period: Period,
    series: list[Series],
    marks: Callable[[int], Iterator[Mark]],
    text: Format,
    top: float,
    link: Link,
) -> Chart:
    slots = max(period.buckets, _FEWEST_BUCKETS)
    end = period.start + period.buckets * period.width
    left = end - slots * period.width
    columns = []
    for place in sorted({place for one in series for place in one.values}):
        start = period.start + place * period.width
        values = [f"{one.name}: {text(one.values[place])}" for one in series if place in one.values]
        x = round(100 * (start - left) / (end - left), 3)
        tip = "\n".join([clock_text(start), *values])
        columns.append(Column(x, tip, link(start, start + period.width), list(marks(place))))
    drawn = [one for one in series if one.values]
    return Chart(
        title, is_stacked, drawn, columns, 100 / slots, round_text(text(top)), list(_ticks(left, end))
    )


def _ticks(start: int, end: int) -> Iterator[tuple[float, str]]:
    """Round local times, clear of the edges."""
    step = bucket_width(end - start, 6)
    offset = (shown_time(end).utcoffset() or timedelta()) // timedelta(microseconds=1)
    for at in range(start - (start + offset) % step, end, step):
        if 5 < (x := 100 * (at - start) / (end - start)) < 95:
            is_midnight = (at + offset) % _DAY == 0
            pattern = "%b %-d" if is_midnight else "%H:%M" if step >= 60 * 10**6 else "%H:%M:%S"
            yield round(x, 2), shown_time(at).strftime(pattern)
