"""Turn rows of the outbox into OTLP spans, whose ids depend on nothing but the events."""

from hashlib import sha256
from typing import NamedTuple

from agenteye._collector.destination import Record
from agenteye._collector.prompts import PromptEncoder
from agenteye._collector.protobuf import Placement, encode_span
from agenteye._model.lines import parse_event
from agenteye._model.sessions.span_ids import own_span_id, recorded_id, span_id_of, turn_trace_id_of
from agenteye._model.vocabulary import Event
from agenteye._spans.outbound import SpanDraft, to_span
from agenteye._store.database import Store
from agenteye._store.destinations.feed import Refusal, Row
from agenteye._store.text.prompts import WHOLE_FIELDS, CutLine, Line
from agenteye._store.text.reading import read_cut_lines, whole


class _OutboxRow(NamedTuple):
    """A finished span. From `opener` to `turn`, each is the id of an event, or 0."""

    id: int
    size: int
    opener: int
    closer: int
    first: int
    parent: int
    turn: int
    started_at: int
    ended_at: int


class _Ids(NamedTuple):
    """What a span's first event says of its ids."""

    own_trace: bytes = b""  # Empty if the event names none.
    span: bytes = b""


_NO_IDS = _Ids()


class SpanEncoder:
    def __init__(self, *, content: bool, max_length: int | None) -> None:
        self._content = content
        self._max_length = max_length
        self._prompts = PromptEncoder()

    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        outbox = list(map(_OutboxRow._make, rows))
        wanted = {id_ for row in outbox for id_ in (row.opener, row.closer, row.first, row.parent, row.turn)}
        lines = dict(read_cut_lines(store, sorted(wanted)))
        events = {id_: _event_of(store, line) for id_, line in lines.items()}
        firsts = {id_ for row in outbox for id_ in (row.first, row.parent)} & lines.keys()
        ids = {id_: _ids_of(events[id_], lines[id_]) for id_ in firsts}
        turns = {row.turn for row in outbox} & lines.keys()
        turn_traces = {id_: turn_trace_id_of(events[id_], whole(lines[id_])) for id_ in turns}
        records: list[Record] = []
        refusals = []
        for id_, _size, opener, closer, first, parent, turn, started_at, ended_at in outbox:
            if first not in ids:
                continue  # It was deleted a moment ago.
            try:
                own = ids[first]
                trace_id, parent_id = _place(
                    events[first], own, ids.get(parent, _NO_IDS), turn_traces.get(turn)
                )
                place = Placement(
                    trace_id, own.span, parent_id, started_at * 1000, max(started_at, ended_at) * 1000
                )
                span = to_span(events.get(opener), events.get(closer), content=self._content)
                prompt = self._prompt_of(lines.get(opener), span)
                records.append((id_, encode_span(span, place, prompt, self._max_length)))
            except Exception as error:  # One event must never hold up the others.
                reason = f"it cannot be written as a span ({type(error).__name__}: {error})"
                refusals.append(Refusal(id_, reason))
        return records, refusals

    def _prompt_of(self, opener: Line | None, span: SpanDraft) -> dict[str, list[bytes]]:
        """What `_event_of` has left out of a long request, unless its response has brought the same field."""
        if span.content is None or not span.client or not isinstance(opener, CutLine):
            return {}
        prompt = self._prompts.attributes(opener)
        return {key: pieces for key, pieces in prompt.items() if key not in span.content}


def _event_of(store: Store, line: Line) -> Event:
    """A long request comes without its prompt, most of which has been converted before."""
    if isinstance(line, bytes):
        return parse_event(line)[1]
    _, event = parse_event(line.without_parts())
    if event["type"] != "model_request":
        return store.lines.parser.event_of(line)[1]
    return event | dict.fromkeys(WHOLE_FIELDS)


def _ids_of(event: Event, line: Line) -> _Ids:
    """A long line is put together only if an id must be made from it."""
    return _Ids(recorded_id(event, "trace_id"), own_span_id(event) or span_id_of(event, whole(line)))


def _place(event: Event, own: _Ids, parent: _Ids, turn_trace: bytes | None) -> tuple[bytes, bytes]:
    """A span's trace and parent. Each turn is a trace, and so is all that a session does outside any."""
    around = parent.own_trace or turn_trace or sha256(event["session_id"].encode()).digest()[:16]
    own_parent = recorded_id(event, "span_id" if event["type"] == "score" else "parent_span_id")
    if own.own_trace and own.own_trace != around:
        return own.own_trace, own_parent  # No parent can be in another trace.
    return around, own_parent or parent.span
