"""Convert spans that have all ended, as from a file or a receiver."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

from agenteye._base.clock import format_timestamp
from agenteye._model.content import withhold_content
from agenteye._model.vocabulary import BLANKS, Event
from agenteye._spans import names
from agenteye._spans.converter import Converter
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.own_calls import Attempt, OwnRequest, is_attempt
from agenteye._spans.own_spans import OwnStep, is_own, read_own_span
from agenteye._spans.tree import Node, Origin
from agenteye._spans.twins import Evidence

_Key = tuple[str, str | None]  # A trace id and a span id.
_Spans = dict[_Key, ForeignSpan]

_START, _END = 0, 1
_ROUNDING_NS = 2_000_000


def events_from_spans(
    spans: Iterable[ForeignSpan],
    *,
    content: bool = False,
    environment: str = "dev",
    session_id: str | None = None,
    unread: Callable[[ForeignSpan], None] | None = None,
    calls: Callable[[Evidence], None] | None = None,
) -> Iterator[Event]:
    """The events of some traces, each as soon as it is known. Order and repeats of spans change nothing.

    `environment` is for spans that name none, and `session_id` is one that the traces were given earlier.
    `unread` is told of each span that looks like model or tool work and was not understood, and `calls`
    of each model call, which may have a twin in a trace that is not among these.
    """
    unique: _Spans = {}
    for span in spans:
        key = span.trace_id, span.span_id
        # A collector sends a converted span on under the same id, and knows its session best.
        if key not in unique or _preference(span) > _preference(unique[key]):
            unique[key] = span
    replay = _Replay(len(unique), None if content else "--content", environment, unread or (lambda _: None))
    replay.converter.calls.on_call = calls
    if session_id is not None:
        for trace_id, _ in unique:
            replay.converter.placer.give_session(trace_id, session_id)
    for _, moment, span in _in_order(unique):
        if moment == _START:
            replay.start(span)
        else:
            replay.end(span)
        if replay.events or replay.converter.writer.written:
            yield from replay.take_events()
    replay.converter.calls.drain()
    yield from replay.take_events()


@dataclass(slots=True, eq=False)
class _RecordedScope:
    """A span of our own, as the scope that it was to the spans inside it."""

    session_id: str
    agent_id: str | None
    trace_id: str | None
    span_id: str | None
    fields: Event
    step: OwnStep
    ids: dict[str, str]
    request: OwnRequest | None = None
    attempt: Attempt | None = None


class _Replay:
    """Stands in for the bridge: our own spans become their events, and all others go to the converter."""

    def __init__(
        self, capacity: int, withheld_by: str | None, environment: str, unread: Callable[[ForeignSpan], None]
    ) -> None:
        self.events: list[Event] = []
        self.converter = Converter(unread, withheld_by, capacity)
        self._withheld_by = withheld_by
        self._environment = environment
        self._scopes: dict[tuple[str, str | None], _RecordedScope] = {}  # What each span is, or is in.

    def start(self, span: ForeignSpan) -> None:
        around = self._scopes.get((span.trace_id, span.parent_span_id))
        if is_own(span):
            self._scopes[span.trace_id, span.span_id] = self._start_own(span, around)
            return
        if around is None:
            self.converter.start(span)
            return
        self._scopes[span.trace_id, span.span_id] = around
        opener = around.step.opener
        tools = (str(opener["tool_name"]),) if opener and around.step.kind == "tool" else ()
        self.converter.start(span, Origin(around, (around.request,) if around.request else (), tools))

    def end(self, span: ForeignSpan) -> None:
        if not is_own(span):
            self.converter.end(span)
            return
        scope = self._scopes[span.trace_id, span.span_id]
        closer, request = scope.step.closer, scope.request
        if request is not None:
            self.converter.calls.answer(request, closer)
        elif scope.attempt is not None:
            self.converter.calls.attempts.end(scope.attempt, closer or {}, span.end_ns)
        if closer is not None:
            shortest_ns = 1000 if scope.step.opener else 0  # A closer comes after its opener.
            self._write_own(closer, scope, span, max(span.end_ns, span.start_ns + shortest_ns))

    def take_events(self) -> list[Event]:
        written = self.converter.writer.written
        while written:
            self._write_converted(*written.popleft())
        events, self.events = self.events, []
        return events

    def _start_own(self, span: ForeignSpan, around: _RecordedScope | None) -> _RecordedScope:
        step = read_own_span(span)
        first = step.opener or step.closer or {}
        ids = {"trace_id": span.trace_id, "span_id": span.span_id}
        if span.parent_span_id is not None:
            inside = self.converter.position_in(span.trace_id, span.parent_span_id, around, step.kind)
            above = inside.parent_span_id if inside else around and around.span_id
            ids["parent_span_id"] = above or span.parent_span_id
        # Only an agent's fields are known to hold for all that happens inside it.
        fields = step.fields if step.kind == "agent" or around is None else around.fields
        scope = _RecordedScope(
            session_id=first["session_id"],
            agent_id=first["agent_id"],
            trace_id=span.trace_id,
            span_id=span.span_id,
            fields=fields,
            step=step,
            ids=ids,
        )
        if step.opener is not None:
            self._write_own(step.opener, scope, span, span.start_ns)
            if step.kind == "model":
                # Scopes are kept to the end, and the prompts of a long history would fill the memory.
                opener = step.opener | dict.fromkeys(("messages", "system", "tools"))
                scope.step = step._replace(opener=opener)
                if is_attempt(opener):
                    parent = self.converter.tree.find(span.trace_id, span.parent_span_id or "")
                    where = span.trace_id, span.process, span.start_ns, self.converter.spans_of_call(parent)
                    scope.attempt = self.converter.calls.attempts.begin(opener, *where)
                else:
                    scope.request = OwnRequest(opener | ids, ids, span.start_ns, None)
        return scope

    def _write_own(self, fields: Event, scope: _RecordedScope, span: ForeignSpan, time_ns: int) -> None:
        ids = scope.ids
        if (
            fields["type"] == "score"
        ):  # Its `span_id` is its target's, and only a parent shares that one's trace.
            ids = {"trace_id": span.trace_id} if span.parent_span_id else {}
        event = {"timestamp": format_timestamp(time_ns // 1000), **fields, **ids}
        if self._withheld_by is not None:
            event = withhold_content(event, self._withheld_by)
        self._write(event, span.text(names.ENVIRONMENT) or span.environment)

    def _write_converted(self, event: Event, node: Node) -> None:
        if node.scope is not None and node.scope.fields:
            shared = node.scope.fields
            if self._withheld_by is not None:
                shared = withhold_content(dict(shared), self._withheld_by)
            event |= {name: value for name, value in shared.items() if name not in event}
        self._write(event, node.reading.facts.get("environment") or node.span.environment)

    def _write(self, event: Event, environment: str | None) -> None:
        event["environment"] = (environment or self._environment).replace(",", "-")
        self.events.append(BLANKS.get(event["type"], {}) | event)


def _preference(span: ForeignSpan) -> tuple[bool, int, int]:
    return is_own(span), span.end_ns, len(span.attributes)


def _in_order(spans: _Spans) -> list[tuple[object, int, ForeignSpan]]:
    """Every start and end. No span starts before its parent, whatever the clocks of their machines said."""
    depths = _depths(spans)
    parents_first = sorted(depths, key=depths.__getitem__)
    for key in reversed(parents_first):
        _widen_parent(spans, spans[key])
    starts: dict[_Key, int] = {}
    moments: list[tuple[object, int, ForeignSpan]] = []
    for key in parents_first:
        span, depth = spans[key], depths[key]
        starts[key] = start_ns = max(span.start_ns, starts.get((span.trace_id, span.parent_span_id), 0))
        moments.append(((start_ns, _START, depth, key), _START, span))
        # Of those that end at once the inner goes first, also if it is in another trace.
        moments.append(((max(span.end_ns, start_ns), _END, -start_ns, -depth, key), _END, span))
    return sorted(moments, key=itemgetter(0))


def _depths(spans: _Spans) -> dict[_Key, int]:
    depths: dict[_Key, int] = {}
    for key in sorted(spans):  # So that a circle of parents is cut at the same place in any order.
        path: dict[_Key, None] = {}
        while key in spans and key not in depths and key not in path:
            path[key] = None
            key = key[0], spans[key].parent_span_id
        for depth, below in enumerate(reversed(path), depths.get(key, 0) + 1):
            depths[below] = depth
    return depths


def _widen_parent(spans: _Spans, child: ForeignSpan) -> None:
    """JavaScript rounds a span's start to a millisecond, so a child may seem to outlast its parent."""
    key = child.trace_id, child.parent_span_id
    parent = spans.get(key)
    if parent is not None and 0 <= child.end_ns - parent.end_ns < _ROUNDING_NS and not is_own(parent):
        spans[key] = replace(parent, end_ns=child.end_ns + 1000)
