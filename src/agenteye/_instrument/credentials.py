"""Mask the credentials in parameters and tool definitions, which the app never chose to record."""

import re
from functools import lru_cache
from typing import Any

import orjson

from agenteye._base.encoding import to_json
from agenteye._model.secrets import MASK, is_secret_name, mask_text

# What gets a provider into another server is secret under any name: all below these keys, and a URL's query.
_gives_access = re.compile(r"(?i)(headers|authentication|auth_?config|connection_?string)$").search
_is_address = re.compile(r"(?i)(url|uri|endpoint)$").search
_long_words = re.compile(r"[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}").findall  # Or most of a UUID.
_is_random = re.compile(r"[A-Za-z]-?[0-9]|[0-9]-?[A-Za-z]").search
_EXAMPLES = "default", "const", "enum", "examples"


def masked_address(address: str) -> str:
    """Hosted MCP servers and some gateways take their key as a part of the path."""
    parts = address.split("/")
    parts[3:] = [MASK if any(map(_is_random, _long_words(part))) else part for part in parts[3:]]
    return mask_text("/".join(parts))


def without_credentials(value: Any) -> Any:
    """The value itself if it has none. An app sends the same few again and again, so they are remembered."""
    masked = _masked_json(to_json(value))
    return value if masked is None else orjson.loads(masked)


@lru_cache(maxsize=64)
def _masked_json(text: bytes) -> bytes | None:
    masked = to_json(_masked(orjson.loads(text)))
    return None if masked == text else masked


def _masked(value: Any, key: str = "") -> Any:
    if key and (is_secret_name(key) or _gives_access(key)):
        return _all_masked(value)
    match value:
        case str() if _is_address(key):
            address, has_query, _ = value.partition("?")
            return masked_address(address) + (has_query and f"?{MASK}")
        case str():
            return mask_text(value)
        case list():
            return [_masked(item) for item in value]
        case {"name": str(name), "value": _} if is_secret_name(name):
            return value | {"value": MASK}
        case dict():
            mask = _masked_property if key == "properties" else _masked
            return {name: mask(item, name) for name, item in value.items()}
    return value


def _masked_property(schema: Any, name: str) -> Any:
    """A tool may have a parameter called `password`. Its schema is no secret, but its default is."""
    if not isinstance(schema, dict):
        return _masked(schema, name)
    return {key: _masked(item, name if key in _EXAMPLES else key) for key, item in schema.items()}


def _all_masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _all_masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_all_masked, value))
    return MASK if value and isinstance(value, str) else value
