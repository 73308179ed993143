"""What counts as a failure, and how else a step can end."""

import re
from functools import lru_cache

from agenteye._base.encoding import text_of
from agenteye._model.vocabulary import Event

# Exceptions that are no failures, known by class name so that no framework is imported.
EXCEPTION_OUTCOMES = {
    **dict.fromkeys(("GraphInterrupt", "ApprovalRequired", "CallDeferred"), "waiting"),
    **dict.fromkeys(("CancelledError", "Cancelled", "GeneratorExit", "GreenletExit"), "cancelled"),
    "KeyboardInterrupt": "cancelled",
    "ParentCommand": "success",  # How a LangGraph subgraph hands over to its parent.
}

MAX_ERROR_LENGTH = 300
_MAX_OUTCOME_LENGTH = 200  # Characters. The rest of a longer outcome is ignored.

# The patterns are compiled on first use, which keeps a millisecond out of `import agenteye`.
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+"  # Also splits timed_out and TimedOut.
_FAILURE = r"""( err | error | errored | fail | fails | failed | failure | fatal | exception | unsuccessful
    | time\ ?out | timed\ ?out | crash | crashed | abort | aborted | killed | oom | panic | panicked
    | exceeded | exhausted | gave\ up )"""
_NEGATION = r"( no | non | not | never | without | zero | 0 | recovered | fixed | resolved | handled | free )"

# How an outcome is read, once it is lower-case words with a space between them. The first match counts.
_MEANINGS = {
    "success": r"success | successful | succeeded | ok",
    "cancelled": r"(user\ )? cancel(l?ed)?",
    "interrupted": r"(user\ )? interrupt(ed)?",
    "waiting": r"waiting",
    "rejected": r"reject(ed)?",
    # "failed: no credit", "max_turns" and "tool_error", but not "no_error" or "error_free".
    "failed": rf"""false$ | not\ (ok|successful) | max\ (turns|steps|iterations|retries|attempts)
            | {_FAILURE}(?!\ {_NEGATION}$) | (?!.*\b{_NEGATION}\b) (\w+\ ){{1,3}} {_FAILURE}$""",
}


def outcome_of(event: Event) -> str:
    """The event's outcome as it was given, or "" if it has none."""
    outcome = event.get("outcome")
    return "" if outcome is None else text_of(outcome)[:_MAX_OUTCOME_LENGTH].strip()


@lru_cache(maxsize=256)
def meaning_of(outcome: str) -> str | None:
    """One of success, cancelled, interrupted, waiting, rejected and failed, or None for any other word."""
    words = " ".join(re.findall(_WORD, outcome)).lower()
    for meaning, pattern in _MEANINGS.items():
        if re.match(rf"(?:{pattern})\b", words, re.VERBOSE):
            return meaning
    return None


def status_of(closer: Event) -> str:
    """How the step that this event ends turned out: success, failed, cancelled, interrupted or waiting."""
    if closer["type"] == "error" or closer.get("error"):
        return "failed"
    if closer.get("outcome", "success") == "success":
        return "success"
    meaning = meaning_of(outcome_of(closer))
    if meaning == "rejected":
        # A hook that rejects has done its job, and has not failed.
        return "success" if closer["type"] == "hook_completed" else "failed"
    return meaning or "success"


def is_failure(event: Event) -> bool:
    return status_of(event) == "failed"


def whole_failure_text(event: Event) -> str:
    """All that a failed event says about what went wrong."""
    if event["type"] == "error":
        error_type, message = event.get("error_type"), text_of(event.get("message") or "")
        parts = [error_type, message.removeprefix(f"{error_type}: ")]
    elif event.get("error"):
        parts = [event["error"]]
    else:
        parts = [outcome_of(event), event.get("summary")]
    return ": ".join(text_of(part) for part in parts if part)


def failure_text(event: Event) -> str:
    """One line that says what went wrong. A long text keeps its end, where a traceback names the cause."""
    text = whole_failure_text(event)
    if len(text) > MAX_ERROR_LENGTH:
        tail = MAX_ERROR_LENGTH // 3
        text = f"{text[: MAX_ERROR_LENGTH - tail - 1]}…{text[-tail:]}"
    return " ".join(text.split()) or "error"
