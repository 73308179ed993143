"""Match the events of one session into steps, and give each step its parent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agenteye._model.vocabulary import CLOSES, OPENS, PAIR_ID, WAITS, Event

MAX_ABANDONED = 100  # How many abandoned calls are remembered, in case their closers still come.

Key = tuple[str, str | None]  # A step's kind, and the id that ties its closer to its opener.


@dataclass(slots=True, eq=False)
class Step:
    """An opener with its closer, either of them alone, or an event that stands by itself."""

    kind: str  # A kind of pair, or the type of a single event, which is then the `closer`.
    opener: Event | None
    closer: Event | None = None
    parent: Step | None = None  # See `Pairing.enclosing`.
    agent: Step | None = None  # The agent run whose end abandons this call.
    abandoned: bool = False  # It was given up on. Stays true if the closer comes after all.
    state: Any = None  # For the reader's own use.
    calls: dict[Step, None] = field(default_factory=dict)  # An agent's open calls, oldest first.
    key: Key = ("", None)  # Once it has been opened.


class Pairing:
    """The open steps of one session. Give it the session's events in time order.

    Ids must be strings or absent. Only ids are read, so a caller may strip events of the rest. A caller
    that remembers the steps that have ended passes `ended_step`, which finds one by its span id.
    """

    __slots__ = ("_by_id", "_ended_step", "abandoned", "by_span", "count")

    def __init__(self, ended_step: Callable[[str], Step | None] | None = None) -> None:
        self._ended_step = ended_step
        self.count = 0  # Of open steps.
        self._by_id: dict[Key, list[Step]] = {}
        self.by_span: dict[str, Step] = {}  # Of two open steps with one span id, the newer.
        self.abandoned: list[Step] = []  # Oldest first. These no longer count as open.

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def __iter__(self) -> Iterator[Step]:
        return (step for steps in self._by_id.values() for step in steps)

    def add(self, event: Event) -> Step:
        """Return the step that the event opens, closes, repeats or is."""
        type_ = event["type"]
        if kind := OPENS.get(type_):
            repeated = self._newest((kind, event.get(PAIR_ID[kind])), event) if kind in WAITS else None
            return repeated or self.open(Step(kind, event, None, self.enclosing(event, kind)))
        kind = CLOSES.get(type_)
        step = self._opened(kind, event) if kind else None
        if step is None:
            return Step(kind or single_kind(type_), None, event, self.enclosing(event, kind))
        if step.abandoned:
            self.abandoned.remove(step)
        else:
            self.forget(step)
        step.closer = event
        return step

    def open(self, step: Step) -> Step:
        """Wait for the closer of a step that has its opener and parent."""
        kind, opener, parent = step.kind, step.opener, step.parent
        assert opener is not None
        if parent and kind != "agent" and kind not in WAITS:
            step.agent = agent = parent if parent.kind == "agent" else parent.agent
            if agent is not None:
                agent.calls[step] = None
        step.key = kind, opener.get(PAIR_ID[kind])
        self._by_id.setdefault(step.key, []).append(step)
        self.count += 1
        if span_id := opener.get("span_id"):
            self.by_span[span_id] = step
        return step

    def enclosing(self, event: Event, kind: str | None = None) -> Step | None:
        """The one rule for a step's parent.

        It is the step that the event names by `parent_span_id`, even if that has ended. Failing that, it is
        the newest open run of the event's agent, or for an agent, of its `parent_id`.
        """
        named = event.get("parent_span_id")
        if named:
            parent = self.by_span.get(named)
            if parent is None and self._ended_step:
                parent = self._ended_step(named)
            if parent:
                return parent
        agents = self._by_id.get(("agent", event.get("parent_id" if kind == "agent" else "agent_id")))
        return agents[-1] if agents else None

    def abandon_calls(self, agent: Step) -> list[Step]:
        """Give up on the calls that an ended agent left open, and return them."""
        calls = list(agent.calls)
        for call in calls:
            self.abandon(call)
        return calls

    def abandon(self, step: Step) -> None:
        """Treat an open step as ended. Its closer is still recognised for a while, unless it is an agent."""
        self.forget(step)
        step.abandoned = True
        if step.kind != "agent":
            self.abandoned.append(step)
            del self.abandoned[:-MAX_ABANDONED]

    def forget(self, step: Step) -> None:
        """Stop waiting for an open step's closer."""
        assert step.opener is not None
        steps = self._by_id[step.key]
        if steps[-1] is step:
            steps.pop()
        else:
            steps.remove(step)
        self.count -= 1
        if not steps:
            del self._by_id[step.key]
        span_id = step.opener.get("span_id", "")
        if self.by_span.get(span_id) is step:
            del self.by_span[span_id]
        if step.agent is not None:
            del step.agent.calls[step]

    def _opened(self, kind: str, closer: Event) -> Step | None:
        id_field = PAIR_ID[kind]
        key = kind, closer.get(id_field)
        span_id = closer.get("span_id")
        if span_id:
            step = self.by_span.get(span_id) or self._late(kind, closer, "span_id")
            if step and step.key == key:
                return step
        if kind == "agent":
            # Two runs of one agent differ by their span ids.
            runs = reversed(self._by_id.get(key, ()))
            return next(
                (run for run in runs if not (span_id and run.opener and "span_id" in run.opener)), None
            )
        if key[1] is None:
            return self._newest(key, closer) or self._late(kind, closer, id_field, "agent_id")
        return (
            self._newest(key, closer)
            or self._late(kind, closer, id_field, "agent_id")
            or self._by_id.get(key, (None,))[-1]
            or self._late(kind, closer, id_field)
            or self._newest((kind, None), closer)
        )

    def _late(self, kind: str, closer: Event, *names: str) -> Step | None:
        """The newest abandoned call that agrees with the closer in the named fields."""
        for call in reversed(self.abandoned):
            opener = call.opener
            if call.kind == kind and opener and all(opener.get(name) == closer.get(name) for name in names):
                return call
        return None

    def _newest(self, key: Key, event: Event) -> Step | None:
        """The newest open step of the event's own agent."""
        for step in reversed(self._by_id.get(key, ())):
            if step.opener and step.opener["agent_id"] == event["agent_id"]:
                return step
        return None


def single_kind(type_: str) -> str:
    """The kind of an event that stands alone is its type, unless a kind of pair has that name."""
    return f"{type_} event" if type_ in PAIR_ID else type_
