"""Mask the credentials in parameters and tool definitions, which the app never chose to record."""

from functools import lru_cache
from typing import Any

import orjson

from agenteye._base.encoding import to_json
from agenteye._model.masking import mask_secrets
from agenteye._model.secrets import MASK


def without_credentials(value: Any) -> Any:
    """The value itself if it has none. An app sends the same few again and again, so they are remembered."""
    masked = _masked(to_json(value)) if value else None
    return value if masked is None else orjson.loads(masked)


@lru_cache(maxsize=64)
def _masked(text: bytes) -> bytes | None:
    masked = to_json(mask_secrets({"value": _with_access_masked(orjson.loads(text))})["value"])
    return None if masked == text else masked


def _with_access_masked(value: Any) -> Any:
    """What gets a provider into another server is secret under any name: its headers, and a URL's query."""
    if isinstance(value, list):
        return [_with_access_masked(item) for item in value]
    if not isinstance(value, dict):
        return value
    masked: dict[str, Any] = {}
    for key, item in value.items():
        if (
            key.lower().endswith("headers")
            and isinstance(item, dict)
            and _are_texts(item)
            and "type" not in item
        ):
            masked[key] = dict.fromkeys(item, MASK)
        elif key.lower().endswith(("url", "uri", "endpoint")) and isinstance(item, str) and "?" in item:
            masked[key] = f"{item.partition('?')[0]}?{MASK}"
        else:
            masked[key] = _with_access_masked(item)
    return masked


def _are_texts(entries: dict[str, Any]) -> bool:
    return all(isinstance(item, str) for item in entries.values())
