"""Lay a session out like a git history: rows in order of time, and a lane for each run of an agent."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from agenteye._dashboard.axis import Axis, Fold
from agenteye.read import TreeRow

ROW_HEIGHT = 28  # Pixels, as in the style sheet.
_MOST_LANES = 40  # Further agents share the last one.
_WIDEST_LANE, _WIDEST_GRAPH, _MARGIN = 14, 200, 8
_COLOURS = 6


class Line(NamedTuple):
    role: str  # "step", the "end" of an agent, or a "fold", which has no span.
    span: TreeRow | None
    passing: tuple[int, ...]  # The lanes that run through from top to bottom.
    lane: int | None = None  # None outside any agent.
    parent_lane: int | None = None  # What an agent branches from, or merges into.
    indent: int = 0  # How many calls the step is nested in.
    fold: Fold | None = None


class Graph:
    def __init__(self, tree: list[TreeRow], axis: Axis) -> None:
        self._owners = _owners(tree)
        self._lanes: dict[int, int] = {}  # By agent that is under way.
        self._users: Counter[int] = Counter()
        self._passing: tuple[int, ...] = ()
        self.lines: list[Line] = []
        for _, role, subject in _in_order(tree, axis):
            if isinstance(subject, Fold):
                self.lines.append(Line(role, None, self._passing, fold=subject))
            else:
                self.lines.append(self._begin(subject) if role == "step" else self._end(subject))
        last_lane = max(self._users, default=0)
        self._lane_width = min(_WIDEST_LANE, _WIDEST_GRAPH // max(1, last_lane))
        self.width = self.x(last_lane) + _MARGIN

    def take_lines(self) -> list[Line]:
        """Hand over the lines and forget them.

        Jinja keeps what a template was given until cycles are next collected.
        """
        lines, self.lines, self._owners = self.lines, [], {}
        return lines

    def x(self, lane: int | None) -> int:
        return _MARGIN + (lane or 0) * self._lane_width

    @staticmethod
    def colour(lane: int | None) -> str:
        return f"series-{(lane - 1) % _COLOURS}" if lane else "trunk"

    def strokes(self, line: Line) -> Iterator[tuple[str, str]]:
        """The colour and SVG path of each stroke in a row."""
        for lane in line.passing:
            yield self.colour(lane), f"M{self.x(lane)} 0V{ROW_HEIGHT}"
        if line.span is None or line.span.kind != "agent":
            return
        # An agent's end is drawn like its start, mirrored vertically.
        parent_side, own_side = (0, ROW_HEIGHT) if line.role == "step" else (ROW_HEIGHT, 0)
        x, middle = self.x(line.lane), ROW_HEIGHT // 2
        path = f"M{x} {own_side}V{middle}"
        if line.parent_lane is not None:
            parent_x = self.x(line.parent_lane)
            path += f"H{min(x, parent_x + 10)}Q{parent_x} {middle} {parent_x} {parent_side}"
        yield self.colour(line.lane), path

    def _begin(self, span: TreeRow) -> Line:
        owner, passing = self._owners[span.id], self._passing
        owner_lane = self._owner_lane(span)
        if span.kind != "agent":
            indent = span.depth - (owner.depth + 1 if owner else 0)
            return Line("step", span, passing, owner_lane, indent=indent)
        candidates = range(0 if owner_lane is None else owner_lane + 1, _MOST_LANES)
        lane = next((lane for lane in candidates if not self._users[lane]), _MOST_LANES - 1)
        self._lanes[span.id] = lane
        self._occupy(lane, 1)
        return Line("step", span, passing, lane, owner_lane)

    def _end(self, span: TreeRow) -> Line:
        lane = self._lanes.pop(span.id)
        self._occupy(lane, -1)
        merges = span.closer_id is not None
        return Line("end", span, self._passing, lane, self._owner_lane(span) if merges else None)

    def _owner_lane(self, span: TreeRow) -> int | None:
        owner = self._owners[span.id]
        return self._lanes.get(owner.id) if owner else None

    def _occupy(self, lane: int, change: int) -> None:
        self._users[lane] += change
        self._passing = tuple(+self._users)


def _owners(tree: list[TreeRow]) -> dict[int, TreeRow | None]:
    """By span, the nearest agent above it."""
    nearest: dict[int | None, TreeRow | None] = {None: None}  # Itself, for an agent.
    for span in tree:
        nearest[span.id] = span if span.kind == "agent" else nearest[span.parent_id]
    return {span.id: nearest[span.parent_id] for span in tree}


def _in_order(tree: list[TreeRow], axis: Axis) -> list[tuple[int, str, TreeRow | Fold]]:
    """Whatever the clocks said, a step comes after its parent's start and before its agent's end."""
    starts: dict[int | None, int] = {}
    for span in tree:
        starts[span.id] = max(span.start, starts.get(span.parent_id, 0))
    moments: list[tuple[int, str, TreeRow | Fold]] = [(starts[span.id], "step", span) for span in tree]
    latest: dict[int | None, int] = {}  # By span, the last start below it.
    for span in reversed(tree):
        last = max(starts[span.id], latest.get(span.id, 0))
        latest[span.parent_id] = max(last, latest.get(span.parent_id, 0))
        has_ended = span.closer_id or span.status not in ("running", "waiting")
        if span.kind == "agent" and has_ended and (span.end or 0) <= axis.until:
            moments.append((max(last, axis.ends[span.id]), "end", span))
    moments += [(fold.start, "fold", fold) for fold in axis.folds]
    return sorted(moments, key=lambda moment: moment[0])
