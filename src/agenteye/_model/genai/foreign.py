"""Another library's span, as plain data."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

_INDEXED = re.compile(r"(\d{1,9})\.(.+)")


class SpanEvent(NamedTuple):
    name: str
    time_ns: int
    attributes: Mapping[str, Any]


@dataclass(slots=True, eq=False)
class ForeignSpan:
    name: str
    library: str  # The name of its instrumentation scope.
    trace_id: str
    span_id: str
    parent_span_id: str | None
    start_ns: int
    attributes: Mapping[str, Any]
    end_ns: int = 0
    events: Sequence[SpanEvent] = ()
    failed: bool = False
    status_message: str = ""
    server: bool = False  # Its kind is SERVER: it answers a request.
    environment: str | None = None  # Of its service.
    reread: Callable[[], Mapping[str, Any]] | None = None  # Gives an open span's attributes.
    cancellation: int | None = None  # Identifies one that was under way when the span was seen.
    cancelled: bool = False
    parent: ForeignSpan | None = field(default=None, repr=False)
    revealed_kind: str | None = None  # What a descendant has shown it to be.

    def finish(self, ended: ForeignSpan) -> None:
        """Take over what is known of the same span at its end."""
        self.name, self.attributes, self.events = ended.name, ended.attributes, ended.events
        self.end_ns, self.failed, self.status_message = ended.end_ns, ended.failed, ended.status_message
        self.reread = None
        # A span that began during the same cancellation is part of the cleanup.
        self.cancelled = ended.cancellation not in (None, self.cancellation)

    def text(self, *keys: str) -> str | None:
        """The first of these attributes that holds some text."""
        for key in keys:
            if (value := self.attributes.get(key)) and isinstance(value, str):
                return value
        return None

    def count(self, *keys: str) -> int | None:
        """The first of these attributes that holds a count, however it is spelled."""
        for key in keys:
            value = parsed(self.attributes.get(key))
            if type(value) in (int, float) and 0 <= value < 2**63:
                return int(value)
        return None

    def json(self, *keys: str) -> Any:
        """The first of these attributes that is set, as JSON text or as a structure."""
        return next((parsed(self.attributes[key]) for key in keys if key in self.attributes), None)

    def ancestors(self) -> Iterator[ForeignSpan]:
        span = self.parent
        while span is not None:
            yield span
            span = span.parent

    def is_outermost(self) -> bool:
        """Whether it is where its library's spans begin."""
        return self.parent is None or self.parent.library != self.library


def parsed(value: object) -> Any:
    """What JSON text stands for. Other text, and JSON that a length limit has cut, stays text."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return value


def as_dict(value: object) -> Mapping[str, Any]:
    return value if type(value) is dict or isinstance(value, Mapping) else {}


def as_list(value: object) -> Sequence[Any]:
    if isinstance(value, (list, tuple)):
        return value
    return () if value is None else (value,)


def indexed(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Rebuild a list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and (found := _INDEXED.fullmatch(key, len(prefix) + 1)):
            items.setdefault(int(found[1]), {})[found[2]] = value
    return [items[index] for index in sorted(items)]
