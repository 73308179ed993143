"""What a step looks like as a span. Ids and times are the caller's business."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Any

from agenteye._base.coercion import as_text
from agenteye._base.encoding import plain, to_json
from agenteye._model.content import CONTENT_FIELDS, is_content, is_label
from agenteye._model.failure import is_failure
from agenteye._model.messages import parts
from agenteye._model.vocabulary import CLOSES, ENVELOPE, OPENS, PAIR_ID, SPAN_IDS, TOKEN_COUNTS, Event
from agenteye._spans import names
from agenteye._spans.providers import UNKNOWN, provider_of

Value = str | bool | int | float | tuple[str, ...]
Attributes = dict[str, Value]

# Back ends keep 128 attributes. This leaves room for every standard one.
MAX_CUSTOM_FIELDS = 90


@dataclass(slots=True)
class SpanDraft:
    """All text is valid Unicode, and every integer fits in 64 signed bits."""

    name: str
    client: bool  # Its kind is CLIENT, and otherwise INTERNAL.
    attributes: Attributes
    fields: Attributes  # The attributes from custom fields, which give way under a limit.
    content: dict[str, str] | None  # The attributes that are content, if those were asked for.
    failed: bool = False

    @property
    def status_message(self) -> str:
        """Why it failed. That is content too."""
        return self.content.get(names.EXCEPTION_MESSAGE, "") if self.content else ""


def to_span(opener: Event | None, closer: Event | None, *, content: bool = False) -> SpanDraft:
    """Map a step. A single event is a `closer`; without a closer, the span is marked unfinished."""
    first = opener or closer
    assert first is not None
    span = open_span(first, content)
    close_span(span, closer)
    return span


def open_span(event: Event, content: bool) -> SpanDraft:
    """Begin with a step's first event, of which no part is kept. If that is a closer, close with it too."""
    type_ = event["type"]
    attributes: Attributes = {
        names.CONVERSATION: text(event["session_id"]),
        names.AGENT: text(event["agent_id"]),
    }
    if environment := event.get("environment"):
        attributes[names.ENVIRONMENT] = text(environment)
    name, subject_field, operation = _SPAN_NAMES.get(type_) or (text(type_), "", None)
    subject = event.get(subject_field)
    subject = "" if subject is None else text(subject)
    client = operation == "chat"
    if client and (event.get("operation") == "embeddings" or "embed" in subject):
        name = operation = "embeddings"
    if operation:
        attributes[names.OPERATION] = operation
    if client:
        attributes[names.PROVIDER] = provider_of(subject)
    span = SpanDraft(
        f"{name} {subject}" if subject else name, client, attributes, {}, {} if content else None
    )
    if type_ in OPENS:
        _add_fields(span, event)
    return span


def close_span(span: SpanDraft, closer: Event | None) -> None:
    if closer is None:
        span.attributes[names.UNFINISHED] = True
        return
    _add_fields(span, closer)
    if span.client:
        _add_response(span, closer)
    elif closer["type"] == "score":
        _add_score(span, closer)
    if is_failure(closer):
        span.failed = True
        error_type = closer.get("error_type")
        known = isinstance(error_type, str) and error_type and is_label(error_type)
        span.attributes[names.ERROR_TYPE] = text(error_type) if known else "_OTHER"


def text(value: object) -> str:
    """A string as it is, but for lone surrogates; anything else as JSON."""
    if type(value) is str:
        return value if value.isascii() else as_text(value)
    if not isinstance(value, (dict, list)):
        value = plain(value)
    return value if isinstance(value, str) else to_json(value).decode()


def _add_fields(span: SpanDraft, event: Event) -> None:
    type_ = event["type"]
    skipped, labels, contents = _RULES.get(type_, _COMMON_RULES)
    attributes, content = span.attributes, span.content
    for name in event:
        if name in skipped or (value := event[name]) is None:
            continue
        key = labels.get(name)
        is_plain = type(value) is str and value.isascii()
        if key and is_plain and (name in _NEVER_CONTENT or not is_content(name, value, type_)):
            attributes[key] = value
        elif name in contents:
            if content is not None:
                key, convert = contents[name]
                content[key] = text(convert(value) if convert else value)
        else:
            _add_value(span, type_, name, key, value)


