"""Find the events that bring a secret into a session."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import orjson

from agenteye._analysis.checks import Mistake
from agenteye._base.encoding import text_of, to_json
from agenteye._model.masking import mask_secrets
from agenteye._model.messages.once import ConvertOnce
from agenteye._model.secrets import MASK, mask_text
from agenteye._model.vocabulary import Event

_BATCH = 50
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
        while batch := list(islice(remaining, _BATCH)):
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
    try:
        found = _codes_by_field(event)
    except RecursionError:
        found = _codes_by_field({name: text_of(value) for name, value in event.items()})
    for code in "secret", "possible-secret":
        if names := [name for name, codes in found.items() if code in codes]:
            return code, f"in {', '.join(names)} of {event['type']} at {event['timestamp']}"
    return None


def _codes_by_field(event: Event) -> dict[str, set[str]]:
    masked = mask_secrets(event)
    return {} if masked is event else {name: {*_judged(event.get(name), masked[name])} for name in masked}


def _judged(value: Any, masked: Any) -> Iterator[str]:
    """A code for each part that masking changed. A number is no secret, even as an input_token."""
    if value == masked or isinstance(value, int | float):
        return
    if isinstance(value, dict) and isinstance(masked, dict):
        yield from _judged([*value.items()], [*masked.items()])
    elif isinstance(value, list | tuple) and isinstance(masked, list | tuple):
        for part, masked_part in zip(value, masked, strict=True):
            yield from _judged(part, masked_part)
    elif not isinstance(value, str):
        yield "possible-secret"
    elif masked == MASK:  # By the name of its field.
        is_word = len(value) < 6 or value.strip().isalpha()  # Such as a token among log probabilities.
        yield "possible-secret" if is_word or _is_placeholder(value) else "secret"
    else:
        yield "secret" if _has_credential(value) else "possible-secret"


def _has_credential(text: str) -> bool:
    """Whether a word is a secret by its shape alone. Code and manuals are full of `password=...`."""
    words = _CREDENTIAL.findall(_ESCAPES.sub(" ", text))
    return any(mask_text(word) != word and not _is_placeholder(word) for word in words)
