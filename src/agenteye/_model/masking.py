"""Mask the credentials anywhere in an event."""

from collections.abc import Iterable
from typing import Any
from zlib import crc32

from agenteye._base.coercion import unused_key
from agenteye._model.secrets import LONG, MASK, has_secret, is_secret_name, mask_text
from agenteye._model.vocabulary import PAIR_ID, Event

_BATCH = 100  # A scan has a fixed cost, so short texts are first scanned this many at a time.
_SEQUENCES = list, tuple
_MOST_REMEMBERED = 4096
_IDS = ("session_id", "parent_id", *PAIR_ID.values())

_ordinary_names: set[str] = set()  # The same few come with every event.


def mask_secrets(event: Event) -> Event:
    """Return the event with `[masked]` in place of credentials. Use it as `configure(redact=mask_secrets)`.

    It knows well-known API keys, bearer tokens, private keys and passwords in URLs by their shape, and any
    value by a name such as `password` or `x-api-key`, in a dict or in text. The argument is not changed.
    """
    names: set[Any] = set()
    texts: set[str] = set()
    _gather([event], names, texts)
    names = names - _ordinary_names
    secret_names = _secret_ones(names) if names else names
    masked_texts = _masked([*texts, *secret_names])
    if not masked_texts and not secret_names:
        return event

    def rebuild(value: Any) -> Any:
        if isinstance(value, str):
            return masked_texts.get(value, value)
        if isinstance(value, _SEQUENCES):
            return [entry(*item) if _is_pair(item) else rebuild(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _label_of(value) in secret_names:
            value = value | {"value": entry(_label_of(value), value["value"])[1]}
        entries: dict[Any, Any] = {}
        for name, item in map(entry, value, value.values()):
            entries[unused_key(name, entries, len(entries) + 1) if name in entries else name] = item
        return entries

    def entry(name: Any, value: Any) -> list[Any]:
        hidden = name in secret_names and is_secret_name(name) and _may_be_secret(value)
        return [masked_texts.get(name, name), MASK if hidden else rebuild(value)]

    masked: Event = rebuild(event)
    for name in _IDS:  # Ids that were masked must still differ, or their sessions and calls would merge.
        if isinstance(id_ := event.get(name), str) and masked[name] != id_:
            masked[name] += f" {crc32(id_.encode(errors='replace')):08x}"
    return masked


def _gather(values: Iterable[Any], names: set[Any], texts: set[str]) -> None:
    for value in values:
        if isinstance(value, str):
            texts.add(value)
        elif isinstance(value, dict):
            names.update(value)
            if "value" in value:
                names.add(_label_of(value))
            _gather(value.values(), names, texts)
        elif isinstance(value, _SEQUENCES):
            if _is_pair(value):
                names.add(value[0])
            _gather(value, names, texts)


def _is_pair(item: Any) -> bool:
    """Whether this looks like one of `headers.items()`."""
    return isinstance(item, _SEQUENCES) and len(item) == 2 and isinstance(item[0], str)


def _label_of(entries: dict[Any, Any]) -> str:
    """The name in `{"name": "DB_PASSWORD", "value": ...}`, or ""."""
    if "value" not in entries or entries.get("type") == "score":  # A score may be called "leaks_secrets".
        return ""
    label = entries.get("name", entries.get("key"))
    return label if isinstance(label, str) else ""


def _may_be_secret(value: Any) -> bool:
    is_schema = isinstance(value, dict) and value.get("type") == "string"  # A tool's parameter.
    return bool(value) and value is not True and not is_schema


def _secret_ones(names: set[Any]) -> set[str]:
    """The names that tell of a secret or hold one."""
    keys = {name for name in names if isinstance(name, str)}
    secret = {*filter(is_secret_name, keys), *_masked(list(keys))}
    if len(_ordinary_names) < _MOST_REMEMBERED:
        _ordinary_names.update(name for name in keys - secret if len(name) < 40)
    return secret


def _masked(texts: list[str]) -> dict[str, str]:
    suspects = [text for text in texts if len(text) > LONG]
    short = [text for text in texts if len(text) <= LONG] if suspects else texts
    for start in range(0, len(short), _BATCH):  # The last line break keeps a batch from passing as base64.
        if has_secret("\n".join(batch := short[start : start + _BATCH]) + "\n"):
            suspects += batch
    return {text: masked for text in suspects if (masked := mask_text(text)) is not text}
