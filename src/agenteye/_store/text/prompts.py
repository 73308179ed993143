"""Cut a line's prompt into parts, so that what it repeats is neither parsed nor stored again.

The parts are the line's own bytes, and so this is exact for any writer's JSON.
"""

import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from agenteye._base.encoding import to_json
from agenteye._model.lines import BadLine, parse_event
from agenteye._model.vocabulary import Event

MIN_BYTES = 4096  # Compression alone deals with what shorter lines repeat.
CACHE_BYTES = 80 * 2**20  # For the parts and their values, of which those may take half.
_CACHE_BYTES_PER_MESSAGE = 2 * 2**20  # Of the longest request so far.
_BEGINNING_BYTES = 128  # Enough to tell most parts apart.
_RUN_BYTES = 16 * 1024  # Of messages that are recognised in one step when they come again.
_MAX_NESTED_NAMES = 8  # Each costs a parse of the line so far.

# In a frame, a control character stands for each part that was cut out. No JSON holds one.
WHOLE_FIELDS = ("system", "tools", "messages")  # `messages` counts as whole only if it is not a list.
_WHOLE_MARKS = (b"\x01", b"\x02", b"\x03")
_LIST_MARK = b"\x04"
_MARKS = (*_WHOLE_MARKS, _LIST_MARK)
FIRST_MESSAGE = len(WHOLE_FIELDS)

# Parsed in a part's place, this shows that the part is the value of a top-level field.
_PLACEHOLDER = os.urandom(8).hex()
_PLACEHOLDER_JSON = orjson.dumps(_PLACEHOLDER)

_next_field = re.compile(rb'"(system|tools|messages)"\s*:\s*').search
_list_start = re.compile(rb"\[\s*(?=[^\s\]])").match
_comma = re.compile(rb"[ \t\r]*,[ \t\r]*").match
_has_system_role = re.compile(rb'"role" ?: ?"(?:system|developer)"').search
_scan = json.JSONDecoder().raw_decode


class CutLine(NamedTuple):
    frame: bytes  # The line, with marks in place of its parts.
    separator: bytes  # Between messages.
    parts: list[bytes]  # One for each of the whole fields, empty if absent, and then the messages.

    def join(self) -> bytes:
        line = self.frame
        for mark, part in zip(_WHOLE_MARKS, self.parts, strict=False):
            line = line.replace(mark, part, 1)
        return line.replace(_LIST_MARK, self.separator.join(self.parts[FIRST_MESSAGE:]), 1)

    def without_parts(self, filler: bytes = b"null") -> bytes:
        """The frame as JSON."""
        line = self.frame
        for mark in _MARKS:
            line = line.replace(mark, filler, 1)
        return line

    def instructions(self) -> list[bytes]:
        """The parts before the conversation: the system prompt, the tools and a system message."""
        parts = self.parts[: FIRST_MESSAGE + 1]
        return parts if _has_system_role(parts[-1]) else parts[:FIRST_MESSAGE]

    def size(self) -> int:
        return len(self.frame) + sum(map(len, self.parts))


Line = bytes | CutLine


def is_cut_out(field: str) -> bool:
    return field in WHOLE_FIELDS


def cut_anew(line: bytes) -> CutLine:
    """The parts of a line that was too short to be stored in parts. They are not its own bytes."""
    event = orjson.loads(line)
    messages = event.pop("messages") if isinstance(event.get("messages"), list) else []
    parts = [to_json(event.pop(name)) if name in event else b"" for name in WHOLE_FIELDS]
    parts += map(to_json, messages)
    # Copied, since each of orjson's results takes kilobytes for as long as it is kept.
    return CutLine(to_json(event), b",", [bytes(memoryview(part)) for part in parts])


class _Values(dict[bytes, Any]):
    """Parses each part once."""

    weight = 0  # Roughly the memory that it holds.

    def __missing__(self, part: bytes) -> Any:
        value = self[part] = _parse_part(part)
        self.weight += 2 * len(part) + 500
        return value


def _parse_part(part: bytes) -> Any:
    """As deep as it is in its line, so that the parser's limit on nesting is never laxer here."""
    return orjson.loads(b"[[%b]]" % part)[0][0]


class _UnparsedMessages(Sequence[Any]):
    """Parses a message only when it is asked for. Storing a request reads none, or the last few."""

    def __init__(self, parts: list[bytes]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, place: Any) -> Any:
        return _parse_part(self._parts[place])


class _Scanner:
    """Finds where values end, from the start of a line onwards. Most of a history never needs that."""

    def __init__(self, line: bytes) -> None:
        self.line = line
        self._text = ""  # The rest of the line, from the first value that was asked for.

    def value_at(self, start: int) -> bytes:
        if not self._text:
            self._text = str(memoryview(self.line)[start:], "latin-1")  # A character is then a byte.
        skipped = len(self.line) - len(self._text)
        return self.line[start : skipped + _scan(self._text, start - skipped)[1]]


