"""A part of a session as rows of steps. Only the rows near those on screen are read and sent."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from agenteye._analysis.gist import step_line
from agenteye._base.quantities import now
from agenteye._base.wording import one_line
from agenteye._dashboard.axis import Axis, Lengths
from agenteye._dashboard.graph import Graph, Line
from agenteye._dashboard.markup import without_colours
from agenteye._dashboard.retries import attempts_by_call
from agenteye._explorer import Explorer
from agenteye._model.content import WITHHELD
from agenteye.read import SpanRow, StepEvents

PAGE_EVENTS = 20_000
CHUNK_LINES = 100
_SLIVER = 0.03  # If no call takes this share of the axis, bars show lengths alone.


class Chunk(NamedTuple):
    length: int
    lines: list[tuple[Line, str]]  # Each with its text. Empty if the chunk is out of sight.


class Timeline:
    """`bars` is "time" or "length", or else is chosen to suit the session."""

    def __init__(self, reader: Explorer, session_id: str, part: range, bars: str = "") -> None:
        self._reader = reader
        self.now = now()
        tree = reader.timeline.tree(session_id, part)
        since, until = reader.timeline.period(session_id, part)
        self.axis = Axis(tree, self.now, since=since, until=until)
        self.attempts = attempts_by_call(tree)
        folded = {step.id for some in self.attempts.values() for step in some} - {
            step.parent_id for step in tree
        }
        self.graph = Graph([step for step in tree if step.id not in folded], self.axis)
        lengths = Lengths(tree, self.axis)
        self.bars = bars or ("length" if lengths.longest < _SLIVER * self.axis.worked else "time")
        self.scale = lengths if self.bars == "length" else self.axis
        self.has_one_agent = len({span.agent_id for span in tree}) == 1

    def chunks(self, wanted: Container[str] | None = None, selected_id: int | None = None) -> Iterator[Chunk]:
        """Call it once. With `wanted`, only those of its numbers or near the selected step have lines."""
        lines = self.graph.take_lines()
        for number, start in enumerate(range(0, len(lines), CHUNK_LINES)):
            some = lines[start : start + CHUNK_LINES]
            near = lines[max(0, start - CHUNK_LINES // 2) : start + CHUNK_LINES * 3 // 2]
            is_selected = any(line.span and line.span.id == selected_id for line in near)
            is_shown = wanted is None or str(number) in wanted or is_selected
            yield Chunk(len(some), self._with_texts(some) if is_shown else [])

    def _with_texts(self, lines: list[Line]) -> list[tuple[Line, str]]:
        """An agent has two rows: one for its goal, and one for its end."""
        texts, steps = [""] * len(lines), {}
        for place, line in enumerate(lines):
            if line.span is None:
                continue
            if line.role == "end":
                steps[place] = replace(line.span, opener_id=None)
            elif line.span.kind == "agent":
                texts[place] = self._goal(line.span)
            else:
                steps[place] = line.span
        for place, text in zip(steps, step_texts(self._reader, steps.values()), strict=True):
            texts[place] = text
        return list(zip(lines, texts, strict=True))

    def _goal(self, agent: SpanRow) -> str:
        """An agent's goal, from either of its events. A turn without one shows its user's message."""
        (step,) = self._reader.with_events([agent])
        goal = next((event["goal"] for event in step.events if event.get("goal")), None)
        if goal is None:
            turn = self._reader.find.turn(agent.id)
            goal = turn.input if turn else None
        return one_line(goal or _lack(step))


def step_texts(reader: Explorer, spans: Iterable[SpanRow]) -> Iterator[str]:
    """What each step was about, in one line."""
    for step in reader.with_events(map(_without_needless_opener, spans)):
        text = step_line(vars(step.span) | {"input_tokens": None, "cost_usd": None}, step.events)
        yield without_colours(text) or _lack(step)


def _without_needless_opener(span: SpanRow) -> SpanRow:
    """A model request repeats a whole conversation, and what matters about a hook is its decision."""
    is_told_by_its_end = span.kind in ("model", "hook") and span.closer_id is not None
    return replace(span, opener_id=None) if is_told_by_its_end else span


def _lack(step: StepEvents) -> str:
    return WITHHELD if any("content_withheld" in event for event in step.events) else ""
