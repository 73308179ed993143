"""Convert spans that have all ended, as from a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import itemgetter

from agenteye._model.genai.converter import Converter
from agenteye._model.genai.foreign import ForeignSpan
from agenteye._model.genai.tree import Node
from agenteye._model.vocabulary import ENVELOPE, REQUIRED, Event

_Spans = dict[tuple[str, str | None], ForeignSpan]


def events_from_spans(
    spans: Iterable[ForeignSpan],
    *,
    content: bool = False,
    environment: str = "dev",
    session_id: str | None = None,
    unread: Callable[[ForeignSpan], None] | None = None,
) -> Iterator[Event]:
    """The events of some traces, each as soon as it is known. Order and repeats of spans change nothing.

    `environment` is for spans that name none, and `session_id` is one that the traces were given earlier.
    `unread` is told of each span that looks like model or tool work and was not understood.
    """
    events: list[Event] = []

    def write(event: Event, node: Node) -> None:
        blank = dict.fromkeys((*ENVELOPE[:-1], *REQUIRED.get(event["type"], ())))
        events.append(
            blank | {"environment": (node.span.environment or environment).replace(",", "-")} | event
        )

    unique: _Spans = {(span.trace_id, span.span_id): replace(span) for span in spans}
    converter = Converter(write, None if content else "--content", capacity=len(unique))
    if session_id is not None:
        for trace_id, _ in unique:
            converter._give_session(trace_id, session_id)
    moments: list[tuple[object, Callable[[ForeignSpan], Node], ForeignSpan]] = []
    for span, (depth, start_ns) in _depths_and_starts(unique).items():
        moments.append(((start_ns, 0, depth, span.span_id), converter.start, span))
        moments.append(((max(span.end_ns, start_ns), 1, -depth, span.span_id), converter.end, span))
    for _, happen, span in sorted(moments, key=itemgetter(0)):
        happen(span)
        yield from events
        events.clear()
    converter.drain()
    yield from events


def _depths_and_starts(spans: _Spans) -> dict[ForeignSpan, tuple[int, int]]:
    """No span is replayed before its parent, whatever the clocks of their machines said."""
    known: dict[ForeignSpan, tuple[int, int]] = {}
    for first in spans.values():
        path: dict[ForeignSpan, None] = {}
        span: ForeignSpan | None = first
        while span is not None and span not in known and span not in path:
            path[span] = None
            span = spans.get((span.trace_id, span.parent_span_id))
        depth, start_ns = known.get(span, (0, 0)) if span else (0, 0)
        for below in reversed(path):
            known[below] = depth, start_ns = depth + 1, max(start_ns, below.start_ns)
    return known
