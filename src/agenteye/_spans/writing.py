"""Write the events of a step that the converter has made out."""

from agenteye._model.vocabulary import Event
from agenteye._spans import steps
from agenteye._spans.dialects import reread_ancestors
from agenteye._spans.duplicates import TracedCall
from agenteye._spans.foreign import ForeignSpan
from agenteye._spans.placing import Placer
from agenteye._spans.tree import CONTAINERS, Node, Position, note_usage

MODEL_EVENTS, TOOL_EVENTS = ("model_request", "model_response"), ("tool_use", "tool_result")


def write_opener(placer: Placer, type_: str, node: Node, fields: Event) -> None:
    span = node.span
    node.shown_at = placer.around(node)
    placer.emit(type_, node, node.shown_at, span.start_ns, fields | {"span_id": span.span_id})
    node.opener = dict.fromkeys(fields) | {"tool_call_id": fields.get("tool_call_id")}


def write_call(placer: Placer, call: TracedCall, position: Position) -> None:
    node, request = call.node, call.request
    response = _model_of(request) | call.response
    request["request_id"] = response["request_id"] = (node.shown_as or node).span.span_id
    write_pair(placer, MODEL_EVENTS, node, position, request, response)


def write_pair(
    placer: Placer, types: tuple[str, str], node: Node, position: Position, opener: Event, closer: Event
) -> None:
    shown = node.shown_as or node
    opener["span_id"] = closer["span_id"] = shown.span.span_id
    if node.opener is None:
        placer.emit(types[0], node, position, node.span.start_ns, opener)
    else:  # The opener is written already, so what it lacked goes on the closer.
        closer = {name: value for name, value in opener.items() if name not in node.opener} | closer
    placer.emit(types[1], node, shown.shown_at or position, end_ns(node.span), closer)


def write_own_usage(placer: Placer, node: Node, inside: Position) -> None:
    """The usage on an agent's or a tool's span is one model call, unless it sums up calls below."""
    if node.usage_below:
        return
    usage, span = steps.usage_fields(node), node.span
    if not (usage.get("input_tokens") or usage.get("output_tokens") or usage.get("cache_read_input_tokens")):
        return
    note_usage(node)
    request = node.dialect.request(node)
    span_id = f"{int(span.span_id, 16) ^ 0x5555_5555_5555_5555:016x}"  # The same on every import.
    ids = {"request_id": span_id, "span_id": span_id}
    start_ns = span.start_ns + 1000
    answer_ns = max(span.end_ns - 1000, start_ns + 1000)
    placer.emit("model_request", node, inside, start_ns, request | ids)
    placer.emit("model_response", node, inside, answer_ns, _model_of(request) | usage | ids)


def write_human_events(placer: Placer, node: Node, position: Position) -> None:
    for time_ns, event in node.dialect.human_events(node):
        fields = {name: value for name, value in event.items() if value is not None}
        placer.emit(event["type"], node, position, time_ns, fields)


def write_score(placer: Placer, node: Node, time_ns: int, score: Event) -> None:
    """A score is about the step whose span holds it, or else about the nearest step above."""
    reread_ancestors(node)
    target: Node | None = node
    while target is not None and target.kind not in (*CONTAINERS, "model"):
        target = target.above
    is_container = target is not None and target.kind != "model"
    position = placer.inside(target) if target and is_container else placer.around(node)
    if target is not None and not is_container:
        span_id: str | None = (target.shown_as or target).span.span_id
    else:  # A parent that is unknown here may have been recorded earlier, or elsewhere.
        span_id = position.parent_span_id or (None if node.parent else node.span.parent_span_id)
    if span_id is not None:
        score["span_id"] = span_id
    placer.emit("score", node, position._replace(parent_span_id=None), time_ns or node.span.start_ns, score)


def _model_of(request: Event) -> Event:
    return {"model": request["model"]} if "model" in request else {}


def end_ns(span: ForeignSpan) -> int:
    return max(span.end_ns, span.start_ns + 1000)  # A closer's timestamp comes after its opener's.
