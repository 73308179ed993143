"""Turn other libraries' spans into events, as they start and end. A live bridge and a file feed it alike.

A span passes these stages, each of which uses only those before it:

    dialects   what it says of itself, as a `Reading`
    steps      the fields of its events, from that reading
    tree       its ancestors, and its kind
    placing    its session, agent and parent
    calls      a model call's events, once however many spans tell of it (`twins` has the rule)
    runs       the events of an agent, a tool or a score
"""

from collections.abc import Callable, Mapping
from typing import Any

from agenteye._model.vocabulary import Event
from agenteye._spans import names, notes
from agenteye._spans.calls import Calls
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.placing import Placer
from agenteye._spans.runs import WAITING, Runs
from agenteye._spans.slow_steps import SlowSteps, foreseen
from agenteye._spans.tree import AGENTS, CONTAINERS, NO_ORIGIN, EnclosingScope, Node, Origin, Tree, same_scope
from agenteye._spans.writing import Position, Writer

CAPACITY = 10_000  # Of open spans, of ended ones whose children may yet start, and of traces.

_PROMPT = ("messages", "system", "tools")


class Converter:
    """Events gather in `writer.written`. `unread` is told of each span that was not understood.

    `withheld_by` names the setting that would keep content, or is None to keep it.
    """

    def __init__(
        self, unread: Callable[[ForeignSpan], None], withheld_by: str | None, capacity: int = CAPACITY
    ) -> None:
        self._unread = unread
        self.tree = Tree(capacity)
        self.writer = Writer(withheld_by)
        self.placer = Placer(self.tree, self.writer, capacity)
        self.calls = Calls(self.placer, self.writer)
        self._runs = Runs(self.placer, self.writer)
        self.slow_steps = SlowSteps(self.tree, self.placer, self._runs, self.calls)

    def start(
        self,
        span: ForeignSpan,
        origin: Origin = NO_ORIGIN,
        attributes_now: Callable[[], Mapping[str, Any]] | None = None,
    ) -> None:
        node = self._link(span, origin, attributes_now)
        if evicted := self.tree.start(node):
            self.calls.end_other(evicted)
        kind, reading = node.kind, node.reading
        if kind == "model" or (kind in (None, "workflow") and reading.dialect.may_become_model(reading)):
            self.calls.duplicates.watch(node)
        elif kind == "agent" and self.placer.session_of(node) and node.agent_name():
            node.read_ancestors()
            self.placer.place(node)

    def end(self, span: ForeignSpan, origin: Origin = NO_ORIGIN) -> Node:
        """`origin` is for a span that was never started here."""
        node = self.tree.open.get((span.trace_id, span.span_id)) or self._link(span, origin, None)
        self.tree.end(node, span)
        may_write = node.kind is not None or span.events
        if may_write and not (node.placement or (node.above and node.above.placement)):
            node.read_ancestors()
            # Its agent may name the session only as it ends.
            if node.scope is None and (session_id := node.reading.facts.get("session")):
                self.placer.give_session(span.trace_id, self.placer.session_of(node) or session_id)
        self._write(node)
        return node

    def openers_if_last(self, waiting: list[Node]) -> list[Event]:
        """The openers to publish, without prompts, if the process dies now. This changes nothing."""
        trial = Converter(self._unread, self.writer.withheld_by)
        lineages = (each for node in waiting for each in reversed([node, *node.ancestors()]))
        for node in dict.fromkeys(lineages):
            trial.start(node.span)
        trial.slow_steps.show(max(node.span.start_ns for node in waiting) + 1, last_chance=True)
        return [
            {name: value for name, value in event.items() if name not in _PROMPT}
            for event, _ in trial.writer.written
        ]

    def find_in(self, trace_id: str, span_id: str, scope: EnclosingScope | None) -> Node | None:
        """A span that began in this scope, with what it and those above it tell by now."""
        node = self.tree.find(trace_id, span_id)
        if node is None or not same_scope(node.scope, scope):
            return None
        node.read()
        node.read_ancestors()
        return node

    def position_in(
        self, trace_id: str, span_id: str, scope: EnclosingScope | None, kind: str
    ) -> Position | None:
        """Where a step of our own belongs if, within its scope, it runs inside another library's step."""
        node = self.find_in(trace_id, span_id, scope)
        if node is None:
            return None
        if kind == "model":
            node.note_usage()
        container = node if node.kind in CONTAINERS else node.container()
        return self.placer.place(container).inside if container else None

    def run_around(self, node: Node | None) -> tuple[Position, str] | None:
        """The position inside a span, and the span id of the outermost agent above it within its scope."""
        containers = []
        while node is not None:
            if node.kind in CONTAINERS:
                containers.append(node)
            node = node.above
        agents = [container for container in containers if container.kind in AGENTS]
        return (self.placer.place(containers[0]).inside, agents[-1].span.span_id) if agents else None

    def spans_of_call(self, node: Node | None) -> list[Node]:
        """The open spans from this one up to its agent or tool, any of which may prove to be the call's."""
        found = []
        while node is not None and (is_model_call(node) or node.kind not in CONTAINERS):
            if not node.ended:
                found.append(node)
            node = node.above
        return found

    def _link(
        self, span: ForeignSpan, origin: Origin, attributes_now: Callable[[], Mapping[str, Any]] | None
    ) -> Node:
        node = self.tree.link(span, origin, attributes_now)
        parent = node.parent
        if (
            parent
            and parent in self.calls.duplicates.watched
            and parent.kind != "model"
            and parent.span.library == span.library
        ):
            self.calls.end_other(parent)  # A span that holds others of its own library is no call.
        return node

    def _write(self, node: Node) -> None:
        span, kind, runs = node.span, node.kind, self._runs
        if kind == "model":
            self.calls.end(node)
        else:
            self.calls.end_other(node)
        if kind == "tool":
            runs.end_tool(node)
        elif kind == "agent" or node.placement or (kind == "workflow" and _has_own_work(node)):
            runs.end_agent(node)
        elif kind == "score":
            if not runs.score(node, span.end_ns, span.attributes):
                self._unread(span)
        elif kind != "model":
            self._skip(node)
        for event in span.events:
            if event.name == names.EVALUATION and not runs.score(node, event.time_ns, event.attributes):
                self._unread(span)

    def _skip(self, node: Node) -> None:
        reading = node.reading
        node.give_no_step()
        notes.take(node)
        if node.span.events and reading.dialect.ending(reading) == WAITING:
            self._runs.write_human_events(node)
            notes.tell_agents(node, WAITING)
        is_part_of_call = node.usage_below or (node.above is not None and node.above.reading.kind == "model")
        if reading.kind is None and not is_part_of_call and _looks_like_work(node):
            self._unread(node.span)


def _has_own_work(workflow: Node) -> bool:
    reading = workflow.reading
    return reading.layout.has_usage or any(reading.dialect.human_events(reading))


def is_model_call(node: Node) -> bool:
    """As far as an open span tells."""
    return node.kind == "model" or ((reading := foreseen(node)) is not None and reading.kind == "model")


def _looks_like_work(node: Node) -> bool:
    """An unknown operation alone is enough, except in a run whose library we do understand."""
    if node.reading.layout.suggests_work or "operation" not in node.reading.facts:
        return node.reading.layout.suggests_work
    container = node.container()
    return container is None or container.span.library != node.span.library
