"""Make events from the fields and the position of a step."""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from agenteye._base.clock import format_timestamp
from agenteye._model.content import withhold_content
from agenteye._model.vocabulary import BLANKS, DEFAULT_AGENT, Event
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.tree import Node

MODEL_EVENTS, TOOL_EVENTS = ("model_request", "model_response"), ("tool_use", "tool_result")


class Position(NamedTuple):
    """Where an event goes: its session, its agent, and the span above it."""

    session_id: str
    agent_id: str | None
    trace_id: str
    parent_span_id: str | None


class Opener(NamedTuple):
    """One that was written while its span was open."""

    span_id: str
    position: Position
    field_names: Collection[str]
    tool_call_id: str | None


class Writer:
    def __init__(self, withheld_by: str | None) -> None:
        self.withheld_by = withheld_by  # The setting that would keep content, or None to keep it.
        self.written: deque[tuple[Event, Node]] = deque()  # Each event with its span's node, to be taken.

    def event(self, type_: str, node: Node, position: Position, time_ns: int, fields: Event) -> None:
        session_id, agent_id, trace_id, parent_span_id = position
        event = BLANKS[type_].copy()
        event["timestamp"] = format_timestamp(time_ns // 1000)
        event["session_id"] = session_id
        event["agent_id"] = agent_id or node.reading.facts.get("agent") or DEFAULT_AGENT
        event |= fields
        event["trace_id"] = trace_id
        if parent_span_id is not None:
            event["parent_span_id"] = parent_span_id
        if self.withheld_by is not None:
            event = withhold_content(event, self.withheld_by)
        self.written.append((event, node))

    def opener(self, type_: str, node: Node, position: Position, fields: Event) -> None:
        span = node.span
        self.event(type_, node, position, span.start_ns, fields | {"span_id": span.span_id})
        node.opener = Opener(span.span_id, position, set(fields), fields.get("tool_call_id"))

    def pair(
        self,
        types: tuple[str, str],
        node: Node,
        position: Position,
        opener: Event,
        closer: Event,
        shown: Opener | None,
    ) -> None:
        """`shown` is an opener that was written already, for this span or for another of the same step."""
        span, node.opener = node.span, shown
        opener["span_id"] = closer["span_id"] = shown.span_id if shown else span.span_id
        if shown is None:
            self.event(types[0], node, position, span.start_ns, opener)
        else:  # What it lacked goes on the closer.
            closer = {name: value for name, value in opener.items() if name not in shown.field_names} | closer
        self.event(types[1], node, shown.position if shown else position, end_ns(span), closer)


def end_ns(span: ForeignSpan) -> int:
    earliest_ns = span.start_ns + 1000  # A closer's timestamp comes after its opener's.
    return span.end_ns if span.end_ns > earliest_ns else earliest_ns
