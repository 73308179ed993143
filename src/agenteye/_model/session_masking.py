"""Mask a whole session: a value that is found to be a secret in one place is one in every other."""

from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

from agenteye._base.coercion import unused_key
from agenteye._base.encoding import to_json
from agenteye._model.masking import keep_ids_apart, mask_secrets, masked_parts
from agenteye._model.secrets import MASK, mask_values, secrets_in
from agenteye._model.vocabulary import Event

_SHORTEST = 8  # A shorter value turns up by chance.


class SessionMask:
    """Learns from all of a session's events, and then masks each."""

    def __init__(self, events: Iterable[Event]) -> None:
        parts = (part for event in events for part in masked_parts(event, mask_secrets(event)))
        found = {secret for part in parts for secret in _hidden(*part)}
        secrets = {secret for secret in found if len(secret) >= _SHORTEST and MASK not in secret}
        self._spellings = {spelling.encode() for secret in secrets for spelling in _spellings(secret)}
        self._mask_text = lru_cache(4096)(partial(mask_values, values=self._spellings))  # Histories repeat.

    def __call__(self, event: Event) -> Event:
        masked = mask_secrets(event)
        if not self._spellings:
            return masked
        fields = {name: self._mask(value) for name, value in masked.items()}
        return keep_ids_apart(masked, fields | {"timestamp": event["timestamp"], "type": event["type"]})

    def _mask(self, value: Any) -> Any:
        if type(value) is str:
            return self._mask_text(value)
        if type(value) is list:
            return [self._mask(item) for item in value]
        if type(value) is dict:
            entries: dict[str, Any] = {}
            for name, item in value.items():
                entries[unused_key(self._mask_text(name), entries, len(entries) + 1)] = self._mask(item)
            return entries
        return MASK if type(value) is int and self._mask_text(str(value)) == MASK else value


def _hidden(value: Any, masked: str) -> Iterator[str]:
    """What masking has taken out of a value."""
    if isinstance(value, dict | list):  # The whole of it is masked.
        for item in value.values() if isinstance(value, dict) else value:
            yield from _hidden(item, MASK)
    else:
        text = str(value)
        yield from secrets_in(text)  # Such as the token in `Bearer …`.
        if masked.endswith(MASK) and text.startswith(kept := masked.removesuffix(MASK)):
            yield text.removeprefix(kept)


def _spellings(secret: str) -> set[str]:
    """As it is, in JSON text, and in a URL."""
    return {secret, to_json(secret)[1:-1].decode(), quote(secret, safe="")}
