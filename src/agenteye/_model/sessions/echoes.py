"""Tell when a failed step and an `error` event beside it report one exception."""

import re
from dataclasses import dataclass

from agenteye._base.encoding import text_of
from agenteye._model.content import WITHHELD
from agenteye._model.sessions.span import Span
from agenteye._model.vocabulary import Event

_REMEMBERED = 100
_COMPARED = 200  # Characters. A longer message may have been cut at another place in each report.
_AT_ONCE = 10**6
# The message in str(error), in repr(error) and in "Type: message".
_message_in = re.compile(r"(?:[\w.]+: |\w+\(|['\"])*(.*?)['\")]*").fullmatch


@dataclass(slots=True)
class Failure:
    parent: int
    is_event: bool  # An `error` event, and not a step that failed.
    started_at: int
    ended_at: int
    error_type: str
    message: str

    def repeats(self, earlier: "Failure") -> bool:
        if (self.parent, self.message) != (earlier.parent, earlier.message):
            return False
        if self.is_event == earlier.is_event or (earlier.is_event and earlier.ended_at < self.started_at):
            return False
        if self.message != WITHHELD:
            return True
        if self.error_type and earlier.error_type:
            return self.error_type == earlier.error_type
        return self.ended_at - earlier.ended_at <= _AT_ONCE


def is_echo(unechoed: list[Failure], span: Span, closer: Event) -> bool:
    """Whether a failure repeats one in the list, which then leaves it. Otherwise this one joins it."""
    message = match[1][:_COMPARED] if (match := _message_in(span.error)) else span.error
    error_type = text_of(closer.get("error_type", ""))
    failure = Failure(span.parent, span.kind == "error", span.started_at, span.ended_at, error_type, message)
    for earlier in reversed(unechoed):
        if failure.repeats(earlier):
            unechoed.remove(earlier)
            return True
    unechoed.append(failure)
    del unechoed[:-_REMEMBERED]
    return False
