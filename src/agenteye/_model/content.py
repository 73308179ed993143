"""Which fields are content, and an event without them."""

from agenteye._model.vocabulary import ENVELOPE, PAIR_ID, Event

WITHHELD = "[withheld]"
MAX_LABEL_LENGTH = 128

CONTENT_FIELDS = frozenset(
    {"goal", "summary", "input", "output", "messages", "system", "tools", "content"}
    | {"prompt", "options", "response", "traceback", "error", "message"}
)
_NAMES = frozenset(
    {*ENVELOPE, *PAIR_ID.values(), "parent_id", "tool_name", "hook_name", "trigger_event", "model"}
    | {"stop_reason", "role", "outcome", "error_type", "user_id", "at_step"}
)


def is_label(value: object) -> bool:
    """Whether a value is a number, a boolean or one short word."""
    if isinstance(value, str):
        return len(value) <= MAX_LABEL_LENGTH and (not value or value.split() == [value])
    return value is None or isinstance(value, int | float)


def is_content(name: str, value: object) -> bool:
    return name in CONTENT_FIELDS or not (name in _NAMES or is_label(value))


def withhold_content(event: Event, setting: str) -> Event:
    """Copy an event of plain JSON values without its content, noting which setting asked for that."""
    kept: Event = {}
    withheld = False
    for name, value in event.items():
        if not is_content(name, value):
            kept[name] = value
            continue
        withheld = True
        # A failure must still read as one, and an error event needs its message.
        if (name == "error" and value) or (name == "message" and event.get("type") == "error"):
            kept[name] = WITHHELD
    if withheld:
        kept["content_withheld"] = setting
    return kept
