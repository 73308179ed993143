"""Encode values as JSON: by orjson alone where it can, and after coercion where it cannot."""

from typing import Any

import orjson
from orjson import JSONEncodeError, dumps, loads

from agenteye._coercion import coerce
from agenteye._model.vocabulary import MAX_LINE_BYTES, Event
from agenteye._stats import counts
from agenteye._truncation import fit_line

# No `default=`, and nothing else that runs Python code while orjson walks a container: another thread
# could then change it underfoot. Dataclasses are refused so that fields hidden from `repr` stay hidden.
_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_LINE_OPTIONS = _OPTIONS | orjson.OPT_APPEND_NEWLINE
_NEWLINE = ord("\n")


def encode_line(event: Event) -> bytes:
    """Encode an event as exactly one line, of bounded size."""
    try:
        line = dumps(event, None, _LINE_OPTIONS)
        # An orjson.Fragment is copied as it is, line breaks included.
        if line.find(_NEWLINE) == len(line) - 1 < MAX_LINE_BYTES:
            return line
    except JSONEncodeError:
        pass
    event = coerce(event, set())
    line = dumps(event, None, _LINE_OPTIONS)
    if len(line) <= MAX_LINE_BYTES:
        return line
    counts.truncated += 1
    return dumps(fit_line(event), None, _LINE_OPTIONS)


def to_json(value: object) -> bytes:
    try:
        return dumps(value, None, _OPTIONS)
    except JSONEncodeError:
        return dumps(coerce(value, set()))


def plain(value: object) -> Any:
    """A deep copy of the value, as a reader of its JSON would see it."""
    try:
        return loads(to_json(value))
    except orjson.JSONDecodeError:  # An orjson.Fragment that held no JSON.
        return loads(dumps(coerce(value, set())))
