"""Recognise the inline images in a recorded value."""

import re

# No SVG, which is a document, and no URL, which would tell a stranger that it was looked at.
_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\s]+")
_MOST_ITEMS = 50  # No line shows more of a list or a dict.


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


def plain_text(value: object) -> object:
    """A text block's text. Any other value is left as it is."""
    if isinstance(value, dict) and value.keys() == {"type", "text"} and value["type"] == "text":
        return value["text"]
    return value


def without_images(value: object, depth: int = 3) -> object:
    """A value with a word in place of each image's base64, and text in place of a text block."""
    if not isinstance(value, (dict, list)):
        return "[image]" if isinstance(value, str) and _IMAGE.fullmatch(value) else value
    if image_of(value):
        return "[image]"
    value = plain_text(value)
    if depth and isinstance(value, list):
        return [without_images(item, depth - 1) for item in value[:_MOST_ITEMS]] + value[_MOST_ITEMS:]
    if depth and isinstance(value, dict) and len(value) <= _MOST_ITEMS:
        return {name: without_images(item, depth - 1) for name, item in value.items()}
    return value
