"""What a transcript is made from, and what it is made of."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agenteye._model.vocabulary import Event

EntryKind = Literal[
    "system", "system_change", "message", "thinking", "attachment", "call", "result",
    "wait", "answer", "score", "error", "event",
]  # fmt: skip

# Some libraries give a span its input only as it ends, so an opener may leave these fields to its closer.
_LATE_CONTENT = {"model_request": ("messages", "system", "tools", "model"), "tool_use": ("input",)}


class PlacedEvent(NamedTuple):
    """An event, and its place in the session. The ids are those of the `spans` view, or 0."""

    event: Event
    at: int  # In microseconds.
    step_id: int
    parent_id: int
    turn_id: int
    is_retried: bool = False  # Its step is a model call that failed, and was sent again.


@dataclass(slots=True)
class Entry:
    """One thing that was said or done."""

    timestamp: str
    agent_id: str
    label: str  # A heading for it, such as "user", "goal" or "result search".
    text: str  # Whole. Of a `system_change`, the lines that changed.
    kind: EntryKind
    role: str  # "system", "user", "assistant" or "tool"; "" where nobody speaks.
    number: int  # Its place in the transcript, from 1.
    turn_id: int | None
    step_id: int | None  # The step that first recorded it.
    event_type: str  # Of the event that did.
    name: str = ""  # Of the tool or the score.
    value: Any = None  # A call's arguments, a result or attachment as recorded, a wait's options, a score.
    answers: int | None = None  # For a result, the number of its call. For an answer, of its wait.
    is_error: bool = False
    is_partial: bool = False  # Part of a reply that an error or a cancellation cut off.


def awaits_content(opener: Event) -> bool:
    """Whether the event is an opener that lacks its input, which its closer may then hold."""
    names = _LATE_CONTENT.get(opener["type"])
    return names is not None and names[0] not in opener and "content_withheld" not in opener


def with_late_content(opener: Event, closer: Event) -> Event:
    """The opener, with the content that only its closer holds."""
    late = {name: closer[name] for name in _LATE_CONTENT.get(opener["type"], ()) if name in closer}
    return late | opener
