"""Make an event fit a line: a history loses its oldest messages, and the largest other values are cut.

This runs in the caller, on megabytes. So it works on the JSON that has already been made, and steps through
a bounded number of parts in Python. Whatever is too finely divided for that is cut as one text.
"""

from itertools import islice, takewhile
from typing import Any

from orjson import dumps

from agenteye._base.encoding import to_json
from agenteye._model.vocabulary import MAX_LINE_BYTES, Event

_LEAST_SHARE = 4096  # With less room than this for each part, a container is cut as one text.
_MOST_FIELDS = 10_000  # Any more become one value, so that each field has room for a marker.
_MOST_PASSES = 2  # How often the same bytes are encoded again, on the way down to the values to cut.
_MARKER_ROOM = 100
_LONGEST_RUN = 256  # Messages that are encoded at once.
_OTHER_FIELDS = "…"

Json = bytes | memoryview


def fit_line(event: Event, line: bytes) -> bytes:
    """Shorten an event's line, keeping as much of its text and shape as there is room for."""
    if len(event) > _MOST_FIELDS:
        entries = iter(event.items())
        event = dict(islice(entries, _MOST_FIELDS))
        event[_OTHER_FIELDS] = dict(entries)
    parts = _parts_of(event)
    pieces = _split(parts, memoryview(line)[:-1], is_dict=True) or [to_json(part) for part in parts]
    share = _largest_share(pieces, MAX_LINE_BYTES - len("\n"))
    for index, (part, piece) in enumerate(zip(parts, pieces, strict=True)):
        if len(piece) <= share:
            continue
        name = parts[index - 1] if index % 2 else None
        if name == "messages" and isinstance(part, list | tuple):
            pieces[index] = _newest_messages(list(part), share)
        elif name == _OTHER_FIELDS:  # Cut these more finely, so that each field survives.
            pieces[index] = _fit(part, piece, share, least_share=2 * _MARKER_ROOM)
        else:
            pieces[index] = _fit(part, piece, share)
    return b"".join([b"{", *_separated(pieces, is_dict=True), b"}\n"])


def _newest_messages(messages: list[Any], room: int) -> bytes:
    """A history's instructions, a marker for what is left out, and as many of the newest as fit."""
    room -= _MARKER_ROOM
    instructions = [to_json(message) for message in takewhile(_is_instruction, messages[:-1])]
    instructions_size = sum(map(len, instructions)) + len(instructions)
    if instructions_size > room // 2:
        instructions, instructions_size = [], 0
    room -= instructions_size
    newest: list[Json] = []
    first, start = len(instructions), len(messages)  # The messages from `start` on are kept.
    step = 1
    while step and start > first:  # Runs of messages grow while they fit, and then shrink.
        step = min(step, start - first)
        run = memoryview(to_json(messages[start - step : start]))[1:-1]
        if len(run) < room:
            newest.append(run)
            room -= len(run) + 1
            start -= step
            step = min(2 * step, _LONGEST_RUN, room * step // len(run) + 1)
        elif newest:
            step //= 2
        else:
            newest.append(_fit(messages[-1], run, room))
            start -= 1
            break
    left_out = start - first
    marker = [dumps({"role": "user", "content": f"…[cut: {left_out} earlier messages]"})] if left_out else []
    return b"".join([b"[", *_separated([*instructions, *marker, *reversed(newest)], is_dict=False), b"]"])


def _is_instruction(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def _fit(
    value: Any, encoded: Json, room: int, passes: float = _MOST_PASSES, least_share: int = _LEAST_SHARE
) -> bytes:
    """Shorten the JSON of a value to `room` bytes."""
    if isinstance(value, str):
        return _cut(value, len(value) if value.isascii() else len(value.encode(errors="replace")), room)
    is_dict = isinstance(value, dict)
    if isinstance(value, dict | list | tuple) and passes > 0 and len(value) * least_share <= room:
        parts = _parts_of(value)
        if pieces := _split(parts, encoded, is_dict):
            passes -= sum(len(piece) for piece in pieces if isinstance(piece, bytes)) / len(encoded)
            share = _largest_share(pieces, room)
            for index, piece in enumerate(pieces):
                if len(piece) > share:  # Each level costs a little, so that no nesting is followed far.
                    pieces[index] = _fit(parts[index], piece, share, passes - 0.1)
            return b"".join([encoded[:1], *_separated(pieces, is_dict), encoded[-1:]])
    return _cut(str(encoded[:room], "utf-8", "ignore"), len(encoded), room)


def _parts_of(container: Any) -> list[Any]:
    """A list's items, or a dict's keys and values in turn."""
    if isinstance(container, dict):
        return [part for entry in list(dict.items(container)) for part in entry]
    return list(container)


def _split(parts: list[Any], encoded: Json, is_dict: bool) -> list[Json] | None:
    """The JSON of each part of a container, or None if a thread has changed it since it was encoded.

    The part that looks largest is not encoded again: it is what lies between the others.
    """
    if not parts:
        return None
    largest = max(range(len(parts)), key=lambda index: _apparent_size(parts[index]))
    pieces: list[Json] = [b"" if index == largest else to_json(part) for index, part in enumerate(parts)]
    separated = _separated(pieces, is_dict)
    before, after = b"".join(separated[: 2 * largest]), b"".join(separated[2 * largest + 1 :])
    inner = memoryview(encoded)[1:-1]
    start, end = len(before), len(inner) - len(after)
    if start >= end or not before.startswith(inner[:start]) or not after.startswith(inner[end:]):
        return None
    pieces[largest] = inner[start:end]
    return pieces


def _apparent_size(part: Any) -> int:
    if isinstance(part, str):
        return len(part)
    return len(part) * _LEAST_SHARE if isinstance(part, dict | list | tuple) else 0


def _separated(pieces: list[Json], is_dict: bool) -> list[Json]:
    """The pieces, with the commas and colons between them."""
    separated: list[Json] = [b","] * (2 * len(pieces) - 1)
    separated[::2] = pieces
    if is_dict:
        separated[1::4] = [b":"] * (len(pieces) // 2)
    return separated


def _largest_share(pieces: list[Json], room: int) -> int:
    """The size to which the largest pieces must shrink for their container to fit."""
    room -= len(pieces) + 1  # The brackets and separators.
    sizes = sorted(map(len, pieces))
    for index, size in enumerate(sizes):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return sizes[-1]


def _cut(text: str, true_size: int, room: int) -> bytes:
    """A JSON string of at most `room` bytes: the start of the text, and a marker."""
    ending = f'…[cut: {true_size} bytes in all]"'.encode()
    room -= len(ending)
    text = text[: room - 2]
    encoded = to_json(text)
    if (
        len(encoded) > room
    ):  # Characters differ in their encoded size. First guess that they are mixed evenly.
        text = text[: len(text) * room // len(encoded)]
        encoded = to_json(text)
    if len(encoded) > room:  # They are not, but each has at least one byte and at most six.
        encoded = to_json(text[: max(len(text) - (len(encoded) - room), (room - 2) // 6)])
    return b"".join([memoryview(encoded)[:-1], ending])
