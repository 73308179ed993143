"""Exact percentiles of any number of calls, in eight bytes for each."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import orjson

# Some steps' durations, in microseconds and with commas between them.
LISTED = "group_concat(CAST(p.duration_ms * 1000 + 0.5 AS INT)) FILTER (WHERE p.duration_ms >= 0)"

_RUN_LENGTH = 200_000  # So many are sorted at once, as objects of 40 bytes.


class Durations:
    def __init__(self, lists: Iterable[str | None]) -> None:
        self._runs: list[Sequence[int]] = []
        run: list[int] = []
        for listed in filter(None, lists):
            if len(run) >= _RUN_LENGTH:
                self._runs.append(array("q", sorted(run)))
                run = []
            run += orjson.loads(f"[{listed}]")
        self._runs.append(sorted(run))
        self._count = sum(map(len, self._runs))

    def total_ms(self) -> float:
        return sum(map(sum, self._runs)) / 1000

    def percentile_ms(self, rank: int) -> float | None:
        """By nearest rank, so always a value that occurred."""
        return self._at(math.ceil(self._count * rank / 100)) / 1000 if self._count else None

    def _at(self, place: int) -> int:
        """The one that would have this place, from 1, if all were sorted."""
        if len(self._runs) == 1:
            return self._runs[0][place - 1]
        longest = max(run[-1] for run in self._runs)
        return bisect_left(range(longest), place, key=self._count_up_to)

    def _count_up_to(self, duration: int) -> int:
        return sum(bisect_right(run, duration) for run in self._runs)
