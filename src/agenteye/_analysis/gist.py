"""Events and steps in one line, the same in the terminal and on pages. All of it is plain, untrusted text."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from agenteye._analysis.images import without_images
from agenteye._base.encoding import text_of
from agenteye._base.wording import cost_text, duration_text, one_line, tokens_text, usage_text
from agenteye._model.failure import failure_text, is_failure
from agenteye._model.messages.items import message_items
from agenteye._model.messages.model import Thinking, ToolCall
from agenteye._model.messages.reading import items_of
from agenteye._model.sessions.steps import NAME_FIELD
from agenteye._model.usage import count_of, usage_of
from agenteye._model.vocabulary import ANNOTATIONS, CLOSES, ENVELOPE, OPENS, Event

# By event type, the fields that tell the most about it.
_KEY_FIELDS = {
    "agent_start": ("goal",),
    "agent_end": ("outcome", "summary"),
    "agent_pause": ("reason", "user_id"),
    "agent_resume": ("reason", "user_id"),
    "tool_use": ("input",),
    "tool_result": ("output",),
    "hook_triggered": ("trigger_event", "input"),
    "hook_completed": ("outcome", "output"),
    "human_wait": ("prompt", "options"),
    "human_input": ("response", "user_id"),
    "human_pause": ("reason", "user_id"),
    "human_interrupt": ("reason", "user_id", "at_step"),
    "compaction": ("details",),
    "api_retry": ("details",),
}
_SEPARATOR = " · "


def summary_line(event: Event, width: int = 200) -> str:
    """What an event is about, without its time, session, agent or type."""
    type_ = event["type"]
    kind = OPENS.get(type_) or CLOSES.get(type_)
    name = event.get(NAME_FIELD[kind]) if kind in ("model", "tool", "hook") else None
    duration = count_of(event.get("duration_ms"))
    usage = usage_of(event) if type_ == "model_response" else None
    parts = [
        name,
        None if duration is None else duration_text(duration),
        tokens_text(usage.input_tokens, usage.output_tokens or 0) if usage and any(usage[:4]) else None,
        *_gist_parts(event, width),
    ]
    return one_line(_SEPARATOR.join(map(text_of, filter(None, parts))), width)


def gist(event: Event, width: int = 200) -> str:
    """What an event said: its error, goal, input, last message and so on."""
    return one_line(_SEPARATOR.join(_gist_parts(event, width)), width)


def _gist_parts(event: Event, width: int) -> list[str]:
    type_ = event["type"]
    if is_failure(event):
        values: list[Any] = [failure_text(event)]
    elif type_ == "model_request":
        values = _said(items_of(event.get("messages"))[-1:], width)
    elif type_ in ("model_response", "reply_without_usage"):
        values = _said(event.get("content"), width)
    elif type_ in _KEY_FIELDS:
        values = [without_images(event[name]) for name in _KEY_FIELDS[type_] if name in event]
    else:
        values = [
            {name: value for name, value in event.items() if name not in (*ENVELOPE, *ANNOTATIONS)} or None
        ]
    return [in_brief(value, width) for value in values if value not in (None, "")]


def _said(content: object, width: int) -> list[Any]:
    items = [item for message in items_of(content) for item in message_items(message)]
    spoken = [item for item in items if type(item.part) is not Thinking]
    if not spoken:
        return [f"(thinking) {item.text}" for item in items]
    return [
        f"{item.part.name}({in_brief(item.part.arguments or {}, width)})"
        if type(item.part) is ToolCall
        else item.text
        for item in spoken
    ]


def in_brief(value: object, width: int = 200) -> str:
    """A dict as `name=value` pairs and a flat list with commas, which read more easily than JSON."""
    if isinstance(value, dict):
        pairs = ((name, one_line(item, width)) for name, item in islice(value.items(), width // 4 + 1))
        value = " ".join(
            f'{name}="{text}"'
            if isinstance(value[name], str) and (" " in text or not text)
            else f"{name}={text}"
            for name, text in pairs
        )
    elif (
        isinstance(value, list) and value and not any(isinstance(item, dict | list) for item in value[:width])
    ):
        value = ", ".join(one_line(item, width) for item in value[:width])
    return one_line(value, width)


def step_line(span: Mapping[str, Any], events: list[Event], width: int = 160) -> str:
    """What went into a step and what came of it, from its row in the `spans` view and its events."""
    if span["kind"] == "model":
        parts = [gist(event, width) for event in events if event["type"] == "model_response"]
        if span["input_tokens"] is not None:
            parts[:0] = usage_text(span), cost_text(span)
        elif span["cost_usd"]:
            parts.insert(0, cost_text(span))
        return _SEPARATOR.join(filter(None, parts))
    if len(events) > 1:  # A framework's span may tell what went in only as it ends.
        opener, *later = events
        events = [{name: later[-1].get(name) for name in ("goal", "input")} | opener, *later]
    if span["status"] == "failed" and events and events[-1].get("error"):
        return _SEPARATOR.join(filter(None, (gist(event, width) for event in reversed(events))))
    # An outcome that is the status is shown beside this line already.
    told = [
        event | {"outcome": None} if event.get("outcome") == span["status"] else event for event in events
    ]
    return " → ".join(filter(None, (gist(event, width // len(events)) for event in told)))
