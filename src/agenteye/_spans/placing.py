"""Decide the session, agent and parent of each step."""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import islice

from agenteye._spans import steps
from agenteye._spans.reading import Reading
from agenteye._spans.tree import AGENTS, Node, Tree
from agenteye._spans.writing import Position, Writer

_MOST_SEARCHED = 200  # How many open spans are searched for the one that a parentless tool span repeats.


@dataclass(slots=True)
class Placement:
    """Where an agent or a tool has been put."""

    inside: Position  # Where its children go.
    at: Position | None  # Where its own events go. None for a second span of the run or call around it.
    first: Node | None = None  # The first span of that run or call, unless it is ours or in another process.
    has_goal: bool = False  # An agent's start was written with one.


class Placer:
    def __init__(self, tree: Tree, writer: Writer, capacity: int) -> None:
        self._tree = tree
        self._writer = writer
        self._capacity = capacity
        self._sessions: OrderedDict[str, str] = OrderedDict()  # By trace.

    def around(self, node: Node) -> Position:
        """Where a node's own events go."""
        above = node.above
        if above is not None and above.placement is not None:  # The usual case, and the quickest.
            return above.placement.inside
        if container := node.container():
            return self.place(container).inside
        scope, trace_id = node.scope, node.span.trace_id
        if scope is not None:
            return Position(scope.session_id, scope.agent_id, scope.trace_id or trace_id, scope.span_id)
        session_id = self.session_of(node) or trace_id
        self.give_session(trace_id, session_id)
        return Position(session_id, None, trace_id, None)

    def place(self, node: Node) -> Placement:
        """Of an agent or a tool. The first call for an agent also writes its start."""
        if node.placement is None:
            node.placement = self._place_tool(node) if node.kind == "tool" else self._place_agent(node)
        return node.placement

    def session_of(self, node: Node) -> str | None:
        """The session that the trace was first given, else the one that its spans name."""
        return self._sessions.get(node.span.trace_id) or named_session(node)

    def give_session(self, trace_id: str, session_id: str) -> None:
        sessions = self._sessions
        sessions[trace_id] = session_id
        sessions.move_to_end(trace_id)
        if len(sessions) > self._capacity:
            sessions.popitem(last=False)

    def _place_agent(self, node: Node, name: str | None = None) -> Placement:
        span, container = node.span, node.container()
        name = name or node.agent_name() or span.name
        if container is not None and _is_same_run(container, node, name):
            container.placement = container.placement or self._place_agent(container, name)
            return Placement(container.placement.inside, None, container)
        session_id, parent_agent, trace_id, parent_span_id = self.around(node)
        start = steps.agent_start_fields(node.reading, self._writer.withheld_by)
        if parent_agent is not None:
            start["parent_id"] = parent_agent
        start["span_id"] = span.span_id
        at = Position(session_id, name, trace_id, parent_span_id)
        self._writer.event("agent_start", node, at, span.start_ns, start)
        return Placement(Position(session_id, name, trace_id, span.span_id), at, None, "goal" in start)

    def _place_tool(self, node: Node) -> Placement:
        container, reading = node.container(), node.reading
        outer = container if container is not None and container.kind == "tool" else None
        if outer is None and reading.dialect.is_transport:
            outer = self._open_tool_beside(node)
        if outer is not None and _is_same_call(outer.reading, reading):
            return Placement(self.place(outer).inside, None, outer)
        session_id, agent_id, trace_id, _ = around = self.around(node)
        own_tools = node.origin.own_tools if container is None else ()
        is_ours = own_tools and any(_is_named(reading, name) for name in own_tools)
        if is_ours or (reading.dialect.is_transport and _serves_a_tracer(node)):
            return Placement(around, None)
        return Placement(Position(session_id, agent_id, trace_id, node.span.span_id), around)

    def _open_tool_beside(self, node: Node) -> Node | None:
        """An instrumentor that works by callbacks does not make its tool's span the current one."""
        span = node.span
        for other in islice(reversed(self._tree.open.values()), _MOST_SEARCHED):
            is_near = other.span.trace_id == span.trace_id or (
                span.parent_span_id is None and _may_join(node, other)
            )
            is_tool = other.kind == "tool" and not other.reading.dialect.is_transport
            is_earlier = other.span.start_ns <= span.start_ns
            if is_near and is_tool and is_earlier and _is_same_call(other.reading, node.reading):
                return other
        return None


def named_session(node: Node) -> str | None:
    """That of its scope, else the outermost that it and the spans above it name."""
    if node.scope is not None:
        return node.scope.session_id
    session_id = None
    above: Node | None = node
    while above is not None:
        session_id = above.reading.facts.get("session") or above.origin.session or session_id
        above = above.above
    return session_id


def named_user(node: Node) -> str | None:
    user_id = node.reading.facts.get("user_id")
    while user_id is None and node.parent is not None:
        node = node.parent
        user_id = node.reading.facts.get("user_id")
    return user_id


def _may_join(guest: Node, host: Node) -> bool:
    """Whether a span that began a trace of its own may belong in another's."""
    is_theirs = all(named(guest) in (None, named(host)) for named in (named_session, named_user))
    return is_theirs and guest.span.process == host.span.process


def _serves_a_tracer(node: Node) -> bool:
    """Whether a tool span is the far side of a call. A caller that sent its trace along is recording it."""
    is_from_elsewhere = node.parent is None and node.scope is None and node.span.parent_span_id is not None
    return is_from_elsewhere and node.span.server


def _is_same_run(outer: Node, inner: Node, name: str) -> bool:
    """A workflow around an agent of its own name, or one agent that two libraries trace, is one run."""
    if outer.kind not in AGENTS or inner.kind != "agent":
        return False
    outer_name = outer.placement.inside.agent_id if outer.placement else outer.agent_name()
    if outer.kind == "workflow":
        return outer_name in (None, name)
    return outer_name == name and outer.span.library != inner.span.library


def _is_same_call(outer: Reading, inner: Reading) -> bool:
    ids = outer.facts.get("tool_call_id"), inner.facts.get("tool_call_id")
    return (None in ids or ids[0] == ids[1]) and _is_named(inner, outer.dialect.tool_name(outer))


def _is_named(inner: Reading, outer_name: str) -> bool:
    """A client may put the name of the MCP server before that of its tool."""
    name = inner.dialect.tool_name(inner)
    return outer_name == name or (
        inner.dialect.is_transport and outer_name.endswith((f"_{name}", f".{name}"))
    )
