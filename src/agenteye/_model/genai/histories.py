"""Read the JSON text of a request's messages. Of a history that is sent again, only what is new is read."""

from typing import Any, NamedTuple

from agenteye._model.genai.foreign import parsed
from agenteye._model.messages import blocks

SHORTEST = 4096  # Characters. A shorter history is read faster than it is looked up.
MOST_HISTORIES, MOST_CHARACTERS = 32, 4_000_000


class _History(NamedTuple):
    text: str  # Without its closing bracket.
    # Kept only once it has been seen to go on, as objects that live long slow the garbage collector.
    messages: list[Any] | None


_recent: tuple[_History, ...] = ()  # Newest first. Threads share it, so it is replaced and never changed.


def read_history(value: object) -> list[Any]:
    """The messages as events hold them. They may be shared with other results, and must not be changed."""
    if type(value) is not str or len(value) < SHORTEST or not value.endswith("}]"):
        return blocks.messages(parsed(value))
    earlier = next((history for history in _recent if value.startswith(history.text)), None)
    if earlier and earlier.messages:
        known, added = earlier.messages, parsed("[" + value[len(earlier.text) :].removeprefix(","))
    else:
        known, added = [], parsed(value)
    if type(added) is not list:  # It is not JSON after all.
        return blocks.messages(value)
    messages = known + blocks.messages(added)
    _remember(_History(value[:-1], messages.copy() if earlier else None), earlier)
    return messages


def _remember(history: _History, replaced: _History | None) -> None:
    global _recent
    kept, room = [], MOST_CHARACTERS
    for each in (history, *_recent[: MOST_HISTORIES - 1]):
        if each is not replaced and len(each.text) <= room:
            kept.append(each)
            room -= len(each.text)
    _recent = tuple(kept)
