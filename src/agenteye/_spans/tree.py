"""What the converter remembers of a span, and where in a run it belongs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from agenteye._model.messages.reading import newest_text
from agenteye._model.vocabulary import Event
from agenteye._spans.foreign import ForeignSpan, parsed
from agenteye._spans.spellings import Layout

if TYPE_CHECKING:
    from agenteye._spans.dialects.dialect import Dialect
    from agenteye._spans.duplicates import OwnRequest

AGENTS = ("agent", "workflow")  # A workflow is an agent too, once a step has happened inside it.
CONTAINERS = (*AGENTS, "tool")  # The kinds that steps hang under.
_PROMPT_MESSAGES = 6


class EnclosingScope(Protocol):
    """The agenteye scope in which a span was started."""

    @property
    def session_id(self) -> str: ...
    @property
    def agent_id(self) -> str | None: ...
    @property
    def trace_id(self) -> str | None: ...
    @property
    def span_id(self) -> str | None: ...
    @property
    def fields(self) -> Mapping[str, Any]: ...


class Position(NamedTuple):
    """Where an event goes: its session, its agent, and the span above it."""

    session_id: str
    agent_id: str | None
    trace_id: str
    parent_span_id: str | None


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A span in its tree."""

    span: ForeignSpan
    parent: Node | None = None
    scope: EnclosingScope | None = None
    above: Node | None = None  # Its parent, unless a scope of ours comes between the two.

    # What the span has said of itself so far.
    dialect: Dialect = field(init=False)
    layout: Layout = field(init=False)
    facts: dict[str, str] = field(init=False)  # By the names in spellings.IDENTITY.
    kind: str | None = None  # One of CONTAINERS, "model" or "score", or None for a span that gives no step.
    understood: bool = False  # Its dialect knows what it is, even if that is no step.
    revealed_kind: str | None = None  # What a descendant has shown it to be.

    # Of a span in this process.
    reread: Callable[[], Mapping[str, Any]] | None = None  # Gives its attributes while it is open.
    cancellation: int | None = None  # Identifies one that was under way when it started.
    ambient_session: str | None = None  # One that the tracing context named at its start.
    read_at_age_ns: int = 0  # How old it was when it was last read for its opener.
    cancelled: bool = False
    inherited: bool = False  # It was open when this process was forked.

    # Our own steps that were open around its start, of which it may be a second record.
    own_requests: tuple[OwnRequest, ...] = ()
    own_tools: tuple[str, ...] = ()  # Their names.

    # What has been written.
    ended: bool = False
    watched: bool = False  # It is open, and may be a second span of some model call.
    told_later: bool = False  # It ended before its model call did, which a later span will tell.
    opener: Event | None = None  # The field names and id of an opener that was written while it was open.
    shown_as: Node | None = None  # Another span of the same call, for which that opener was written.
    shown_at: Position | None = None  # Where its opener, or an agent's start, went.
    goal_written: bool = False
    inside: Position | None = None  # Where its children go.
    is_repeat: bool = False  # It is a second span of the agent run or tool call around it.
    outer: Node | None = None  # The first span of that run or call, unless it is ours or in another process.

    # What its descendants have told it.
    name: str | None = None  # For a workflow that has none, that of its first agent.
    goal: str | None = None  # An agent's first prompt.
    last_ending: Event | None = None  # How an agent's latest child ended, if that bears on its outcome.
    asked_tools: list[Any] | None = None  # The calls in its latest model response that have not run yet.
    repeated: tuple[Event, Event] | None = None  # The fields of a second span of the same step.
    wrapped: Event | None = None  # The response of the latest model call directly inside it.
    usage_below: bool = False

    def content(self, part: str) -> Any:
        """A part of spellings.CONTENT, parsed if it is JSON."""
        key = self.layout.content.get(part)
        return None if key is None else parsed(self.span.attributes[key])

    def is_outermost(self) -> bool:
        """Whether it is where its library's spans begin."""
        return self.parent is None or self.parent.span.library != self.span.library

    def ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def container(self) -> Node | None:
        """The nearest agent or tool above it, within its scope."""
        node = self.above
        while node is not None and node.kind not in CONTAINERS:
            node = node.above
        return node

    def forget_content(self) -> None:
        self.goal = self.last_ending = self.asked_tools = self.repeated = self.wrapped = self.reread = None


def same_scope(one: EnclosingScope | None, other: EnclosingScope | None) -> bool:
    if one is other:
        return True
    if one is None or other is None:
        return False
    return (one.session_id, one.span_id) == (other.session_id, other.span_id)


def tell_agents(child: Node, ending: Event | None, messages: list[Any] | None = None) -> None:
    """Tell the agents above a span how their latest step ended, and what their first was asked."""
    above = child.above
    while above is not None:
        if above.kind in AGENTS and not above.ended:
            above.last_ending = ending
            if messages and above.goal is None and not above.goal_written:
                above.goal = _prompt_in(messages)
        above = above.above


def is_goal_wanted(child: Node) -> bool:
    """Whether an agent above a span would take its goal from that span's prompt."""
    return any(
        above.kind in AGENTS and above.goal is None and not above.goal_written for above in child.ancestors()
    )


def _prompt_in(messages: list[Any]) -> str | None:
    """What an agent was asked is at the end of its first request, however long the history before it."""
    last = messages[-1]
    if last.get("role") == "user" and type(last.get("content")) is str:
        return last["content"] or None
    return newest_text(messages[-_PROMPT_MESSAGES:], "user")


def note_usage(node: Node | None) -> None:
    """Tokens were counted here, so any on the spans above are only sums."""
    while node is not None and not node.usage_below:
        node.usage_below = True
        node = node.parent
