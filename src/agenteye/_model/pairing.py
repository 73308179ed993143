"""Match the events of one session into steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agenteye._model.vocabulary import CLOSES, OPENS, PAIR_ID, WAITS, Event


@dataclass(slots=True, eq=False)
class Step:
    """An opener with its closer, either of them alone, or an event that stands by itself."""

    kind: str  # A kind of pair, or the type of a single event, which is then the `closer`.
    opener: Event | None
    closer: Event | None = None
    parent: Step | None = None  # The step that was open around this one, if any.
    agent: Step | None = None  # The agent run whose end abandons this call.
    abandoned: bool = False  # Its agent ended first.
    state: Any = None  # For the reader's own use.
    calls: dict[Step, None] = field(default_factory=dict)  # An agent's open calls, oldest first.


class Pairing:
    """The open steps of one session. Give it the session's events in time order.

    Ids must be strings or absent. Only ids are read, so a caller may strip events of the rest.
    """

    __slots__ = ("_by_id", "_by_span")

    def __init__(self) -> None:
        self._by_id: dict[tuple[str, str | None], list[Step]] = {}
        self._by_span: dict[str, Step] = {}

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def __iter__(self) -> Iterator[Step]:
        return (step for steps in self._by_id.values() for step in steps)

    def add(self, event: Event) -> Step:
        """Return the step that the event opens, closes, repeats or is."""
        type_ = event["type"]
        if kind := OPENS.get(type_):
            return self._open(kind, event)
        kind = CLOSES.get(type_)
        step = self._opened(kind, event) if kind else None
        if step is None:
            return Step(kind or type_, None, event, self._parent(kind, event))
        self.forget(step)
        step.closer = event
        return step

    def abandon_calls(self, agent: Step) -> list[Step]:
        """Give up on the calls that an ended agent left open, and return them."""
        calls = list(agent.calls)
        for call in calls:
            self.forget(call)
            call.abandoned = True
        return calls

    def forget(self, step: Step) -> None:
        """Stop waiting for an open step's closer."""
        assert step.opener is not None
        key = step.kind, step.opener.get(PAIR_ID[step.kind])
        steps = self._by_id[key]
        if steps[-1] is step:
            steps.pop()
        else:
            steps.remove(step)
        if not steps:
            del self._by_id[key]
        self._by_span.pop(step.opener.get("span_id", ""), None)
        if step.agent is not None:
            del step.agent.calls[step]

    def _open(self, kind: str, event: Event) -> Step:
        key = kind, event.get(PAIR_ID[kind])
        if kind in WAITS and (repeated := self._newest(key, event["agent_id"])):
            return repeated
        step = Step(kind, event, None, self._parent(kind, event))
        if kind != "agent" and kind not in WAITS and (parent := step.parent):
            step.agent = parent if parent.kind == "agent" else parent.agent
            if step.agent is not None:
                step.agent.calls[step] = None
        self._by_id.setdefault(key, []).append(step)
        if span_id := event.get("span_id"):
            self._by_span[span_id] = step
        return step

    def _opened(self, kind: str, closer: Event) -> Step | None:
        span_id = closer.get("span_id")
        step = self._by_span.get(span_id or "")
        key = kind, closer.get(PAIR_ID[kind])
        if step and step.opener and (step.kind, step.opener.get(PAIR_ID[kind])) == key:
            return step
        agent_id = closer["agent_id"]
        if kind == "agent":
            step = self._newest(key, agent_id)
            # Two runs of one agent differ by their span ids.
            return None if span_id and step and step.opener and step.opener.get("span_id") else step
        if key[1] is not None and (steps := self._by_id.get(key)):
            return self._newest(key, agent_id) or steps[-1]
        return self._newest((kind, None), agent_id)

    def _parent(self, kind: str | None, event: Event) -> Step | None:
        if parent := self._by_span.get(event.get("parent_span_id", "")):
            return parent
        agent_id = event.get("parent_id" if kind == "agent" else "agent_id")
        agents = self._by_id.get(("agent", agent_id))
        return agents[-1] if agents else None

    def _newest(self, key: tuple[str, str | None], agent_id: str) -> Step | None:
        for step in reversed(self._by_id.get(key, ())):
            if step.opener and step.opener["agent_id"] == agent_id:
                return step
        return None
