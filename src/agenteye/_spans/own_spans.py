"""Read our own spans back as the steps that they were made from: `outbound`, reversed.

The live bridge has no use for this, since it has written those steps' events already.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from agenteye._model.content import WITHHELD
from agenteye._model.failure import is_failure
from agenteye._model.messages import blocks
from agenteye._model.vocabulary import CLOSES, DEFAULT_AGENT, FIELDS, OPENS, PAIR_ID, REQUIRED, WAITS, Event
from agenteye._spans import names, outbound, steps
from agenteye._spans.dialects import read
from agenteye._spans.foreign import ForeignSpan, parsed
from agenteye._spans.providers import UNKNOWN, provider_of

_KINDS = {name: kind for kind, (name, _, _) in outbound.KINDS.items()} | {"embeddings": "model"}
_OPENERS = {kind: type_ for type_, kind in OPENS.items()}
_CLOSERS = {kind: type_ for type_, kind in CLOSES.items()}
_ENDING = ("outcome", "error", "traceback")
_TEXT = ("goal", "summary", "prompt", "response", "message", "error", "traceback", "comment")
_UNSHAPE: dict[str, Callable[[Any], Any]] = {
    "messages": blocks.messages,
    "system": lambda parts: blocks.message("system", blocks.blocks(parts))["content"],
    "tools": blocks.tools,
}


class OwnStep(NamedTuple):
    """A step's events, without their times and span ids. One that stands by itself is the `closer`."""

    kind: str
    opener: Event | None
    closer: Event | None  # None if the step was never finished.
    fields: Event  # The custom ones.


def is_own(span: ForeignSpan) -> bool:
    if span.library:
        return span.library == names.LIBRARY
    return any(key.startswith("agenteye.") for key in span.attributes)  # As the console exporter prints it.


def read_own_span(span: ForeignSpan) -> OwnStep:
    attributes = span.attributes
    kind = _KINDS.get(span.name.partition(" ")[0])
    who = {
        "session_id": span.text(names.CONVERSATION) or span.trace_id,
        "agent_id": span.text(names.AGENT) or DEFAULT_AGENT,
    }
    fields = {
        key.removeprefix(names.FIELD_PREFIX): _structured(value)
        for key, value in attributes.items()
        if key.startswith(names.FIELD_PREFIX)
    }
    if kind is None:
        type_ = "score" if span.name == names.EVALUATION else span.name
        event = _event(type_, span, fields, who)
        if type_ == "score":
            event |= steps.score_fields(attributes) or {}
        return OwnStep(type_, None, _with_failure(event, span), fields)

    opener, closer = _event(_OPENERS[kind], span, fields, who), _event(_CLOSERS[kind], span, fields, who)
    for name in _ENDING:
        opener.pop(name, None)
    for name in set(FIELDS[opener["type"]]).difference(FIELDS[closer["type"]]):
        closer.pop(name, None)
    if kind == "model":
        _add_model_call(opener, closer, span)
    if "duration_ms" in FIELDS[closer["type"]]:
        closer["duration_ms"] = max(round((span.end_ns - span.start_ns) / 1e6), 0)
    for name in (PAIR_ID[kind], *REQUIRED.get(opener["type"], ())):
        closer[name] = opener.setdefault(name, span.span_id)
    if attributes.get(names.UNFINISHED) is True:
        return OwnStep(kind, opener, None, fields)
    if kind in WAITS and names.USER in attributes:
        fields = fields | {"user_id": attributes[names.USER]}
    return OwnStep(kind, opener, _with_failure(closer, span), fields)


def _event(type_: str, span: ForeignSpan, fields: Event, who: Event) -> Event:
    attributes = span.attributes
    event = {name: value for name, value in fields.items() if name not in ("timestamp", "environment")}
    for name, key in outbound.LABELS.get(type_, outbound.COMMON_LABELS).items():
        if key in attributes and key:
            event[name] = attributes[key]
    for name, (key, _) in outbound.CONTENTS.get(type_, outbound.COMMON_CONTENTS).items():
        if key in attributes and not key.startswith(names.FIELD_PREFIX):
            value = attributes[key] if name in _TEXT else parsed(attributes[key])
            event[name] = _UNSHAPE[name](value) if name in _UNSHAPE else value
    return event | who | {"type": type_}


def _add_model_call(request: Event, response: Event, span: ForeignSpan) -> None:
    reading = read(span)
    response |= steps.usage_fields(reading)
    if content := reading.dialect.reply(reading):
        response |= {"content": content, "role": "assistant"}
    if span.name.startswith("embeddings"):
        request["operation"] = "embeddings"
    # A provider that follows from the model's name was not given, and would change how the call is priced.
    implied = UNKNOWN, provider_of(str(request.get("model"))), provider_of(str(response.get("model")))
    if request.get("provider") in implied:
        del request["provider"], response["provider"]


def _with_failure(closer: Event, span: ForeignSpan) -> Event:
    """A failure still reads as one where its text was not exported."""
    if (error_type := span.text(names.ERROR_TYPE)) not in (None, "_OTHER"):
        closer.setdefault("error_type", error_type)
    if closer["type"] == "error":
        closer.pop("error", None)
        closer.setdefault("error_type", "Error")
        closer.setdefault("message", WITHHELD)
    elif span.failed and not is_failure(closer):
        closer["error"] = WITHHELD
    return closer


def _structured(value: object) -> object:
    """A custom field that holds a list or an object went out as JSON text."""
    return parsed(value) if isinstance(value, str) and value.startswith(("{", "[")) else value
