"""Decide the session, agent and parent of each converted event."""

from collections import OrderedDict, deque
from itertools import islice

from agenteye._base.clock import format_timestamp
from agenteye._model.content import withhold_content
from agenteye._model.vocabulary import BLANKS, DEFAULT_AGENT, Event
from agenteye._spans import steps
from agenteye._spans.tree import AGENTS, Node, Position

_MOST_SEARCHED = 200  # How many open spans are searched for the one that a parentless tool span repeats.


class Placer:
    def __init__(self, withheld_by: str | None, capacity: int) -> None:
        self.withheld_by = withheld_by  # The setting that would keep content, or None to keep it.
        self.written: deque[tuple[Event, Node]] = deque()  # Each event with its span's node, to be taken.
        self.open: OrderedDict[tuple[str, str], Node] = OrderedDict()  # By trace id and span id.
        self._capacity = capacity
        self._sessions: OrderedDict[str, str] = OrderedDict()  # By trace.

    def emit(self, type_: str, node: Node, position: Position, time_ns: int, fields: Event) -> None:
        session_id, agent_id, trace_id, parent_span_id = position
        event = BLANKS[type_].copy()
        event["timestamp"] = format_timestamp(time_ns // 1000)
        event["session_id"] = session_id
        event["agent_id"] = agent_id or node.facts.get("agent") or DEFAULT_AGENT
        event |= fields
        event["trace_id"] = trace_id
        if parent_span_id is not None:
            event["parent_span_id"] = parent_span_id
        if self.withheld_by is not None:
            event = withhold_content(event, self.withheld_by)
        self.written.append((event, node))

    def around(self, node: Node) -> Position:
        """Where a node's own events go."""
        container = node.above
        if container is not None and container.inside is not None:  # The usual case, and the quickest.
            return container.inside
        if container := node.container():
            return container.inside or self.inside(container)
        scope, trace_id = node.scope, node.span.trace_id
        if scope is not None:
            return Position(scope.session_id, scope.agent_id, scope.trace_id or trace_id, scope.span_id)
        session_id = self.session_of(node) or trace_id
        self.give_session(trace_id, session_id)
        return Position(session_id, None, trace_id, None)

    def inside(self, node: Node) -> Position:
        """Where the children of an agent or tool go. The first call for an agent also writes its start."""
        if node.inside is None:
            node.inside = self._enter_tool(node) if node.kind == "tool" else self._enter_agent(node)
        return node.inside

    def session_of(self, node: Node) -> str | None:
        """The session that the trace was first given, else the outermost that its spans name."""
        session_id = self._sessions.get(node.span.trace_id)
        above: Node | None = None if session_id else node
        while above is not None:
            session_id = above.facts.get("session") or above.ambient_session or session_id
            above = above.above
        return session_id

    def give_session(self, trace_id: str, session_id: str) -> None:
        sessions = self._sessions
        sessions[trace_id] = session_id
        sessions.move_to_end(trace_id)
        if len(sessions) > self._capacity:
            sessions.popitem(last=False)

    def _enter_agent(self, node: Node) -> Position:
        span, container = node.span, node.container()
        name = node.dialect.agent_name(node) or node.name or span.name
        if container is not None and _is_same_run(container, node, name):
            container.name, container.goal = name, container.goal or node.goal
            node.is_repeat, node.outer = True, container
            return self.inside(container)
        session_id, parent_agent, trace_id, parent_span_id = self.around(node)
        start = steps.agent_start_fields(node, self.withheld_by)
        node.goal_written = "goal" in start
        if parent_agent is not None:
            start["parent_id"] = parent_agent
        start["span_id"] = span.span_id
        node.shown_at = Position(session_id, name, trace_id, parent_span_id)
        self.emit("agent_start", node, node.shown_at, span.start_ns, start)
        return Position(session_id, name, trace_id, span.span_id)

    def _enter_tool(self, node: Node) -> Position:
        container, span = node.container(), node.span
        outer = container if container is not None and container.kind == "tool" else None
        if outer is None and node.dialect.is_transport:
            outer = self._open_tool_beside(node)
        if outer is not None and _is_same_call(outer, node):
            node.is_repeat, node.outer = True, outer
            return self.inside(outer)
        session_id, agent_id, trace_id, _ = around = self.around(node)
        own_tools = node.own_tools if container is None else ()
        in_own_tool = own_tools and any(_is_named(node, name) for name in own_tools)
        if in_own_tool or node.dialect.is_served_for_caller(node):
            node.is_repeat = True
            return around
        return Position(session_id, agent_id, trace_id, span.span_id)

    def _open_tool_beside(self, node: Node) -> Node | None:
        """An instrumentor that works by callbacks does not make its tool's span the current one."""
        span = node.span
        for other in islice(reversed(self.open.values()), _MOST_SEARCHED):
            is_near = other.span.trace_id == span.trace_id or span.parent_span_id is None
            is_tool = other.kind == "tool" and not other.dialect.is_transport
            if is_near and is_tool and other.span.start_ns <= span.start_ns and _is_same_call(other, node):
                return other
        return None


def _is_same_run(outer: Node, inner: Node, name: str) -> bool:
    """A workflow around an agent of its own name, or one agent that two libraries trace, is one run."""
    if outer.kind not in AGENTS or inner.kind != "agent":
        return False
    outer_name = outer.inside.agent_id if outer.inside else outer.dialect.agent_name(outer)
    if outer.kind == "workflow":
        return outer_name in (None, name)
    return outer_name == name and outer.span.library != inner.span.library


def _is_same_call(outer: Node, inner: Node) -> bool:
    ids = outer.facts.get("tool_call_id"), inner.facts.get("tool_call_id")
    return (None in ids or ids[0] == ids[1]) and _is_named(inner, outer.dialect.tool_name(outer))


def _is_named(inner: Node, outer_name: str) -> bool:
    """A client may put the name of the MCP server before that of its tool."""
    name = inner.dialect.tool_name(inner)
    return outer_name == name or (
        inner.dialect.is_transport and outer_name.endswith((f"_{name}", f".{name}"))
    )
