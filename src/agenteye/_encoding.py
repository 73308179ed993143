"""Encode values as JSON: by orjson alone where it can, and after coercion where it cannot."""

from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from orjson import JSONEncodeError, dumps, loads

from agenteye._coercion import coerce
from agenteye._model.vocabulary import MAX_LINE_BYTES, Event
from agenteye._stats import counts
from agenteye._truncation import fit_line

# No Python code may run while orjson walks a container, as a `default` or as a time zone: if that code
# raises, or the container changes meanwhile, orjson can crash the process. Dataclasses are refused so that
# fields hidden from `repr` stay hidden.
_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_LINE_OPTIONS = _OPTIONS | orjson.OPT_APPEND_NEWLINE
_COLUMN_MODULES = "datetime", "decimal", "numpy"
_NEWLINE = ord("\n")


def encode_line(event: Event) -> bytes:
    """Encode an event as exactly one line, of bounded size."""
    try:
        line = dumps(event, None, _LINE_OPTIONS)
    except JSONEncodeError:
        line = _dumps_odd(event, _LINE_OPTIONS)
    # An orjson.Fragment is copied as it is, line breaks included.
    if line.find(_NEWLINE) == len(line) - 1 < MAX_LINE_BYTES:
        return line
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
        return _dumps_odd(value, _OPTIONS)


def plain(value: object) -> Any:
    """A deep copy of the value, as a reader of its JSON would see it."""
    try:
        return loads(to_json(value))
    except orjson.JSONDecodeError:  # An orjson.Fragment that held no JSON.
        return loads(dumps(coerce(value, set())))


def _dumps_odd(value: object, options: int) -> bytes:
    """Rows of dates and decimals need no walk in Python: orjson lists them, then takes their texts."""
    found: list[object] = []
    with suppress(JSONEncodeError):
        dumps(value, found.append, options)
        if all(kind.__module__ in _COLUMN_MODULES for kind in set(map(type, found))):
            texts = iter([coerce(each, set()) for each in found])
            encoded = dumps(value, partial(next, texts), options)
            if not list(texts):  # Else a thread has changed the value between the two.
                return encoded
    return dumps(coerce(value, set()), None, options)
