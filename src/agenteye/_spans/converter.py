"""Turn other libraries' spans into events, as they start and end. A live bridge and a file feed it alike."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from agenteye._model.content import withhold_content
from agenteye._model.messages import blocks
from agenteye._model.vocabulary import Event
from agenteye._spans import names, steps, writing
from agenteye._spans.dialects import classify, reread, reread_ancestors, with_event_attributes
from agenteye._spans.duplicates import (
    Duplicates,
    OwnRequest,
    TracedCall,
    complete,
    describe_same_call,
    evidence_of,
)
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.placing import Placer
from agenteye._spans.tree import (
    AGENTS,
    CONTAINERS,
    EnclosingScope,
    Node,
    Position,
    note_usage,
    same_scope,
    tell_agents,
)
from agenteye._spans.twins import Evidence

CAPACITY = 10_000  # Of open spans, of ended ones whose children may yet start, and of traces.

_PROMPT = ("messages", "system", "tools")
_WAITING = {"outcome": "waiting"}


class Converter:
    """Events gather in `written`. `unread` is told of each span that was not understood.

    `withheld_by` names the setting that would keep content, or is None to keep it.
    """

    def __init__(
        self, unread: Callable[[ForeignSpan], None], withheld_by: str | None, capacity: int = CAPACITY
    ) -> None:
        self.placer = Placer(withheld_by, capacity)
        self.written = self.placer.written
        self._unread = unread
        self._capacity = capacity
        self._open = self.placer.open
        self._ended: OrderedDict[tuple[str, str], Node] = OrderedDict()
        self._duplicates = Duplicates()
        self.calls: Callable[[Evidence], None] | None = None

    def node_for(self, span: ForeignSpan, scope: EnclosingScope | None = None) -> Node:
        """Put a span in its tree, to `start` it, or to `end` it at once."""
        return self.link(Node(span, None, scope))

    def link(self, node: Node) -> Node:
        """Put in its tree a node that has only its span and the scope in which that started."""
        span, scope = node.span, node.scope
        node.parent = parent = self.find(span.trace_id, span.parent_span_id) if span.parent_span_id else None
        if parent is None:
            return node
        if parent.watched and parent.kind != "model" and parent.span.library == span.library:
            # A span that holds other spans of its own library is a wrapper, not a call.
            self._write_calls(self._duplicates.end(parent))
        if scope is None:
            node.scope, node.above = parent.scope, parent
        elif same_scope(parent.scope, scope):
            node.above = parent
        return node

    def start(self, node: Node) -> None:
        span = node.span
        self._open[span.trace_id, span.span_id] = node
        if len(self._open) > self._capacity:
            self._write_calls(self._duplicates.end(self._open.popitem(last=False)[1]))
        classify(node)
        kind = node.kind
        if kind == "model" or (kind in (None, "workflow") and node.dialect.may_become_model(node)):
            self._duplicates.watch(node)
        elif (
            kind == "agent" and (node.scope or self.placer.session_of(node)) and node.dialect.agent_name(node)
        ):
            reread_ancestors(node)
            self.placer.inside(node)

    def end(self, node: Node, span: ForeignSpan) -> None:
        """`span` is the node's span as it has ended."""
        key = span.trace_id, span.span_id
        has_changed = self._open.pop(key, None) is None or node.reread or span is not node.span or span.events
        node.span, node.reread, node.ended = span, None, True
        if span.events:
            with_event_attributes(node)
        if has_changed:
            classify(node)
        node.dialect.inform_ancestors(node)
        is_placed = node.inside or (node.above and node.above.inside)
        if node.kind is not None and not is_placed:
            reread_ancestors(node)
            # Its agent may name the session only as it ends.
            if node.scope is None and "session" in node.facts:
                self.placer.give_session(span.trace_id, self.placer.session_of(node) or node.facts["session"])
        try:
            self._write_step(node)
        finally:
            node.forget_content()
            self._ended[key] = node
            if len(self._ended) > self._capacity:
                self._ended.popitem(last=False)

    def find(self, trace_id: str, span_id: str) -> Node | None:
        key = trace_id, span_id
        return self._open.get(key) or self._ended.get(key)

    def show_open_steps(self, started_before_ns: int, *, last_chance: bool = False) -> dict[str, list[Node]]:
        """Write the openers of slow steps, so that they show while they run, and after a kill.

        Return by trace those that wait for a span to name their session. At the `last_chance`, none wait.
        """
        waiting: dict[str, list[Node]] = {}
        for node in list(self._open.values()):
            age_ns = started_before_ns - node.span.start_ns
            is_shown = node.opener or node.inherited or (node.inside is not None and node.kind != "tool")
            if is_shown or age_ns <= 0:
                continue
            is_due = age_ns > 2 * node.read_at_age_ns or last_chance  # A connection's may be open for days.
            if is_due:
                node.read_at_age_ns = age_ns
                reread(node)
            kind = node.kind if node.kind in ("agent", "model", "tool") else node.dialect.kind_by_name(node)
            if kind and (last_chance or node.scope or self.placer.session_of(node)):
                if not is_due:
                    reread(node)
                self._show(node, kind)
            elif kind:
                waiting.setdefault(node.span.trace_id, []).append(node)
        return waiting

    def openers_if_last(self, waiting: list[Node]) -> list[Event]:
        """The openers to publish for these steps if the process dies now, without prompts.

        This changes nothing.
        """
        trial = Converter(self._unread, self.placer.withheld_by)
        lineages = (each for node in waiting for each in reversed([node, *node.ancestors()]))
        for node in dict.fromkeys(lineages):
            trial.start(trial.node_for(node.span))
        trial.show_open_steps(max(node.span.start_ns for node in waiting) + 1, last_chance=True)
        return [
            {name: value for name, value in event.items() if name not in _PROMPT}
            for event, _ in trial.written
        ]

    def forget_calls(self) -> None:
        """In a forked child, the calls that are open or held back are the parent's to write."""
        self._duplicates = Duplicates()
        for node in self._open.values():
            node.inherited = True

    def drain(self) -> None:
        """Write the calls that are held back. If a second span of one of them ends later, it is ignored."""
        self._write_calls(self._duplicates.drain())

    def position_in(
        self, trace_id: str, span_id: str, scope: EnclosingScope | None, kind: str
    ) -> Position | None:
        """Where a step of our own belongs if, within its scope, it runs inside another library's step."""
        node = self._reread_in(trace_id, span_id, scope)
        if node is None:
            return None
        if kind == "model":
            note_usage(node)
        container = node if node.kind in CONTAINERS else node.container()
        return self.placer.inside(container) if container else None

    def run_around(
        self, trace_id: str, span_id: str, scope: EnclosingScope | None
    ) -> tuple[Position, str] | None:
        """The position inside a span, and the span id of the outermost agent above it within its scope."""
        containers = []
        node = self._reread_in(trace_id, span_id, scope)
        while node is not None:
            if node.kind in CONTAINERS:
                containers.append(node)
            node = node.above
        agents = [container for container in containers if container.kind in AGENTS]
        return (self.placer.inside(containers[0]), agents[-1].span.span_id) if agents else None

    def _reread_in(self, trace_id: str, span_id: str, scope: EnclosingScope | None) -> Node | None:
        """A span that began in this scope, with what it and those above it tell by now."""
        node = self.find(trace_id, span_id)
        if node is None or not same_scope(node.scope, scope):
            return None
        reread(node)
        reread_ancestors(node)
        return node

    def answer(self, request: OwnRequest, response: Event | None) -> Event | None:
        """Merge the client's span into a response of our own, or write it as the one that never came.

        What is returned has passed the redactor already, so it gets none of the span's content.
        """
        call, request.call, request.answered = request.call, None, True
        if call is None:
            return response
        facts = withhold_content(call.response, "")
        facts.pop("content_withheld", None)
        if response is None:
            ids = {name: request.opener[name] for name in ("request_id", "span_id") if name in request.opener}
            request.end_ns = max(request.end_ns, writing.end_ns(call.node.span))
            self.placer.emit(
                "model_response", call.node, request.position, request.end_ns, call.response | ids
            )
            return {"type": "model_response", **facts}
        if describe_same_call(response, call.response):
            complete(response, facts)
        else:
            writing.write_call(self.placer, call, request.position)
        return response

    def _show(self, node: Node, kind: str) -> None:
        placer = self.placer
        reread_ancestors(node)
        if kind == "agent" and node.dialect.agent_name(node):
            placer.inside(node)
        elif kind == "tool":
            node.kind = kind
            placer.inside(node)
            if not node.is_repeat:
                writing.write_opener(self.placer, "tool_use", node, self._tool_fields(node)[0])
        elif kind == "model" and not (
            node.wrapped or _own_requests_for(node) or self._duplicates.is_shown_by_another(node)
        ):
            node.kind = kind
            if not node.watched:
                self._duplicates.watch(node)
            request = self._read_request(node) | steps.shared_fields(node, placer.withheld_by)
            writing.write_opener(
                self.placer, "model_request", node, request | {"request_id": node.span.span_id}
            )

    def _write_step(self, node: Node) -> None:
        span, kind = node.span, node.kind
        if kind == "model":
            self._end_model(node)
        elif node.watched or self._duplicates.held:
            self._write_calls(self._duplicates.end(node))
        if kind == "tool":
            self._end_tool(node)
        elif kind == "agent" or node.inside is not None or (kind == "workflow" and node.layout.has_usage):
            self._end_agent(node)
        elif kind == "score":
            self._score(node, span.end_ns, span.attributes)
        elif kind != "model":
            self._skip(node)
        for event in span.events:
            if event.name == names.EVALUATION:
                self._score(node, event.time_ns, event.attributes)

    def _score(self, node: Node, time_ns: int, attributes: Mapping[str, Any]) -> None:
        if score := steps.score_fields(attributes):
            writing.write_score(self.placer, node, time_ns, score)
        else:
            self._unread(node.span)

    def _skip(self, node: Node) -> None:
        node.kind, node.told_later = None, node.dialect.is_told_later(node)
        if node.span.events and node.dialect.ending(node) == _WAITING:
            tell_agents(node, _WAITING)
        is_part_of_call = node.usage_below or (node.above is not None and node.above.kind == "model")
        if not node.understood and not is_part_of_call and _looks_like_work(node):
            self._unread(node.span)

    def _end_model(self, node: Node) -> None:
        node.span = node.dialect.whole_call(node.span)
        withheld_by = self.placer.withheld_by
        request, response = self._read_request(node), steps.response_fields(node, withheld_by)
        if shared := steps.shared_fields(node, withheld_by):
            request, response = request | shared, response | shared
        call = TracedCall(node, request, response, {node.span.library})
        if node.wrapped and _is_wrapper(node, call.response) and not self._duplicates.awaits(node):
            node.kind = None
            self._write_calls(self._duplicates.end(node))
            return
        above = node.above
        while above is not None and above.kind not in CONTAINERS:
            above.wrapped, above = call.response, above.above
        if above is not None and not above.ended:
            above.asked_tools = blocks.tool_uses(call.response.get("content", ()))
        if "input_tokens" in call.response or "output_tokens" in call.response:
            note_usage(node)
        self._write_calls(self._duplicates.end(node, call))

    def _read_request(self, node: Node) -> Event:
        request = steps.request_fields(node, self.placer.withheld_by)
        tell_agents(node, None, request.get("messages"))
        return request

    def _end_tool(self, node: Node) -> None:
        inside = self.placer.inside(node)
        use, result = self._tool_fields(node)
        if node.is_repeat:
            if node.outer is not None:
                node.outer.repeated = use, result
            return
        position = self.placer.around(node)
        if node.layout.has_usage:
            writing.write_own_usage(self.placer, node, inside)
        writing.write_pair(self.placer, writing.TOOL_EVENTS, node, position, use, result)
        writing.write_human_events(self.placer, node, position)
        if result.get("outcome") == "waiting":
            tell_agents(node, _WAITING)

    def _tool_fields(self, node: Node) -> tuple[Event, Event]:
        container = None if node.is_repeat or node.opener else node.container()
        use, result = steps.tool_fields(
            node, self.placer.withheld_by, container.asked_tools if container else None
        )
        if node.repeated:
            use, result = node.repeated[0] | use, node.repeated[1] | result
        if node.opener:
            result["tool_call_id"] = node.opener["tool_call_id"]
        return use, result

    def _end_agent(self, node: Node) -> None:
        placer, span = self.placer, node.span
        inside = placer.inside(node)
        end = steps.agent_end_fields(node, placer.withheld_by)
        if node.last_ending and "error" not in end and "outcome" not in end:
            end = node.last_ending | end
        if not node.goal_written and placer.withheld_by is None:
            goal = node.dialect.goal(node) or node.goal
            if goal:
                end["goal"] = goal
        if node.layout.has_usage:
            writing.write_own_usage(self.placer, node, inside)
        writing.write_human_events(self.placer, node, inside)
        container = node.container()
        if node.is_repeat and container:
            container.goal, container.last_ending = container.goal or end.get("goal"), end
            end.pop("goal", None)
            return
        end = {"outcome": "failed" if "error" in end else "success", **end, "span_id": span.span_id}
        placer.emit("agent_end", node, node.shown_at or inside, writing.end_ns(span), end)
        if container and container.kind == "workflow" and container.dialect.fails_with_last_agent(container):
            container.last_ending = {name: end[name] for name in ("error", "error_type") if name in end}

    def _write_calls(self, calls: list[TracedCall]) -> None:
        for call in calls:
            if self.calls:
                self.calls(evidence_of(call))
            requests = call.node.own_requests and _own_requests_for(call.node)
            if not requests or call.node.opener:
                writing.write_call(self.placer, call, self.placer.around(call.node))
                continue
            request = next((own for own in reversed(requests) if not own.matched), requests[-1])
            if attempt := request.take(call):
                writing.write_call(self.placer, attempt, request.position)


def _looks_like_work(node: Node) -> bool:
    """An unknown operation alone is enough, except in a run whose library we do understand."""
    if node.layout.suggests_work or "operation" not in node.facts:
        return node.layout.suggests_work
    container = node.container()
    return container is None or container.span.library != node.span.library


def _is_wrapper(node: Node, response: Event) -> bool:
    """Whether a model span only repeats a call inside it, which was written before this one told its kind."""
    inner = node.wrapped or {}
    tells_more = "input_tokens" in response and "input_tokens" not in inner
    return node.opener is None and not tells_more and describe_same_call(response, inner)


def _own_requests_for(node: Node) -> list[OwnRequest]:
    container = node.container()  # A request that was open before that began is not for this call.
    return [own for own in node.own_requests if not (container and own in container.own_requests)]
