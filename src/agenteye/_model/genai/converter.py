"""Turn other libraries' spans into events, as they start and end. A live bridge and a file feed it alike."""

from collections import OrderedDict
from collections.abc import Callable

from agenteye._base.clock import format_timestamp
from agenteye._model.content import withhold_content
from agenteye._model.genai import steps
from agenteye._model.genai.dialects import dialect_of
from agenteye._model.genai.foreign import ForeignSpan
from agenteye._model.genai.tree import Node, Position, Scope, same_scope
from agenteye._model.genai.twins import Call, OwnRequest, Twins, complete, describe_same_call
from agenteye._model.messages import blocks
from agenteye._model.messages.reading import newest_text
from agenteye._model.vocabulary import DEFAULT_AGENT, Event

CAPACITY = 10_000  # Of open spans, of ended ones whose children may yet start, and of traces.

_AGENTS = ("agent", "workflow")
_PARENTS = (*_AGENTS, "tool")
_Key = tuple[str, str]


class Converter:
    """`write` gets each event with the node of its span. `withheld_by` names what would keep content."""

    def __init__(
        self, write: Callable[[Event, Node], None], withheld_by: str | None, capacity: int = CAPACITY
    ) -> None:
        self.withheld_by = withheld_by
        self._write = write
        self._capacity = capacity
        self._open: OrderedDict[_Key, Node] = OrderedDict()
        self._ended: OrderedDict[_Key, Node] = OrderedDict()
        self._sessions: OrderedDict[str, str] = OrderedDict()  # By trace.
        self._twins = Twins()

    def start(
        self, span: ForeignSpan, scope: Scope | None = None, own_requests: tuple[OwnRequest, ...] = ()
    ) -> Node:
        parent = self._find(span.trace_id, span.parent_span_id or "")
        node = Node(span, parent, scope or (parent.scope if parent else None), own_requests)
        if parent is not None:
            span.parent = parent.span
            if parent.kind is None and not span.is_outermost():
                self._write_calls(self._twins.end(parent))  # What holds its own library's spans is no call.
        self._open[span.trace_id, span.span_id] = node
        if len(self._open) > self._capacity:
            self._write_calls(self._twins.end(self._open.popitem(last=False)[1]))
        node.refresh()
        dialect = dialect_of(span)
        if node.kind == "model" or (node.kind is None and dialect.may_become_model(span)):
            self._twins.watch(node)
        elif node.kind == "agent" and dialect.agent_name(span) and (node.scope or self._conversation(node)):
            self._inside(node)
        return node

    def end(self, span: ForeignSpan) -> Node:
        key = span.trace_id, span.span_id
        node = self._open.get(key) or self.start(span)
        del self._open[key]
        node.span.finish(span)
        node.refresh()
        node.ended = True
        span = node.span
        if node.kind is not None:
            dialect_of(span).reveal_ancestors(span)
            for above in node.lineage():
                above.refresh()
            # Its agent may name the conversation only as it ends.
            if node.scope is None and (conversation := self._conversation(node)):
                self._give_session(span.trace_id, conversation)
        try:
            self._write_step(node)
        finally:
            node.forget_content()
            self._ended[key] = node
            if len(self._ended) > self._capacity:
                self._ended.popitem(last=False)
        return node

    def forget_calls(self) -> None:
        """In a forked child, the calls that are open or held back are the parent's to write."""
        self._twins = Twins()

    def drain(self) -> bool:
        """Write the calls that are held back, if there are any. A twin that ends after all adds nothing."""
        self._write_calls(calls := self._twins.drain())
        return bool(calls)

    def position_in(self, trace_id: str, span_id: str, scope: Scope | None) -> Position | None:
        """Where a step of our own belongs if, within its scope, it runs inside a kept span."""
        node = self._find(trace_id, span_id)
        if node is None or scope is None or not same_scope(node.scope, scope):
            return None
        for above in node.lineage():
            above.refresh()
        keeper = _keeper(node)
        return self._inside(keeper) if keeper else None

    def answer(self, request: OwnRequest, call: Call, response: Event | None) -> Event:
        """Merge the client's span into a response of our own, or write it as the one that never came.

        What is returned has passed the redactor already, so it gets none of the span's content.
        """
        facts = withhold_content(call.response, "")
        facts.pop("content_withheld", None)
        if response is None:
            ids = {name: request.opener[name] for name in ("request_id", "span_id") if name in request.opener}
            request.end_ns = max(request.end_ns, _end_ns(call.node.span))
            self._emit("model_response", call.node, request.position, request.end_ns, call.response | ids)
            return {"type": "model_response", **facts}
        if describe_same_call(response, call.response):
            complete(response, facts)
        else:
            self._write_call(call, request.position)
        return response

    def _find(self, trace_id: str, span_id: str) -> Node | None:
        return self._open.get((trace_id, span_id)) or self._ended.get((trace_id, span_id))

    def _write_step(self, node: Node) -> None:
        span = node.span
        self._write_calls(self._twins.end(node, self._read_call(node) if node.kind == "model" else None))
        if node.kind == "tool":
            self._end_tool(node)
        elif node.kind == "agent" or node.inside is not None:
            self._end_agent(node)
        elif node.kind != "model":
            node.kind = None
            if span.events and dialect_of(span).ending(span).get("outcome") == "waiting":
                self._tell_agents(node, {"outcome": "waiting"})

    def _read_call(self, node: Node) -> Call:
        request, response = steps.model_fields(node.span, self.withheld_by)
        self._tell_agents(node, None, newest_text(request.get("messages", []), "user"))
        if (keeper := _keeper(node)) and not keeper.ended:
            keeper.asked_tools = blocks.tool_uses(response.get("content", ()))
        return Call(node, request, response, {node.span.library})

    def _end_tool(self, node: Node) -> None:
        keeper = _keeper(node.parent) if node.parent else None
        use, result = steps.tool_fields(node.span, self.withheld_by, (keeper and keeper.asked_tools) or [])
        position = self._around(node)
        self._write_pair(("tool_use", "tool_result"), node, position, use, result)
        self._write_human_events(node, position)
        if result.get("outcome") == "waiting":
            self._tell_agents(node, {"outcome": "waiting"})

    def _end_agent(self, node: Node) -> None:
        span, inside = node.span, self._inside(node)
        start, end = steps.agent_fields(span, self.withheld_by)
        if "error" not in end and "outcome" not in end:
            end |= node.last_ending or {}
        end = {"outcome": "failed" if "error" in end else "success", **end, "span_id": span.span_id}
        if not node.goal_written and (goal := start.get("goal") or node.goal):
            end["goal"] = goal
        self._write_human_events(node, inside)
        position = self._around(node)._replace(agent_id=inside.agent_id)
        self._emit("agent_end", node, position, _end_ns(span), end)
        # OpenAI's Agents SDK leaves the span of a whole run unmarked when its last agent fails.
        keeper = node.parent and _keeper(node.parent)
        if keeper and keeper.kind == "workflow" and keeper.span.library.endswith("openai_agents"):
            keeper.last_ending = {name: end[name] for name in ("error", "error_type") if name in end}

    def _tell_agents(self, child: Node, ending: Event | None, goal: str | None = None) -> None:
        """Tell the agents above a span how their latest step ended, and what it was asked."""
        for above in child.lineage():
            if above.kind in _AGENTS and not above.ended:
                above.last_ending = ending
                above.goal = above.goal or goal

    def _write_human_events(self, node: Node, position: Position) -> None:
        for time_ns, event in dialect_of(node.span).human_events(node.span):
            fields = {name: value for name, value in event.items() if value is not None}
            self._emit(event["type"], node, position, time_ns, fields)

    def _write_calls(self, calls: list[Call]) -> None:
        for call in calls:
            keeper = _keeper(call.node)
            # A request that was open before the agent or tool began is not for this call.
            requests = [own for own in call.node.own_requests if not (keeper and own in keeper.own_requests)]
            if not requests:
                self._write_call(call, self._around(call.node))
                continue
            request = next((own for own in reversed(requests) if not own.matched), requests[-1])
            if attempt := request.take(call):
                self._write_call(attempt, request.position)

    def _write_call(self, call: Call, position: Position) -> None:
        ids = {"request_id": call.node.span.span_id}
        response = {"model": call.request["model"]} if "model" in call.request else {}
        types = "model_request", "model_response"
        self._write_pair(types, call.node, position, call.request | ids, response | call.response | ids)

    def _write_pair(
        self, types: tuple[str, str], node: Node, position: Position, opener: Event, closer: Event
    ) -> None:
        span = node.span
        self._emit(types[0], node, position, span.start_ns, opener | {"span_id": span.span_id})
        self._emit(types[1], node, position, _end_ns(span), closer | {"span_id": span.span_id})

    def _emit(self, type_: str, node: Node, position: Position, time_ns: int, fields: Event) -> None:
        event = {
            "timestamp": format_timestamp(time_ns // 1000),
            "session_id": position.session_id,
            "agent_id": position.agent_id or node.named_agent or DEFAULT_AGENT,
            "type": type_,
            **(fields if self.withheld_by is None else withhold_content(fields, self.withheld_by)),
            "trace_id": position.trace_id,
        }
        if position.parent_span_id is not None:
            event["parent_span_id"] = position.parent_span_id
        self._write(event, node)

    def _around(self, node: Node) -> Position:
        """Where a node's own events go."""
        parent, scope, span = node.parent, node.scope, node.span
        if parent is not None and same_scope(parent.scope, scope) and (keeper := _keeper(parent)):
            return self._inside(keeper)
        if scope is not None:
            return Position(scope.session_id, scope.agent_id, scope.trace_id or span.trace_id, scope.span_id)
        session_id = self._conversation(node) or span.trace_id
        self._give_session(span.trace_id, session_id)
        return Position(session_id, None, span.trace_id, None)

    def _give_session(self, trace_id: str, session_id: str) -> None:
        self._sessions[trace_id] = session_id
        self._sessions.move_to_end(trace_id)
        if len(self._sessions) > self._capacity:
            self._sessions.popitem(last=False)

    def _inside(self, node: Node) -> Position:
        """Where the children of an agent or tool go. An agent's start is written on the first asking."""
        if node.inside is not None:
            return node.inside
        span, around = node.span, self._around(node)
        if node.kind == "tool":
            node.inside = around._replace(parent_span_id=span.span_id)
            return node.inside
        position = around._replace(agent_id=dialect_of(span).agent_name(span) or span.name)
        node.inside = position._replace(parent_span_id=span.span_id)
        start = steps.agent_fields(span, self.withheld_by)[0]
        if goal := start.get("goal") or node.goal:
            start["goal"], node.goal_written = goal, True
        if around.agent_id is not None:
            start["parent_id"] = around.agent_id
        self._emit("agent_start", node, position, span.start_ns, start | {"span_id": span.span_id})
        return node.inside

    def _conversation(self, node: Node) -> str | None:
        """The session that the trace was first given, else the outermost that its spans name."""
        named = [above.conversation for above in node.lineage() if above.conversation]
        return self._sessions.get(node.span.trace_id) or (named[-1] if named else None)


def _keeper(node: Node) -> Node | None:
    """The nearest agent or tool, the node itself included."""
    return next((above for above in node.lineage() if above.kind in _PARENTS), None)


def _end_ns(span: ForeignSpan) -> int:
    return max(span.end_ns, span.start_ns + 1000)  # A closer's timestamp comes after its opener's.
