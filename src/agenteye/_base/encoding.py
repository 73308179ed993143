"""Encode values as JSON: by orjson alone where it can, and after coercion where it cannot."""

from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from orjson import JSONEncodeError, dumps, loads

from agenteye._base.coercion import coerce

# No Python code may run while orjson walks a container, as a `default` or as a time zone: if that code
# raises, or the container changes meanwhile, orjson can crash the process. Dataclasses are refused so that
# fields hidden from `repr` stay hidden.
OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_COLUMN_MODULES = "datetime", "decimal", "numpy"


def to_json(value: object) -> bytes:
    try:
        return dumps(value, None, OPTIONS)
    except JSONEncodeError:
        return dumps_odd(value, OPTIONS)


def text_of(value: object) -> str:
    """A string as it is, and any other JSON value as JSON."""
    return value if isinstance(value, str) else to_json(value).decode()


def plain(value: object) -> Any:
    """A deep copy of the value, as a reader of its JSON would see it."""
    try:
        return loads(to_json(value))
    except orjson.JSONDecodeError:  # An orjson.Fragment that held no JSON.
        return loads(dumps(coerce(value, set())))


def dumps_odd(value: object, options: int) -> bytes:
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
