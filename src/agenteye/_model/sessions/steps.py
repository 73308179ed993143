"""What is kept of a step: its place, times, result and usage, but no payload."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agenteye._model.usage import Usage
from agenteye._model.vocabulary import ANNOTATIONS, ENVELOPE, STANDARD_FIELDS

MAX_FIELD_LENGTH = 256  # Of a custom field's text, for it to be grouped by.
UNKNOWN_DURATION = -1

# By kind, the field that names a step.
NAME_FIELD = {
    "agent": "agent_id",
    "model": "model",
    "tool": "tool_name",
    "hook": "hook_name",
    "human": "input_id",
    "pause": "pause_id",
    "error": "error_type",
}

# By event type, the names that are no custom fields. Beside the standard ones, the bridge adds a goal to an
# agent's end and a response_id to each model call, and a decorator captures an agent's input and output.
NOT_CUSTOM = {type_: names | {"goal", "response_id"} for type_, names in STANDARD_FIELDS.items()}
NOT_CUSTOM["agent_start"] |= {"input"}
NOT_CUSTOM["agent_end"] |= {"output"}
NEVER_CUSTOM = frozenset((*ENVELOPE, *ANNOTATIONS))  # On events of unknown types.

Fields = dict[str, Any]


@dataclass(slots=True)
class StepState:
    """Times are microseconds since the epoch, and ids are those of events. An id of 0 means none."""

    id: int  # Of its first event.
    position: int  # That event's place in the session.
    kind: str
    started_at: int
    agent_id: str
    environment: str
    name: str = ""
    span_id: str = ""  # These two are as recorded.
    parent_span_id: str = ""
    parent: int = 0
    turn: int = 0  # The root agent that it belongs to, or is.
    # Custom fields, its ancestors' too. They are shared between steps, so never changed in place.
    fields: Fields = field(default_factory=dict)
    opener: int = 0
    closer: int = 0
    ended_at: int = 0
    duration_ms: float = UNKNOWN_DURATION
    status: str = "open"  # Or unfinished, success, failed, cancelled, interrupted, waiting.
    error: str = ""
    counted: int = 0  # 1 for a failure that is one of the session's errors.

    error_key: int | None = None
    outcome: str | None = None  # As given, if that says more than the status.
    approver: str | None = None  # Who answered a wait, or paused or stopped the run.
    earlier_fields: Fields | None = None  # Values that a later event of this step replaced.

    model: str = ""  # The canonical name.
    provider: str = ""
    stop_reason: str = ""
    usage: Usage | None = None
    bill: int = 0  # A hash of the reply that it was billed for, if that has an id.
    retry: int = 0  # The call that sent this failed one again.

    ids: list[str] | None = None  # Among a tool's arguments, once it has failed or been saved.
    is_retry: bool = False
    failed_children: int = 0
    is_resumed_work: bool = False  # It began after its parent had ended.
    question: int = 0  # A checksum of what a wait asked last, or of what a model call asked.


class EndedStep(NamedTuple):
    """What a step that is over passes on to the work that resumes it."""

    id: int
    turn: int
    fields: Fields
