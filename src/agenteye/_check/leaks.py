"""Find the events that bring a secret into a session."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import orjson

from agenteye._analysis.checks import Mistake
from agenteye._base.encoding import text_of, to_json
from agenteye._model.masking import mask_secrets, masked_parts
from agenteye._model.messages.once import ConvertOnce
from agenteye._model.secrets import MASK, mask_text
from agenteye._model.vocabulary import Event

BATCH = 50
_REPEATED = ("system", "messages", "tools")
_SHORTEST_FILE = 1000
_BASE64 = re.compile(rb'(?<=[",])[A-Za-z0-9+/]{%d,}+' % _SHORTEST_FILE)
_CREDENTIAL = re.compile(r"-----BEGIN .{,200}|(?<![\w+/])\w[\w.-]{15,}+", re.DOTALL)
_ESCAPES = re.compile(r"\\+[nrt]")
_is_placeholder = re.compile(r"example|your|xxxx|placeholder|dummy|fake|redacted|\*\*\*", re.I).search


class LeakCheck:
    """Finds secrets in one session's events, added in time order. What requests repeat is searched once."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._new: list[Any] = []
        self._readers = {name: ConvertOnce(self._note) for name in _REPEATED}

    def add(self, events: Iterable[Event]) -> Iterator[Mistake]:
        """Nearly all events are clean, and that is far quicker to tell of many at once."""
        remaining = map(self._without_repeats, events)
        while batch := list(islice(remaining, BATCH)):
            if not is_clean(batch):
                yield from filter(None, map(_leak, batch))

    def _without_repeats(self, event: Event) -> Event:
        if event["type"] not in ("model_request", "model_response"):
            return event
        return event | {name: self._unseen(name, event[name]) for name in _REPEATED if name in event}

    def _unseen(self, name: str, value: object) -> list[Any]:
        """What earlier requests did not hold, without its inline files."""
        self._new = []
        self._readers[name](value if isinstance(value, list) else [value])
        return self._new

    def _note(self, item: object) -> None:
        text = to_json(item)
        if hash(text) not in self._seen:
            self._seen.add(hash(text))
            self._new.append(item if len(text) < _SHORTEST_FILE else orjson.loads(_BASE64.sub(b"", text)))


def is_clean(events: list[Event]) -> bool:
    together = {"events": events}
    try:
        return mask_secrets(together) is together
    except RecursionError:
        return False


def _leak(event: Event) -> Mistake | None:
    """A number is no secret, even as an input_token."""
    try:
        masked = mask_secrets(event)
        parts = [(name, *part) for name in masked for part in masked_parts(event.get(name), masked[name])]
    except RecursionError:
        return _leak({name: text_of(value) for name, value in event.items()})
    found = [name for name, old, _ in parts if not isinstance(old, int | float)]
    certain = [name for name, old, new in parts if _is_secret(old, new)]
    names = ", ".join(dict.fromkeys(certain or found))
    where = f"in {names} of {event['type']} at {event['timestamp']}"
    return ("secret" if certain else "possible-secret", where) if names else None


def _is_secret(value: object, masked: object) -> bool:
    if not isinstance(value, str):
        return False
    if masked != MASK:
        return _has_credential(value)
    # By the name of its field. A word may be a token among log probabilities.
    return not (len(value) < 6 or value.strip().isalpha() or _is_placeholder(value))


def _has_credential(text: str) -> bool:
    """Whether a word is a secret by its shape alone. Code and manuals are full of `password=...`."""
    words = _CREDENTIAL.findall(_ESCAPES.sub(" ", text))
    return any(mask_text(word) != word and not _is_placeholder(word) for word in words)
