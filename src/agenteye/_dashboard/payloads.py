"""Decide how a recorded value is shown. Everything here returns plain text, which templates escape."""

import json
import re
from typing import Any, NamedTuple

MOST_CHARACTERS = 50_000  # Of one text. The raw JSON has the rest.
_MOST_PARTS = 400  # A value with more is shown as JSON.
_MOST_DEPTH = 6

# No SVG, which is a document, and no URL, which would tell a stranger that it was looked at.
_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\s]+")
_CUT = re.compile(r"…\[cut: (\d{1,18}) bytes in all\]\Z")


class ShownText(NamedTuple):
    shown: str
    hidden: int  # Characters that were recorded and are not shown.
    true_size: int | None  # In bytes, if the recorder cut the value.


def text_parts(text: str) -> ShownText:
    cut = _CUT.search(text[-50:])
    text = text.removesuffix(cut[0]) if cut else text
    return ShownText(
        text[:MOST_CHARACTERS], max(0, len(text) - MOST_CHARACTERS), int(cut[1]) if cut else None
    )


def image_of(value: object) -> str | None:
    """A `data:` URL, if the value is an inline image as Anthropic, OpenAI, MCP or OpenTelemetry write one."""
    if isinstance(value, dict):
        source = value.get("source") or value.get("image_url") or value
        if not isinstance(source, dict):
            value = source
        elif media_type := source.get("media_type") or source.get("mimeType") or source.get("mime_type"):
            value = f"data:{media_type};base64,{source.get('data') or source.get('content') or ''}"
        elif source is not value:
            value = source.get("url")
    return value if isinstance(value, str) and _IMAGE.fullmatch(value) else None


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


def plain_text(value: object) -> object:
    """A text block's text. Any other value is left as it is."""
    if isinstance(value, dict) and value.keys() == {"type", "text"} and value["type"] == "text":
        return value["text"]
    return value


def json_text(value: object) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= 80 else json.dumps(value, ensure_ascii=False, indent=2)


def raw_json(line: str) -> str:
    """A line, indented. Unlike orjson, json keeps every digit of any integer."""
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
