"""What counts as a failure."""

from agenteye._model.vocabulary import Event

FAILED_OUTCOMES = frozenset({"error", "failed", "failure", "timeout", "rejected"})

# Exceptions that are no failures, known by class name so that no framework is imported.
EXCEPTION_OUTCOMES = {
    **dict.fromkeys(("GraphInterrupt", "ApprovalRequired", "CallDeferred"), "waiting"),
    **dict.fromkeys(("CancelledError", "Cancelled", "GeneratorExit", "GreenletExit"), "cancelled"),
    "KeyboardInterrupt": "cancelled",
    "ParentCommand": "success",  # How a LangGraph subgraph hands over to its parent.
}


def outcome_of(event: Event) -> str:
    """The event's outcome in lower case, or "" if it has none."""
    outcome = event.get("outcome")
    return outcome.lower() if isinstance(outcome, str) else ""


def is_failure(event: Event) -> bool:
    if event["type"] == "error" or event.get("error"):
        return True
    outcome = outcome_of(event)
    if outcome == "rejected" and event["type"] == "hook_completed":
        return False  # A hook that rejects has done its job.
    return outcome in FAILED_OUTCOMES