def _add_value(span: SpanDraft, type_: str, name: str, key: str | None, value: Any) -> None:
    """Add a field that is content or not by its value. `key` is its attribute, unless it is a custom one."""
    if not isinstance(value, (dict, list)):
        value = _scalar(value)
        if value is None:
            return
    label = not is_content(text(name), value, type_)
    if label and isinstance(value, (dict, list)):
        value = text(value)
    if key and label:
        span.attributes[key] = value
        return
    fields, content = span.fields, span.content
    if not label and content is None:
        return
    if key is None or name in _TYPED:
        key = names.FIELD_PREFIX + text(name)
        fields.pop(key, None)  # The closer's value replaces the opener's.
        if content:
            content.pop(key, None)
        if len(fields) + len(content or ()) >= MAX_CUSTOM_FIELDS:
            return
    if label:
        fields[key] = value
    elif content is not None:
        content[key] = text(value)


def _scalar(value: object) -> Any:
    """A value as a reader of the spool would find it, within what an attribute can hold."""
    if type(value) is str:
        return text(value)
    if type(value) not in (int, float, bool):
        value = plain(value)
    if type(value) is int and not -(2**63) <= value < 2**63:
        return text(value)
    return None if type(value) is float and not isfinite(value) else value


def _add_response(span: SpanDraft, event: Event) -> None:
    attributes = span.attributes
    if span.name == attributes[names.OPERATION] and event.get("model"):
        span.name += f" {text(event['model'])}"
    if attributes[names.PROVIDER] == UNKNOWN:
        attributes[names.PROVIDER] = provider_of(text(event.get("model")))
    fresh, output, read, written = [
        count if type(count) is int and 0 <= count < 2**60 else None for count in map(event.get, TOKEN_COUNTS)
    ]
    if fresh is not None or read or written:
        attributes[names.INPUT_TOKENS] = (fresh or 0) + (read or 0) + (written or 0)
    if output is not None:
        attributes[names.OUTPUT_TOKENS] = output
    if read is not None:
        attributes[names.CACHE_READ_TOKENS] = read
    if written is not None:
        attributes[names.CACHE_WRITE_TOKENS] = attributes[names.CACHE_CREATION_TOKENS] = written
    stop_reason = text(event.get("stop_reason") or "")
    if stop_reason and not is_content("stop_reason", stop_reason):
        attributes[names.FINISH_REASONS] = (stop_reason,)
    first_chunk_ms = event.get("time_to_first_chunk_ms")
    if isinstance(first_chunk_ms, (int, float)) and 0 <= first_chunk_ms < 1e12:
        attributes[names.FIRST_CHUNK_SECONDS] = first_chunk_ms / 1000
    content = event.get("content")
    if span.content is not None and content is not None:
        message = {
            "role": event.get("role") or "assistant",
            "parts": parts.parts(content),
            "finish_reason": stop_reason,  # Phoenix shows no message that lacks one.
        }
        span.content[names.OUTPUT_MESSAGES] = text([message])


def _add_score(span: SpanDraft, event: Event) -> None:
    attributes, value = span.attributes, _scalar(event.get("value"))
    if isinstance(value, (int, float)):
        attributes[names.EVALUATION_VALUE] = float(value)
    if isinstance(value, (bool, str)):
        if not is_content("value", value, "score"):
            attributes[names.EVALUATION_LABEL] = text(value)
        elif span.content is not None:
            span.content[names.EVALUATION_LABEL] = text(value)


# By kind: the span's name, the field that completes it, and the operation.
KINDS = {
    "agent": ("invoke_agent", "agent_id", "invoke_agent"),
    "model": ("chat", "model", "chat"),
    "tool": ("execute_tool", "tool_name", "execute_tool"),
    "hook": ("hook", "hook_name", None),
    "human": ("human_wait", "", None),
    "pause": ("agent_pause", "", None),
}
_SPAN_NAMES = {type_: KINDS[kind] for type_, kind in (OPENS | CLOSES).items()}
_SPAN_NAMES["score"] = (names.EVALUATION, "", None)


def _prefixed(prefix: str, *fields: str) -> dict[str, str]:
    return {field: f"agenteye.{prefix}{field}" for field in fields}


