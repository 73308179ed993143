"""A message, and the parts that it is made of.

These are named tuples because the recorder imports them, and dataclasses are slow to define. So tell
parts apart by their class, never by `==`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Text(NamedTuple):
    text: str


class Thinking(NamedTuple):
    text: str


class ToolCall(NamedTuple):
    id: str  # Empty where the provider gives none, as Gemini may.
    name: str
    arguments: Any  # Parsed, unless it is free text, or JSON that a token limit cut off.


class ToolResult(NamedTuple):
    id: str
    content: Any  # A string, a list of blocks, or any JSON value.
    name: str = ""  # Of the tool, where the provider repeats it.
    is_error: bool = False


class Media(NamedTuple):
    """An image, a document, audio or video, either inline or at a URL."""

    modality: str
    mime_type: str | None = None
    data: str | None = None  # In base64.
    url: str | None = None


class UnknownPart(NamedTuple):
    """A block that we have no reading of, such as a provider's own web search. It is kept as it came."""

    block: Mapping[str, Any]


Part = Text | Thinking | ToolCall | ToolResult | Media | UnknownPart


class Message(NamedTuple):
    role: str  # "system", "user", "assistant", "tool", or another that was recorded, such as "developer".
    parts: list[Part]

    @property
    def text(self) -> str:
        """What it says in words, without thinking, tool calls and their results."""
        return "\n".join(part.text for part in self.parts if type(part) is Text and part.text)
