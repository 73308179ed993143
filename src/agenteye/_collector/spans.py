"""Turn rows of the outbox into OTLP spans, whose ids depend on nothing but the events."""

from hashlib import sha256
from typing import NamedTuple

from agenteye._collector import prompts
from agenteye._collector.destination import Record
from agenteye._collector.protobuf import Placement, encode_span
from agenteye._model.genai.outbound import to_span
from agenteye._model.sessions.span_ids import own_span_id, recorded_id, span_id_of, turn_trace_id_of
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.delivery_feed import Refusal, Row
from agenteye._store.text import read_events, read_lines


class _Ids(NamedTuple):
    """What a span's first event says of its ids."""

    own_trace: bytes = b""  # Empty if the event names none.
    span: bytes = b""
    turn_trace: bytes = b""  # The trace that the span begins, if it is a turn.


_NO_IDS = _Ids()


class SpanEncoder:
    def __init__(self, *, content: bool, max_length: int | None) -> None:
        self._content = content
        self._max_length = max_length
        self._prompts = prompts.PromptEncoder()

    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        wanted = {id_ for _, _, *event_ids, _, _ in rows for id_ in event_ids}
        events = {id_: event for id_, _, event in read_events(store, sorted(wanted))}
        firsts = {id_ for *_, first, parent, turn, _, _ in rows for id_ in (first, parent, turn)}
        ids = _read_ids(store, {id_: event for id_, event in events.items() if id_ in firsts})
        records, refusals = [], []
        for id_, _size, opener_id, closer_id, first, parent, turn, started_at, ended_at in rows:
            if first not in ids:
                continue  # It was deleted a moment ago.
            try:
                own = ids[first]
                trace_id, parent_id = _place(
                    events[first], own, ids.get(parent, _NO_IDS), ids.get(turn, _NO_IDS)
                )
                place = Placement(
                    trace_id, own.span, parent_id, started_at * 1000, max(started_at, ended_at) * 1000
                )
                opener, closer = events.get(opener_id), events.get(closer_id)
                records.append((id_, self._encode_step(opener, closer, place)))
            except Exception as error:  # One event must never hold up the others.
                reason = f"it cannot be written as a span ({type(error).__name__}: {error})"
                refusals.append(Refusal(id_, reason))
        return records, refusals

    def _encode_step(self, opener: Event | None, closer: Event | None, place: Placement) -> bytes:
        prompt = {}
        if self._content and opener and opener["type"] == "model_request":
            prompt = self._prompts.attributes(opener)
            opener = opener | dict.fromkeys(prompts.FIELDS)
        return encode_span(to_span(opener, closer, content=self._content), place, prompt, self._max_length)


def _read_ids(store: Store, events: dict[int, Event]) -> dict[int, _Ids]:
    """Only where an event lacks ids is its line read, to derive them from."""
    ids = {}
    for id_, event in events.items():
        if "trace_id" in event and (trace := recorded_id(event, "trace_id")) and (span := own_span_id(event)):
            ids[id_] = _Ids(trace, span, trace)
    for id_, line in read_lines(store, [id_ for id_ in events if id_ not in ids]):
        event = events[id_]
        ids[id_] = _Ids(
            recorded_id(event, "trace_id"), span_id_of(event, line), turn_trace_id_of(event, line)
        )
    return ids


def _place(event: Event, own: _Ids, parent: _Ids, turn: _Ids) -> tuple[bytes, bytes]:
    """A span's trace and parent. Each turn is a trace, and so is all that a session does outside any."""
    around = parent.own_trace or turn.turn_trace or sha256(event["session_id"].encode()).digest()[:16]
    own_parent = recorded_id(event, "span_id" if event["type"] == "score" else "parent_span_id")
    if own.own_trace and own.own_trace != around:
        return own.own_trace, own_parent  # No parent can be in another trace.
    return around, own_parent or parent.span
