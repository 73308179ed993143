"""Another library's span, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson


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
    cancelled: bool = False  # Known only in its own process, as most libraries leave no sign of it.
    server: bool = False  # Its kind is SERVER: it answers a request.
    environment: str | None = None  # Of its service.
    process: str = ""  # Equal for the spans of one process.
    remote_parent: bool = False  # It says that its parent is in another process.

    def text(self, *keys: str) -> str | None:
        """The first of these attributes that holds some text."""
        for key in keys:
            value = self.attributes.get(key)
            if value and isinstance(value, str):
                return value
        return None

    def json(self, key: str) -> Any:
        """An attribute that is JSON text or a structure."""
        return parsed(self.attributes.get(key))


def parsed(value: object) -> Any:
    """What JSON text stands for. Other text, and JSON that a length limit has cut, stays text."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return value


def unquoted(texts: Mapping[str, str]) -> dict[str, str]:
    """For libraries that encode even plain text as JSON. An empty or null one is left out."""
    read = {name: parsed(text) if text.startswith('"') else text for name, text in texts.items()}
    return {name: text for name, text in read.items() if text and text != "null"}


def as_dict(value: object) -> Mapping[str, Any]:
    return value if type(value) is dict or isinstance(value, Mapping) else {}


def indexed(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Rebuild a list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) + 1 :].partition(".")
            if rest and index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
