"""Turn any Python value into one that JSON can hold. A bad value costs only itself."""

import sys
from collections.abc import Callable, Container
from datetime import date, time
from enum import Enum
from math import isfinite
from typing import Any
from uuid import UUID

import orjson

from agenteye._base.interruptions import raise_if_interruption

Id = str | int | UUID
Converter = Callable[[Any], Any]  # Gives the structure of an object that would else become a string.
ConverterFor = Callable[[type], Converter | None]

MAX_DEPTH = 250  # orjson stops at 254.
CYCLE = "[cycle]"
TOO_DEEP = "[nested too deeply]"

_NUMPY_KINDS = {"b": bool, "i": int, "u": int, "f": float}


def as_text(value: object) -> str:
    """The value's string, in a form that UTF-8 can hold."""
    try:
        if type(value) is int:
            from decimal import Decimal  # Unlike str(), it takes any number of digits.

            return str(Decimal(value))
        text = value if issubclass(type(value), str) else str(value)
        return str.encode(text, errors="backslashreplace").decode()  # type: ignore[arg-type]
    except Exception as error:
        raise_if_interruption(error)
        return _unprintable(value)


def as_id(value: object) -> str:
    """The string for an id or name, which may have been given as a UUID, a number or an enum member."""
    if type(value) is str:
        return value
    return as_text(value._value_ if issubclass(type(value), Enum) else value)  # type: ignore[attr-defined]


def as_count(value: Any) -> Any:
    """A whole number, if the value stands for one."""
    if type(value) is int:
        return value
    try:
        return round(float(value))
    except Exception as error:
        raise_if_interruption(error)
        return value


def unused_key(key: str, taken: Container[str], attempt: int) -> str:
    """Tell apart keys that came out as the same text, such as 1 and "1"."""
    unique = key
    while unique in taken:
        unique = f"{key} ({attempt})"
        attempt += 1
    return unique


def coerce(value: Any, enclosing: set[int], converter_for: ConverterFor | None = None) -> Any:
    """Copy a value as plain JSON types. `enclosing` holds the ids of the containers around it."""
    kind = type(value)  # Not isinstance, which believes proxies and mocks.
    if value is None or kind is bool or (kind is str and value.isascii()):
        return value
    if kind is float:
        return value if isfinite(value) else None
    try:
        convert = None
        if kind is not dict and not issubclass(kind, (dict, list, tuple)):
            convert = converter_for(kind) if converter_for else None
            if not convert:
                return _coerce_scalar(value, enclosing)
        if id(value) in enclosing:
            return CYCLE
        if len(enclosing) >= MAX_DEPTH:
            return TOO_DEEP
        enclosing.add(id(value))
        try:
            if convert:
                return coerce(convert(value), enclosing, converter_for)
            # Each container is first copied in one step, as its items' code or a thread may change it.
            if not issubclass(kind, dict):
                items = list.copy(value) if issubclass(kind, list) else tuple.__iter__(value)
                return [coerce(item, enclosing, converter_for) for item in items]
            entries: dict[str, Any] = {}
            for key, item in list(dict.items(value)):
                name = key if type(key) is str and key.isascii() else as_text(as_id(key))
                if name in entries:
                    name = unused_key(name, entries, len(entries) + 1)
                is_plain = type(item) is str and item.isascii()
                entries[name] = item if is_plain else coerce(item, enclosing, converter_for)
            return entries
        finally:
            enclosing.remove(id(value))
    except RecursionError:
        return TOO_DEEP
    except Exception as error:
        raise_if_interruption(error)
        return _unprintable(value)


def _coerce_scalar(value: Any, enclosing: set[int]) -> Any:
    kind = type(value)
    if issubclass(kind, Enum):
        return coerce(value.value, enclosing)
    if issubclass(kind, int):
        number = int.__index__(value)
        return number if -(2**63) <= number < 2**64 else as_text(number)
    if issubclass(kind, float):
        return coerce(float.__float__(value), enclosing)
    if issubclass(kind, (date, time)):
        return as_text(value.isoformat())
    if kind is orjson.Fragment:
        raw = orjson.dumps(value)
        try:
            return coerce(orjson.loads(raw), enclosing)
        except orjson.JSONDecodeError:
            return raw.decode(errors="backslashreplace")
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(kind, numpy.generic) and value.dtype.kind in _NUMPY_KINDS:
        return coerce(_NUMPY_KINDS[value.dtype.kind](value), enclosing)
    return as_text(value)


def _unprintable(value: object) -> str:
    return f"[unprintable {type(value).__name__}]"
