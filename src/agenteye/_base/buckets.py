"""Cut a period into the round minutes, hours or days of a time zone, for charts."""

from datetime import timedelta
from typing import NamedTuple

from agenteye._base.clock import EPOCH, MICROSECOND
from agenteye._base.quantities import HOUR, Zone, bucket_width, parse_time, time_in

_LATEST = parse_time("9000-01-01")  # So that the last bucket ends within the calendar.


class Buckets(NamedTuple):
    edges: list[int]  # Where each begins, and where the last ends.
    width: int  # Of each, unless the clocks change in it.

    def between(self, first: int, last: int) -> "Buckets":
        """Those at some places, both included."""
        return Buckets(self.edges[first : last + 2], self.width)


def cut(first: int, last: int, zone: Zone, *, about: int) -> Buckets:
    """About so many buckets, or fewer, that hold both times."""
    first, last = (min(max(time, 0), _LATEST) for time in (first, last))
    width = bucket_width(last - first, about)
    offset = (time_in(zone, first).utcoffset() or timedelta()) // MICROSECOND
    on_the_wall = first + offset - (first + offset) % width
    edges: list[int] = []
    while not edges or edges[-1] <= last:
        if width <= HOUR:  # An hour that comes twice gets two buckets.
            edges.append(on_the_wall - offset)
        else:
            edges.append(parse_time(EPOCH.replace(tzinfo=None) + on_the_wall * MICROSECOND, zone))
        on_the_wall += width
    return Buckets(sorted(set(edges)), width)
