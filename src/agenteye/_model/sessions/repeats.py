"""Tell when a failed step and an `error` event beside it report one exception."""

import re
from dataclasses import dataclass
from typing import Self

from agenteye._base.encoding import text_of
from agenteye._model.content import WITHHELD
from agenteye._model.failure import MAX_ERROR_LENGTH, whole_failure_text
from agenteye._model.sessions.steps import StepState
from agenteye._model.vocabulary import Event

_REMEMBERED = 100
_COMPARED = 200  # Characters. A longer message may have been cut at another place in each report.
_AT_ONCE = 10**6  # Microseconds.
# The message in str(error), in repr(error) and in "Type: message".
_MESSAGE = re.compile(r"(?:[\w.]+: |\w+\(|['\"])*(.*?)['\")]*")


@dataclass(slots=True)
class FailureReport:
    parent: int
    is_event: bool  # An `error` event, and not a step that failed.
    started_at: int
    ended_at: int
    error_type: str
    message: str

    @classmethod
    def of(cls, step: StepState, closer: Event) -> Self:
        text = " ".join(whole_failure_text(closer)[:MAX_ERROR_LENGTH].split())
        match = _MESSAGE.fullmatch(text)
        return cls(
            parent=step.parent,
            is_event=step.kind == "error",
            started_at=step.started_at,
            ended_at=step.ended_at,
            error_type=text_of(closer.get("error_type", "")),
            message=match[1][:_COMPARED] if match else text,
        )

    def repeats(self, earlier: "FailureReport") -> bool:
        if (self.parent, self.message) != (earlier.parent, earlier.message):
            return False
        if self.is_event == earlier.is_event:
            return False
        if earlier.is_event and earlier.ended_at < self.started_at:
            return False  # The step began only after that error.
        if self.message != WITHHELD:
            return True
        if self.error_type and earlier.error_type:
            return self.error_type == earlier.error_type
        return self.ended_at - earlier.ended_at <= _AT_ONCE


def is_repeat(reported_once: list[FailureReport], report: FailureReport) -> bool:
    """Whether a report repeats one in the list, which then leaves it. Otherwise this one joins it."""
    for earlier in reversed(reported_once):
        if report.repeats(earlier):
            reported_once.remove(earlier)
            return True
    reported_once.append(report)
    del reported_once[:-_REMEMBERED]
    return False
