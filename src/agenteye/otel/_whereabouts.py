"""Find the other libraries' spans that the caller is in, and the place that they give it."""

from contextvars import ContextVar

from opentelemetry.trace import get_current_span

from agenteye._record.place import Place
from agenteye._spans.converter import Converter, is_model_call
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.tree import Node
from agenteye._spans.writing import Position
from agenteye.otel import _langchain
from agenteye.otel._sdk import ids_of

_MOST_LAYERS = 3  # Of spans that start between a framework's span of a call and the call itself.

# The trace and span ids of the last spans that this task started, newest first. An instrumentor that works
# by callbacks does not make its span the current one, so only these lead from a call to its run.
_latest_spans: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("agenteye-spans", default=())


def note_start(span: ForeignSpan) -> None:
    _latest_spans.set(((span.trace_id, span.span_id), *_latest_spans.get()[:_MOST_LAYERS]))


def place_in_run(converter: Converter, outer: Place | None) -> Place | None:
    """The place inside the current span, if that is part of an agent's run that began in `outer`."""
    found = converter.run_around(converter.find_in(*ids_of(get_current_span().get_span_context()), outer))
    return found and _place_at(*found, outer)


def place_of_attempt(converter: Converter, outer: Place | None) -> Place | None:
    """Where a call that is about to be sent belongs, if the spans around it have a run or a session."""
    nodes = spans_around_attempt(converter, outer)
    if found := next(filter(None, map(converter.run_around, nodes)), None):
        return _place_at(*found, outer)
    named = None if outer else next(filter(converter.placer.session_of, nodes), None)
    return _place_at(converter.placer.around(named), None, None) if named else None


def spans_around_attempt(converter: Converter, scope: Place | None) -> list[Node]:
    """The spans that the caller is in, and its task's latest model span if that still has no answer."""
    span = _langchain.current_span()
    in_graph = converter.find_in(*ids_of(span.get_span_context()), scope) if span else None
    if in_graph and (session_id := converter.placer.session_of(in_graph) or _langchain.current_session()):
        converter.placer.give_session(in_graph.span.trace_id, session_id)
    here = ids_of(get_current_span().get_span_context())
    nodes = [node for node in (in_graph, converter.find_in(*here, scope)) if node]
    for ids in _latest_spans.get():
        node = converter.find_in(*ids, scope) if ids != here and ids in converter.tree.open else None
        earlier = node and converter.calls.attempts.latest_in.get(node)
        if node and is_model_call(node) and (not earlier or earlier.may_be_retried):
            return [*nodes, node]
    return nodes


def _place_at(position: Position, turn_span_id: str | None, outer: Place | None) -> Place:
    session_id, agent_id, trace_id, span_id = position
    return Place(session_id, outer.fields if outer else {}, agent_id, trace_id, span_id, turn_span_id)
