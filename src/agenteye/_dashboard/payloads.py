"""Decide how a recorded value is shown. Everything here returns plain text, which templates escape."""

import json
import re
from typing import Any, NamedTuple

from agenteye._analysis.images import image_of
from agenteye._base.wording import readable

MOST_CHARACTERS = 50_000  # Of one text. The raw JSON has the rest.
_LONGEST_RAW = 1_000_000  # Of a longer line, only both ends are shown.
_MOST_PARTS = 400  # A value with more is shown as JSON.
_MOST_DEPTH = 6

_CUT = re.compile(r"…\[cut: (\d{1,18}) bytes in all\]\Z")


class ShownText(NamedTuple):
    shown: str
    hidden: int  # Characters that were recorded and are not shown.
    true_size: int | None  # In bytes, if the recorder cut the value.


def text_parts(text: str) -> ShownText:
    cut = _CUT.search(text[-50:])
    text = readable(text.removesuffix(cut[0]) if cut else text)
    return ShownText(
        text[:MOST_CHARACTERS], max(0, len(text) - MOST_CHARACTERS), int(cut[1]) if cut else None
    )


def shape_of(value: object) -> str:
    """One of "image", "text", "fields", "items" and "json"."""
    if image_of(value):
        return "image"
    if isinstance(value, str):
        return "text"
    if not (isinstance(value, dict | list) and value and _is_small(value)):
        return "json"
    if isinstance(value, dict):
        return "fields"
    return "items" if any(isinstance(item, dict | list) or image_of(item) for item in value) else "json"


def json_text(value: object) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= 80 else json.dumps(value, ensure_ascii=False, indent=2)


def raw_json(line: str) -> str:
    """A line, indented. Unlike orjson, json keeps every digit of any integer."""
    if len(line) > _LONGEST_RAW:
        half = _LONGEST_RAW // 4
        gap = f"[{len(line) - 2 * half:,} characters are left out here. `agenteye export` prints all.]"
        return f"{line[:half]}\n\n{gap}\n\n{line[-half:]}"
    text = json.dumps(json.loads(line), ensure_ascii=False, indent=2)
    return text.encode(errors="backslashreplace").decode()


def _is_small(value: Any) -> bool:
    level, parts = [value], 0
    for _ in range(_MOST_DEPTH):
        containers = [item.values() if isinstance(item, dict) else item for item in level]
        parts += sum(map(len, containers))
        if parts > _MOST_PARTS:
            return False
        level = [item for container in containers for item in container if isinstance(item, dict | list)]
    return not level