class LineParser:
    """Remembers the parts that it has seen, and gives the same objects for them again."""

    def __init__(self) -> None:
        self._values = _Values()
        self._weight = 0
        self._known: dict[bytes, bytes] = {}  # One object for equal parts, which then compare at once.
        self._guesses: dict[bytes, bytes] = {}  # The last part to follow these bytes, or begin with them.
        self._runs: dict[tuple[bytes, bytes], list[bytes]] = {}  # What came after two messages the last time.
        self._most_messages = 2

    def cache_limit(self) -> int:
        """How many bytes of parts are worth keeping. Where no conversation is long, few ever come again."""
        return min(CACHE_BYTES, self._most_messages * _CACHE_BYTES_PER_MESSAGE)

    def parse(self, line: bytes) -> tuple[int, Event, Line]:
        """As `parse_event`, and also the line in the form in which to store it.

        A cut is only a guess until its frame has been parsed, and each part found in its place.
        The `messages` of a long model call are a sequence, but no list.
        """
        if len(line) >= MIN_BYTES and b'"model_re' in line:
            self._make_room()
            try:
                cut = self._cut(line)
                if any(cut.parts):
                    return *self._assemble(cut, is_lazy=True), cut
            except (ValueError, RecursionError):
                pass  # It is odd or bad, or memory is short. The plain parser knows which.
        at, event = parse_event(line)
        return at, event, line

    def event_of(self, cut: CutLine) -> tuple[int, Event]:
        return self._assemble(cut, is_lazy=False)

    def _assemble(self, cut: CutLine, *, is_lazy: bool) -> tuple[int, Event]:
        self._most_messages = max(self._most_messages, len(cut.parts) - FIRST_MESSAGE)
        self._make_room()
        at, event = parse_event(cut.without_parts(_PLACEHOLDER_JSON))
        for name, part in zip(WHOLE_FIELDS, cut.parts, strict=False):
            if part:
                _replace(event, name, _PLACEHOLDER, self._values[part])
        if parts := cut.parts[FIRST_MESSAGE:]:
            is_lazy = is_lazy and event["type"] in ("model_request", "model_response")
            messages = _UnparsedMessages(parts) if is_lazy else list(map(self._values.__getitem__, parts))
            _replace(event, "messages", [_PLACEHOLDER], messages)
        return at, event

    def _make_room(self) -> None:
        limit = self.cache_limit()
        if self._weight + self._values.weight > limit:
            self._known, self._guesses, self._runs, self._weight = {}, {}, {}, 0
            self._values = _Values()
        elif self._values.weight > limit // 2:
            self._values = _Values()  # They take more room than the parts, and are quicker to make again.

    def _cut(self, line: bytes) -> CutLine:
        scanner = _Scanner(line)
        frame, separator, parts = b"", b"", [b""] * FIRST_MESSAGE
        done = position = nested = 0
        seen = set()
        while nested < _MAX_NESTED_NAMES and (field := _next_field(line, position)):
            name, position = field[1], field.end()
            if name in seen or not _is_top_level(frame + line[done:position]):
                nested += 1
                continue
            seen.add(name)
            opening = _list_start(line, position) if name == b"messages" else None
            if opening:
                frame += line[done : opening.end()] + _LIST_MARK
                separator, position = self._cut_messages(scanner, opening.end(), parts)
            else:
                place = WHOLE_FIELDS.index(name.decode())
                frame += line[done:position] + _WHOLE_MARKS[place]
                parts[place] = self._part_at(scanner, position, name)
                position += len(parts[place])
            done = position
        frame += line[done:]
        if sum(map(frame.count, _MARKS)) != len(seen):
            raise BadLine("a control character")
        return CutLine(frame, separator, parts)

    def _cut_messages(self, scanner: _Scanner, position: int, parts: list[bytes]) -> tuple[bytes, int]:
        """Add the messages that begin here to `parts`, and return their separator and their end."""
        parts.append(self._part_at(scanner, position, b"messages"))
        position += len(parts[-1])
        comma = _comma(scanner.line, position)
        separator = comma[0] if comma else b","
        while scanner.line.startswith(separator, position):
            position = self._cut_run(scanner, position, separator, parts)
        return separator, position

    def _cut_run(self, scanner: _Scanner, start: int, separator: bytes, parts: list[bytes]) -> int:
        """Add some of the messages that follow a separator, and return their end."""
        holds, before, first = scanner.line.startswith, (parts[-2], parts[-1]), len(parts)
        known = self._runs.get(before, [])
        position = start
        if holds(joined := separator.join([b"", *known]), start):
            parts += known
            position += len(joined)
        while position - start < _RUN_BYTES and holds(separator, position):
            position += len(separator)
            parts.append(self._part_at(scanner, position, parts[-1]))
            position += len(parts[-1])
        # The last message of all may not come again as it is, since a cache marker moves on.
        run = self._runs[before] = parts[first:] if holds(separator, position) else parts[first:-1]
        self._weight += 8 * (len(run) - len(known)) + (0 if known else 200)
        return position

    def _part_at(self, scanner: _Scanner, start: int, previous: bytes) -> bytes:
        """`previous` is the message before it, or else its field's name."""
        beginning = scanner.line[start : start + _BEGINNING_BYTES]
        for clue in previous, beginning:
            part = self._guesses.get(clue)
            if part and scanner.line.startswith(part, start):
                return part
        part = self._guesses[previous] = self._guesses[beginning] = self._checked(scanner.value_at(start))
        self._weight += _BEGINNING_BYTES + 150
        return part

    def _checked(self, part: bytes) -> bytes:
        if known := self._known.get(part):
            return known
        _parse_part(part)  # It is stricter than the scanner.
        self._weight += len(part) + 100
        self._known[part] = part
        return part


def _is_top_level(start: bytes) -> bool:
    """Whether the next thing after this start of a frame is the value of one of the event's own fields."""
    try:
        orjson.loads(CutLine(start, b"", []).without_parts() + b"0}")
    except orjson.JSONDecodeError:
        return False
    return True


def _replace(event: Event, name: str, placeholder: object, value: object) -> None:
    if event.get(name) != placeholder:
        raise BadLine(f"{name} is not where it was cut from")
    event[name] = value
