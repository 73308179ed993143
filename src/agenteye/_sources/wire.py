"""A query's arguments and its answer as JSON, and back by the query's annotations.

An answer is one document, `{"result": ...}`. A list in it comes in lines of some rows each, so that it can be
read as it arrives. After a failure on the way come the lines `failed` and `{"error": ...}`, so that no parser
takes the document for whole.

Only private queries give rows of bytes, in UTF-8. Escaping would double their cost, so each comes as it is,
between a line `#SIZE` and a line break.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from datetime import date, datetime, timedelta, tzinfo
from functools import cache
from itertools import cycle
from time import monotonic
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints
from zoneinfo import available_timezones

import orjson

from agenteye._base.errors import UserError
from agenteye._model.rows import SqlRow, StatsRow, as_dict, column_names, stats_row_type

Restore = Callable[[Any], Any]

LIST_START, LIST_END = b'{"result":[\n', b"]}\n"
BREAK = b"\nfailed\n"
# What a caller's mistake raises on a folder, and so through a server too.
MISTAKES = UserError, TypeError, ValueError

_LINE_BYTES = 256 * 1024
_LINE_SECONDS = 0.5  # Rows that come slowly do not wait until they fill a line.


def encode(value: object) -> bytes:
    try:
        return orjson.dumps(value, _plain, orjson.OPT_PASSTHROUGH_DATACLASS)
    except orjson.JSONEncodeError:  # Nested very deeply, or a huge integer.
        return json.dumps(value, default=_plain).encode()


def answer_lines(answer: object) -> Iterator[bytes]:
    """Nothing is given before the first rows are known, so that most failures can have their status."""
    if not isinstance(answer, Iterator | list):
        yield encode({"result": answer}) + b"\n"
        return
    rows: list[bytes] = []
    start, size, comma = LIST_START, 0, b""
    due = monotonic() + _LINE_SECONDS
    for row in answer:
        if size > _LINE_BYTES or (rows and monotonic() > due):
            yield start + comma.join(rows) + (comma and b",\n")
            start, rows, size, due = b"", [], 0, monotonic() + _LINE_SECONDS
        text, comma = (b"#%d\n%b\n" % (len(row), row), b"") if type(row) is bytes else (encode(row), b",")
        rows.append(text)
        size += len(text)
    yield start + comma.join(rows) + (comma and b"\n") + LIST_END


def error_line(error: Exception) -> bytes:
    kind = next((kind for kind in MISTAKES if isinstance(error, kind)), UserError)
    return encode({"error": str(error), "type": kind.__name__}) + b"\n"


def error_in(line: bytes) -> Exception | None:
    try:
        told = json.loads(line)
        kind = next((kind for kind in MISTAKES if kind.__name__ == told.get("type")), UserError)
        return kind(told["error"])
    except (ValueError, LookupError, AttributeError):
        return None


@cache
def restorer(hint: Any) -> Restore | None:
    """What makes a value of a type from its JSON. None if that is the JSON's value itself."""
    origin, members = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return _union_restorer(members)
    if origin in (list, Sequence, Iterable, Iterator):
        each = restorer(members[0])
        return each and (lambda values: list(map(each, values)))
    if origin is dict:
        item = restorer(members[1])
        return item and (lambda values: {name: item(value) for name, value in values.items()})
    if origin is tuple:
        if not any(map(restorer, members)):
            return tuple
        return lambda values: tuple(
            map(restore, cycle(member for member in members if member != ...), values)
        )
    if is_dataclass(origin) or hasattr(origin, "_fields"):
        return _stats_row if hint is StatsRow else _row_restorer(origin)
    return str.encode if hint is bytes else SqlRow if hint is SqlRow else None


def restore(hint: Any, value: Any) -> Any:
    make = restorer(hint)
    return make(value) if make else value


def _union_restorer(members: Sequence[Any]) -> Restore | None:
    """Of a union's members, one at most may be other than plain JSON."""
    make = next(filter(None, map(restorer, members)), None)
    plain = tuple(member for member in members if member in (NoneType, str))
    return make and (lambda value: value if isinstance(value, plain) else make(value))


def _row_restorer(row_type: Any) -> Restore:
    hints = get_type_hints(row_type)
    names = getattr(row_type, "_fields", None) or column_names(row_type)
    nested = [(place, make) for place, name in enumerate(names) if (make := restorer(hints[name]))]

    def make_row(columns: dict[str, Any] | list[Any]) -> Any:
        values = columns if isinstance(columns, list) else [columns[name] for name in names]
        for place, make in nested:
            values[place] = make(values[place])
        return row_type(*values)

    return make_row


def _stats_row(columns: dict[str, Any]) -> Any:
    figures = [columns.pop(name) for name in column_names(StatsRow)]
    return stats_row_type(tuple(columns))(*columns.values(), *figures)


def _plain(value: Any) -> object:
    if is_dataclass(value):
        return as_dict(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, timedelta):
        return f"{min(abs(value.total_seconds()), 10**9 - 1):f}s"
    if isinstance(value, tzinfo):
        return zone_name(value)
    return value.isoformat() if isinstance(value, date) else str(value)


def zone_name(zone: tzinfo | None) -> str:
    """None is this machine's zone. One whose name is not known goes by its offset of today."""
    if zone is None:
        name = os.environ.get("TZ", "").removeprefix(":") or os.path.realpath("/etc/localtime")
        if name.rpartition("zoneinfo/")[2] in available_timezones():
            return name.rpartition("zoneinfo/")[2]
    known = getattr(zone, "key", None) or getattr(zone, "zone", None)  # The second is pytz's.
    return known or datetime.now().astimezone(zone).strftime("%z")
