"""A model event's messages, made ready for its span. A message that is sent again is converted only once."""

from itertools import repeat

from orjson import JSONEncodeError, dumps

from agenteye._base.encoding import OPTIONS, to_json
from agenteye._model.client_objects import MESSAGE_FIELDS, plain_as_sent
from agenteye._model.messages.parts import input_message
from agenteye._model.vocabulary import Event
from agenteye._spans import names, outbound
from agenteye._spans.histories import WrittenMessages

SHORTEST = 8  # Messages. A shorter history is converted faster than it is looked up.
LONGEST_KEPT = 8192  # Bytes. So is a longer message, which is mostly one text or image.

_written = WrittenMessages(most_bytes=8_000_000)


def as_sent(event: Event) -> Event:
    """A model event, with a client's message objects as they would be sent, not as their `repr`."""
    try:
        dumps(event, None, OPTIONS)  # By far the quickest way to learn that all of it is plain.
    except JSONEncodeError:
        return event | {name: plain_as_sent(event[name]) for name in MESSAGE_FIELDS if name in event}
    return event


def open_request_span(request: Event) -> outbound.SpanDraft:
    """As `outbound.open_span` does, with content."""
    messages = request.get("messages")
    if type(messages) is not list or len(messages) < SHORTEST:
        return outbound.open_span(as_sent(request), True)
    draft = outbound.open_span(as_sent(request | {"messages": ()}), True)
    assert draft.content is not None
    messages = messages.copy()
    try:
        keys = list(map(dumps, messages, repeat(None), repeat(OPTIONS)))
    except JSONEncodeError:
        keys = list(map(to_json, messages := plain_as_sent(messages)))
    written = [
        (_written.get(key) or _written.add(key, message))
        if len(key) <= LONGEST_KEPT
        else to_json(input_message(message))
        for key, message in zip(keys, messages, strict=True)
    ]
    draft.content[names.INPUT_MESSAGES] = f"[{b','.join(written).decode()}]"
    return draft
