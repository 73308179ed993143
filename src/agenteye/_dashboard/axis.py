"""A session's time axis, on which long periods without work are folded."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from agenteye._base.quantities import MINUTE, SECOND, bucket_width
from agenteye._model.filters import CALL_KINDS
from agenteye._model.vocabulary import WAITS
from agenteye.read import TreeRow

_SHORTEST_FOLD = 15 * SECOND
_LONGEST_SILENCE = 5 * MINUTE  # Of a running step, which may well have died with its process.
_FOLD_SHARE, _ALL_FOLDS_SHARE = 5.0, 25.0  # Percent of the axis.
_THINNEST_BAR = 0.8
_TICKS = 5
_FINE_STEPS = [first * 10**power for power in (3, 4, 5) for first in (1, 2, 5)]  # Below a second.


class Fold(NamedTuple):
    start: int
    end: int
    reason: str  # "waiting" for a person, "idle" between turns, or "silent" since the last event.


class Axis:
    """For a part of a session, `since` and `until` cut off the steps that reach into other parts."""

    def __init__(
        self, tree: list[TreeRow], now: int, *, since: int | None = None, until: int | None = None
    ) -> None:
        self.until = until or math.inf
        self.ends = _ends(tree, now, until)
        self.start = since or min((span.start for span in tree), default=0)
        self.end = max(self.ends.values(), default=0)
        self.folds = [fold for fold in _folds(tree, self.ends, now) if fold.start >= self.start]
        self.worked = max(1, self.end - self.start - sum(fold.end - fold.start for fold in self.folds))
        fold_share = min(_FOLD_SHARE, _ALL_FOLDS_SHARE / max(1, len(self.folds)))
        self._scale: float = (100 - fold_share * len(self.folds)) / self.worked
        # The corners of the line that maps times to positions.
        self._times: list[int] = [self.start]
        self._positions = [0.0]
        for fold in self.folds:
            left = self._positions[-1] + (fold.start - self._times[-1]) * self._scale
            self._times += fold.start, fold.end
            self._positions += left, left + fold_share

    def position(self, at: int) -> float:
        """In percent."""
        at = max(at, self.start)
        corner = bisect_right(self._times, at) - 1
        scale = self._scale
        if corner % 2:
            width = self._positions[corner + 1] - self._positions[corner]
            scale = width / (self._times[corner + 1] - self._times[corner])
        return self._positions[corner] + (at - self._times[corner]) * scale

    def extent(self, start: int, end: int) -> tuple[float, float]:
        """A bar's left edge and width."""
        left = min(self.position(start), 100 - _THINNEST_BAR)
        return round(left, 2), round(max(self.position(end) - left, _THINNEST_BAR), 2)

    def ticks(self) -> Iterator[tuple[float, float]]:
        """Positions, and the milliseconds up to them without the folds."""
        for worked in _round_times(self.worked):
            at = self.start + worked
            for fold in self.folds:
                if fold.start < at:
                    at += fold.end - fold.start
            yield round(self.position(at), 2), worked / 1000


class Lengths:
    """In place of an axis: every bar starts at the left, and the longest call fills the width."""

    def __init__(self, tree: list[TreeRow], axis: Axis) -> None:
        calls = (span for span in tree if span.kind in CALL_KINDS and span.closer_id)
        self.longest = max((axis.ends[span.id] - span.start for span in calls), default=0) or axis.worked

    def extent(self, start: int, end: int) -> tuple[float, float]:
        return 0, round(min(max(100 * (end - start) / self.longest, _THINNEST_BAR), 100), 2)

    def ticks(self) -> Iterator[tuple[float, float]]:
        return ((round(100 * at / self.longest, 2), at / 1000) for at in _round_times(self.longest))


def _round_times(length: int) -> range:
    fine = (step for step in _FINE_STEPS if step * _TICKS >= length)
    return range(0, round(length * 0.95), next(fine, bucket_width(length, _TICKS)))


def _ends(tree: list[TreeRow], now: int, until: int | None) -> dict[int, int]:
    """By span, where its bar ends. One that was left unfinished lasts as long as its children."""
    ends: dict[int, int] = {}
    children_end: dict[int | None, int] = {}
    for span in reversed(tree):
        end = span.end or (now if span.status in ("running", "waiting") else children_end.get(span.id, 0))
        ends[span.id] = end = max(min(end, until or end), span.start)
        children_end[span.parent_id] = max(end, children_end.get(span.parent_id, 0))
    return ends


def _folds(tree: list[TreeRow], ends: dict[int, int], now: int) -> Iterator[Fold]:
    around_waits: set[int | None] = set()
    changes: defaultdict[int, list[tuple[str, int]]] = defaultdict(list)
    for span in reversed(tree):
        if span.kind in WAITS or span.id in around_waits:
            around_waits.add(span.parent_id)
        activity = _activity(span, span.id in around_waits)
        changes[span.start].append((activity, 1))
        changes[ends[span.id]].append((activity, -1))
    pauses = {span.start for span in tree if span.kind == "human_pause"}
    under_way: Counter[str] = Counter()
    for start, end in pairwise(sorted(changes)):
        for activity, change in changes[start]:
            under_way[activity] += change
        if end - start < _SHORTEST_FOLD:
            continue
        if not under_way["work"] and (under_way["wait"] or start in pauses):
            yield Fold(start, end, "waiting")
        elif not under_way["work"] and not under_way["frame"]:
            yield Fold(start, end, "idle")
        elif end == now and end - start > _LONGEST_SILENCE:
            yield Fold(start, end, "silent")


def _activity(span: TreeRow, holds_a_wait: bool) -> str:
    if span.kind in WAITS:
        return "wait"
    return "frame" if holds_a_wait or span.kind == "agent" or span.status == "unfinished" else "work"
