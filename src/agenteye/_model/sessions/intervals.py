"""Measure time that may overlap, such as parallel waits."""

from dataclasses import dataclass, field

_REMEMBERED = 100


@dataclass(slots=True)
class Coverage:
    """The total length of the union of intervals that are added in order of their ends.

    The newest disjoint intervals are remembered, and a new one reaches back no further than those.
    """

    floor: int = 0  # Time before this does not count.
    total: int = 0
    intervals: list[tuple[int, int]] = field(default_factory=list)

    def add(self, start: int, end: int) -> None:
        start = max(start, self.floor)
        if start >= end:
            return
        intervals = self.intervals
        while intervals and intervals[-1][1] >= start:
            old_start, old_end = intervals.pop()
            self.total -= old_end - old_start
            start = min(start, old_start)
        intervals.append((start, end))
        self.total += end - start
        if len(intervals) > _REMEMBERED:
            self.floor = intervals.pop(0)[1]

    def total_with(self, start: int | None, end: int) -> int:
        """What the total would be with one more interval, if there is one."""
        if start is None:
            return self.total
        copy = Coverage(self.floor, self.total, self.intervals.copy())
        copy.add(start, end)
        return copy.total
