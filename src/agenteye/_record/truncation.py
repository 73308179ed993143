"""Cut the largest values of an event until it fits a line."""

from itertools import islice
from typing import Any

from orjson import dumps

from agenteye._model.vocabulary import MAX_LINE_BYTES, Event

_LEAST_SHARE = 256  # With less room than this for each part, a container is cut as one text.
_MOST_FIELDS = 10_000  # Few enough that the event itself is never cut that way.


def fit_line(event: Event) -> Event:
    """Copy an event of plain JSON values, keeping as much of its text and shape as a line can hold."""
    if len(event) > _MOST_FIELDS:
        fields = iter(event.items())
        event = dict(islice(fields, _MOST_FIELDS))
        event["…"] = dict(fields)
    fitted: Event = _fit(event, MAX_LINE_BYTES - len("\n"))
    return fitted


def _fit(value: Any, room: int) -> Any:
    if isinstance(value, str):
        return _cut(value, room)
    parts = [part for entry in value.items() for part in entry] if isinstance(value, dict) else value
    sizes = [len(dumps(part)) for part in parts]
    share = _largest_share(sizes, room - len(parts) - 1)  # Less the brackets and separators.
    if share < _LEAST_SHARE:
        return _cut(dumps(value).decode(), room)
    parts = [part if size <= share else _fit(part, share) for part, size in zip(parts, sizes, strict=True)]
    return dict(zip(parts[::2], parts[1::2], strict=True)) if isinstance(value, dict) else parts


def _largest_share(sizes: list[int], room: int) -> int:
    """The size to which the largest parts must shrink for all to fit."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return max(sizes)


def _cut(text: str, room: int) -> str:
    marker = f"…[cut: {len(text.encode())} bytes in all]"
    room -= len(marker.encode())
    text = text[:room]
    while (size := len(dumps(text))) > room:  # Characters differ in their encoded size.
        text = text[: len(text) * room // size]
    return text + marker
