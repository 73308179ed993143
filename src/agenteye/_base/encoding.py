"""Encode values as JSON: by orjson alone where it can, and after coercion where it cannot."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import orjson
from orjson import JSONEncodeError, dumps, loads

from agenteye._base.coercion import Converter, ConverterFor, coerce
from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.memory import has_room_to_encode, is_limited

# No Python code may run while orjson walks a container, as a `default` or as a time zone: if that code
# raises, or the container changes meanwhile, orjson can crash the process. Dataclasses are refused so that
# fields hidden from `repr` stay hidden.
OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_COLUMN_MODULES = "datetime", "decimal", "numpy"


def encoder() -> Callable[[Any, Any, int], bytes]:
    """What to call in place of `orjson.dumps` on a caller's value, which may be of any size."""
    return _dumps_within_limit if is_limited() else dumps


def _dumps_within_limit(value: object, default: Any, options: int) -> bytes:
    try:
        if has_room_to_encode(value):
            return dumps(value, default, options)
    except ValueError as error:
        raise JSONEncodeError("the value must be coerced before it can be measured") from error
    import json  # Slower, but it needs little more room than its result, and raises if it lacks that.

    encoded = json.dumps(coerce(value, set()), ensure_ascii=False, separators=(",", ":")).encode()
    return encoded + b"\n" if options & orjson.OPT_APPEND_NEWLINE else encoded


def to_json(value: object, converter_for: ConverterFor | None = None) -> bytes:
    try:
        return encoder()(value, None, OPTIONS)
    except JSONEncodeError:
        return dumps_odd(value, OPTIONS, converter_for)


def text_of(value: object) -> str:
    """A string as it is, and any other JSON value as JSON."""
    return value if isinstance(value, str) else to_json(value).decode()


def optional_text(value: object) -> str | None:
    return None if value is None else text_of(value)


def plain(value: object, converter_for: ConverterFor | None = None) -> Any:
    """A deep copy of the value, as a reader of its JSON would see it."""
    if is_limited():  # Parsing takes many times the size of the JSON.
        return coerce(value, set(), converter_for)
    try:
        return loads(to_json(value, converter_for))
    except orjson.JSONDecodeError:  # An orjson.Fragment that held no JSON.
        return loads(dumps(coerce(value, set(), converter_for)))


def dumps_odd(value: object, options: int, converter_for: ConverterFor | None = None) -> bytes:
    """Encode what orjson has refused.

    Dates, decimals and objects that have a converter need no walk in Python: orjson lists them in one pass,
    and takes what stands for them in a second.
    """
    found: list[object] = []
    encode = encoder()
    try:
        encoded = encode(value, found.append, options)
        if not found:
            return encoded
        converters = {kind: _harmless_converter(kind, converter_for) for kind in set(map(type, found))}
        stand_ins = iter([converters[type(each)](each) for each in found])
        encoded = encode(value, partial(next, stand_ins), options)
        if not list(stand_ins):  # Else a thread has changed the value between the two.
            return encoded
    except JSONEncodeError:
        pass
    except Exception as error:
        raise_if_interruption(error)
    return encode(coerce(value, set(), converter_for), None, options)


def _as_column(value: object) -> Any:
    return value.isoformat() if type(value) is datetime else coerce(value, set())


def _harmless_converter(kind: type, converter_for: ConverterFor | None) -> Converter:
    """A converter that runs none of the caller's code, which could change the value between the passes."""
    if kind.__module__ in _COLUMN_MODULES:
        return _as_column
    convert = converter_for(kind) if converter_for else None
    if not convert:
        raise JSONEncodeError(kind)
    return convert
