"""What the converter remembers of a span, and where in a run it belongs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from agenteye._model.genai import names
from agenteye._model.genai.dialects import dialect_of
from agenteye._model.genai.foreign import ForeignSpan
from agenteye._model.vocabulary import Event

if TYPE_CHECKING:
    from agenteye._model.genai.twins import OwnRequest


class Scope(Protocol):
    """The agenteye scope in which a span was started."""

    @property
    def session_id(self) -> str: ...
    @property
    def agent_id(self) -> str | None: ...
    @property
    def trace_id(self) -> str | None: ...
    @property
    def span_id(self) -> str | None: ...


class Position(NamedTuple):
    """Where an event goes: its session, its agent, and the span above it."""

    session_id: str
    agent_id: str | None
    trace_id: str
    parent_span_id: str | None


@dataclass(slots=True, eq=False)
class Node:
    span: ForeignSpan
    parent: Node | None
    scope: Scope | None
    own_requests: tuple[OwnRequest, ...]  # Our own model requests that were open around its start.
    kind: str | None = None
    conversation: str | None = None
    inside: Position | None = None  # Where its children go. An agent that has one has been written.
    named_agent: str | None = None  # Whom the span says that it works for.
    ended: bool = False
    goal_written: bool = False
    asked_tools: list[Any] | None = None  # The tool calls in an agent's latest model response.
    goal: str | None = None  # An agent's first prompt.
    last_ending: Event | None = None  # How an agent's latest child ended, if it bears on the agent's outcome.

    def refresh(self) -> None:
        """Take in what the span has said about itself so far."""
        span = self.span
        if self.ended:
            return
        if span.reread is not None:
            span.attributes = span.reread()
        dialect = dialect_of(span)
        self.conversation = dialect.session(span)
        self.named_agent = span.text(names.AGENT)
        if self.inside is None:
            self.kind = dialect.kind(span) or span.revealed_kind

    def forget_content(self) -> None:
        self.span.attributes, self.span.events, self.span.status_message = {}, (), ""
        self.goal = self.last_ending = self.asked_tools = None

    def lineage(self) -> Iterator[Node]:
        """This node and its ancestors, up to where a scope of ours comes between them."""
        node: Node | None = self
        while node is not None and same_scope(node.scope, self.scope):
            yield node
            node = node.parent


def same_scope(one: Scope | None, other: Scope | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.session_id, one.span_id) == (other.session_id, other.span_id)
