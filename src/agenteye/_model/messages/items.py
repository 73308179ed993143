"""A request as a flat list of items, which compare equal whatever shape each was written in."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from agenteye._base.encoding import plain, text_of
from agenteye._base.wording import readable
from agenteye._model.messages.model import Media, Part, Text, Thinking, ToolCall, ToolResult
from agenteye._model.messages.reading import read_message, read_parts
from agenteye._model.messages.reprs import revived
from agenteye._model.messages.tools import read_tools

SYSTEM_ROLES = ("system", "developer")

_CUT_NOTE = re.compile(r"…\[cut: \d+ earlier messages?[^\]]*\]")
_MEDIA_SIZE = 6000  # An image costs about as many tokens as this many characters, however long its base64.


class Item(NamedTuple):
    """One part of a message, with who said it."""

    key: int  # The same for the same content. It holds only within this process.
    role: str
    part: Part
    text: str  # The part as it is shown.
    size: int  # In characters, as a measure of its tokens.


def message_items(message: object, role: str = "user") -> list[Item]:
    if is_cut_note(message):
        return []
    return items_in(*read_message(revived(message), role))


def items_in(role: str, parts: list[Part]) -> list[Item]:
    items = [item_of(part, role) for part in parts]
    return [item for item in items if item.text or type(item.part) is ToolResult]


def is_cut_note(message: object) -> bool:
    """Whether it is what the recorder writes in place of the messages that did not fit in a line."""
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, str) and _CUT_NOTE.fullmatch(content) is not None


def item_of(part: Part, role: str) -> Item:
    if isinstance(part, Text):
        return Item(text_key(role, part.text), role, part, part.text, len(part.text))
    if isinstance(part, ToolCall):
        text = f"{part.name}({text_of({} if part.arguments is None else part.arguments)})"
        return Item(hash((part.id, part.name, value_key(part.arguments))), "assistant", part, text, len(text))
    if isinstance(part, ToolResult):
        text, size = _result_text(part.content)
        return Item(hash((part.id, text)), "tool", part, text, size)
    if isinstance(part, Thinking):
        return Item(text_key("thinking", part.text), role, part, part.text, len(part.text))
    if isinstance(part, Media):
        return Item(hash(part), role, part, f"[{part.modality}]", _MEDIA_SIZE)
    whole = _sorted_json(_unmarked(part.block))
    return Item(hash(whole), role, part, f"[{text_of(part.block['type'])}]", len(whole))


def tool_items(definition: object) -> list[Item]:
    """The tools that one entry of `tools` defines. Each item's part is the tool's name."""
    found = []
    for tool in read_tools(definition):
        text = text_of(_unmarked(tool))  # Not sorted: the order of its keys matters to a prompt cache.
        name = text_of(tool.get("name") or tool["type"])
        found.append(Item(hash(text), "tools", Text(name), text, len(text)))
    return found


def text_key(role: str, text: str) -> int:
    return hash((role, text.strip()))


def value_key(value: object) -> int:
    """A hash of a JSON value, whatever the order of its keys."""
    if isinstance(value, dict) and value.keys() == {"arguments"}:  # How an event holds free text.
        value = value["arguments"]
    return hash(_sorted_json({} if value is None else value))


def _sorted_json(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:  # An integer beyond 64 bits, which an event holds as its digits.
        return orjson.dumps(plain(value), option=orjson.OPT_SORT_KEYS)


def _unmarked(block: Mapping[str, Any]) -> dict[str, Any]:
    """Without Anthropic's cache marker, which moves from one request to the next, and without nulls."""
    return {name: value for name, value in block.items() if name != "cache_control" and value is not None}


def _result_text(content: object) -> tuple[str, int]:
    """A result as it is shown, and its size. A list of text and image blocks is shown as their text."""
    if isinstance(content, list) and content and all(map(_is_block, content)):
        items = [item_of(part, "tool") for part in read_parts(content)]
        return "\n".join(readable(item.text) for item in items), sum(item.size for item in items)
    text = "" if content is None else text_of(content)
    return readable(text), len(text)


def _is_block(value: object) -> bool:
    """Whether it is a block of content, and not a row of a tool's own data."""
    if not isinstance(value, dict):
        return False
    if "type" not in value:  # Bedrock's.
        return len(value) == 1 and not value.keys().isdisjoint(("text", "json", "image"))
    is_text = value["type"] in ("text", "input_text", "output_text") and "text" in value
    return is_text or any(type(part) is Media for part in read_parts(value))
