"""Where a turn's question and answer are found in its events."""

from agenteye._base.encoding import text_of
from agenteye._base.wording import readable
from agenteye._model.messages.reading import newest_text, reply_text
from agenteye._model.vocabulary import Event

MAX_LENGTH = 200  # A turn's row holds so many characters, and names the event that has the rest.
_QUESTION_NAMES = ("question", "message", "messages", "user_message", "user_input", "query", "prompt", "text")


def input_of(event: Event) -> str | None:
    """What the user said last in a model call's messages, or what an agent was given to do."""
    if event["type"] in ("model_request", "model_response"):
        return newest_text(event.get("messages"), "user")
    given = event.get("input") or event.get("goal")
    while isinstance(given, dict) and (names := _likely_arguments(given)) and len(names) == 1:
        given = given[names[0]]
    match given:
        case [*_, {"role": _}]:
            return newest_text(given, "user")
    return text_of(given) if given else None


def _likely_arguments(captured: dict[str, object]) -> list[str]:
    """Of what a decorator captured, the names that may hold the question."""
    return [name for name in captured if name in _QUESTION_NAMES] or [*captured]


def output_of(event: Event) -> str | None:
    """A model's reply in words, or what an agent returned, or else its summary."""
    if event["type"] == "model_response":
        return reply_text(event.get("content"))
    given = event.get("output", event.get("summary"))
    return None if given is None else readable(text_of(given))


def cut(text: str) -> str:
    return text if len(text) <= MAX_LENGTH else text[:MAX_LENGTH] + "…"


def is_cut(text: str | None) -> bool:
    return text is not None and len(text) > MAX_LENGTH
