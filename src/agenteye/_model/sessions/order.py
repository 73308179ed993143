"""Put a session's events in an order that does not depend on the order in which they came."""

from agenteye._model.vocabulary import CLOSES, OPENS, Event

MAX_CLOCK_SKEW = 60_000_000  # How long before its cause another machine may have stamped an event.


def in_order(entries: dict[bytes, tuple[int, Event]]) -> list[tuple[int, bytes, Event]]:
    """Sort lines, each with its time and event, by time."""
    ordered = [(at, line, event) for line, (at, event) in entries.items()]
    return sorted(ordered, key=lambda entry: (entry[0], _tie_rank(entry[2]), entry[1]))


def _tie_rank(event: Event) -> int:
    """The order of events that share a timestamp: from the outside in, then out again."""
    type_ = event["type"]
    is_nested = "parent_span_id" in event or "parent_id" in event
    if type_ == "agent_start":
        return 1 if is_nested else 0
    if type_ == "agent_end":
        return 5 if is_nested else 6
    if type_ in OPENS:
        return 2
    return 4 if type_ in CLOSES else 3