# By event type and field, its attribute; "" if it has none, or gets one elsewhere.
COMMON_LABELS = {
    **dict.fromkeys((*ENVELOPE, *SPAN_IDS, "error_type"), ""),
    **_prefixed("", "outcome", "content_withheld"),
    "user_id": names.USER,
}
_MODEL = {"provider": names.PROVIDER, "request_id": "agenteye.request_id", **names.REQUEST_PARAMETERS}
_TOOL = {"tool_name": names.TOOL_NAME, "tool_call_id": names.TOOL_CALL_ID, "duration_ms": ""}
_HOOK = {"hook_name": "agenteye.hook.name", "hook_id": "agenteye.hook.id", "duration_ms": ""}
_RESPONSE = dict.fromkeys((*TOKEN_COUNTS, "stop_reason", "time_to_first_chunk_ms", "content", "role"), "")
LABELS = {
    type_: COMMON_LABELS | labels
    for type_, labels in {
        "agent_start": _prefixed("", "parent_id"),
        "model_request": {**_MODEL, "model": names.REQUEST_MODEL},
        "model_response": {
            **_MODEL,
            **_RESPONSE,
            **names.BILLING,
            "model": names.RESPONSE_MODEL,
            "response_id": names.RESPONSE_ID,
            "reply": "",  # The provider's own, which only replay reads.
            "duration_ms": "",
        },
        "tool_use": _TOOL,
        "tool_result": _TOOL,
        "hook_triggered": _HOOK | _prefixed("hook.", "trigger_event"),
        "hook_completed": _HOOK | _prefixed("hook.", "outcome"),
        "human_wait": _prefixed("human.", "input_id", "reason"),
        "human_input": {**_prefixed("human.", "input_id", "user_id"), "duration_ms": ""},
        "agent_pause": {"pause_id": "agenteye.pause.id", **_prefixed("pause.", "reason", "user_id")},
        "agent_resume": {
            "pause_id": "agenteye.pause.id",
            **_prefixed("pause.resume.", "reason", "user_id"),
            "duration_ms": "",
        },
        "human_pause": _prefixed("", "reason"),
        "human_interrupt": _prefixed("", "reason", "at_step"),
        "error": {"error_type": names.EXCEPTION_TYPE},
        "score": {
            "name": names.EVALUATION_NAME,
            "value": "",
            "source": names.SCORE_SOURCE,
            "span_id": names.SCORE_TARGET,
        },
    }.items()
}
_NEVER_CONTENT = frozenset({*PAIR_ID.values(), "parent_id", "tool_name", "hook_name", "model"})
# Back ends expect a name or a number in these fields' attributes. Any other value goes as a custom field.
_TYPED = frozenset({"provider", "response_id", *names.REQUEST_PARAMETERS, *names.BILLING})

# By event type and content field: its attribute, and what gives it the conventions' shape.
_Contents = dict[str, tuple[str, Callable[[object], object] | None]]
COMMON_CONTENTS: _Contents = {
    **{
        field: (names.FIELD_PREFIX + field, None)
        for field in sorted(CONTENT_FIELDS)  # On a type that lacks them, they are content all the same.
    },
    "error": (names.EXCEPTION_MESSAGE, None),
    "traceback": (names.EXCEPTION_STACKTRACE, None),
}
_OWN_CONTENTS: dict[str, _Contents] = {
    "agent_start": {"goal": ("agenteye.goal", None)},
    "agent_end": {"summary": ("agenteye.summary", None)},
    "model_request": {
        "messages": (names.INPUT_MESSAGES, parts.input_messages),
        "system": (names.SYSTEM_INSTRUCTIONS, parts.parts),
        "tools": (names.TOOL_DEFINITIONS, parts.tool_definitions),
    },
    "tool_use": {"input": (names.TOOL_ARGUMENTS, None)},
    "tool_result": {"output": (names.TOOL_RESULT, None)},
    "hook_triggered": {"input": ("agenteye.hook.input", None)},
    "hook_completed": {"output": ("agenteye.hook.output", None)},
    "human_wait": {"prompt": ("agenteye.human.prompt", None), "options": ("agenteye.human.options", None)},
    "human_input": {"response": ("agenteye.human.response", None)},
    "error": {"message": (names.EXCEPTION_MESSAGE, None)},
    "score": {"comment": (names.EVALUATION_EXPLANATION, None)},
}
# A closer may bring what was not known when its opener was written.
_OWN_CONTENTS["agent_end"] |= _OWN_CONTENTS["agent_start"]
_OWN_CONTENTS["model_response"] = _OWN_CONTENTS["model_request"]
_OWN_CONTENTS["tool_result"] |= _OWN_CONTENTS["tool_use"]
CONTENTS = {type_: COMMON_CONTENTS | contents for type_, contents in _OWN_CONTENTS.items()}


def _rules_for(type_: str) -> tuple[frozenset[str], dict[str, str], _Contents]:
    """The fields that get no attribute from `_add_fields`, the labels, and the contents."""
    labels = LABELS.get(type_, COMMON_LABELS)
    skipped = frozenset(name for name, key in labels.items() if not key)
    return skipped, labels, CONTENTS.get(type_, COMMON_CONTENTS)


_RULES = {type_: _rules_for(type_) for type_ in (*LABELS, *CONTENTS)}
_COMMON_RULES = _rules_for("")
