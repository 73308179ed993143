"""Names that have moved, until their last users follow."""

from agenteye._model.failure import failure_text
from agenteye._model.sessions.steps import NAME_FIELD
from agenteye._model.usage import count_of
from agenteye._model.usage import usage_of as _usage_of
from agenteye._model.vocabulary import Event

__all__ = ["NAME_FIELD", "count_of", "failure_text", "usage_of"]


def usage_of(response: Event) -> tuple[int, ...] | None:
    usage = _usage_of(response)
    return usage and tuple(count or 0 for count in usage.to_row()[:4])
