"""Words for events and numbers, the same in the terminal and on pages. All of it is plain, untrusted text."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from agenteye._model.failure import is_failure
from agenteye._model.lines import text_of
from agenteye._model.messages import blocks_of
from agenteye._model.span import NAME_FIELD, count_of, failure_text, usage_of
from agenteye._model.vocabulary import ANNOTATIONS, CLOSES, ENVELOPE, OPENS, Event

# By event type, the fields that tell the most about it.
_TELLING = {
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
}
_SEPARATOR = " · "


def telling_line(event: Event, width: int = 200) -> str:
    """What an event is about, without its time, session, agent or type."""
    type_ = event["type"]
    kind = OPENS.get(type_) or CLOSES.get(type_)
    name = event.get(NAME_FIELD[kind]) if kind in ("model", "tool", "hook") else None
    duration = count_of(event.get("duration_ms"))
    usage = usage_of(event) if type_ == "model_response" else None
    parts = [
        name,
        None if duration is None else duration_text(duration),
        usage and tokens_text(sum(usage) - usage[1], usage[1]),
        gist(event, width),
    ]
    return one_line(_SEPARATOR.join(text_of(part) for part in parts if part), width)


def gist(event: Event, width: int = 200) -> str:
    """What an event said: its error, goal, input, last message and so on."""
    type_ = event["type"]
    if is_failure(event):
        values: list[Any] = [failure_text(event)]
    elif type_ == "model_request":
        messages = event.get("messages")
        values = _said(messages[-1:] if isinstance(messages, list) else messages, width)
    elif type_ == "model_response":
        values = _said(event.get("content"), width)
    elif type_ in _TELLING:
        values = [event.get(name) for name in _TELLING[type_]]
    else:
        values = [
            {name: value for name, value in event.items() if name not in (*ENVELOPE, *ANNOTATIONS)} or None
        ]
    return one_line(
        _SEPARATOR.join(in_brief(value, width) for value in values if value not in (None, "")), width
    )


def _said(content: object, width: int) -> list[Any]:
    return [
        f"{block.name}({in_brief(block.value, width)})" if block.type == "tool_use" else block.brief()
        for block in blocks_of(content)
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
            parts[:0] = tokens_text(span["input_tokens"], span["output_tokens"]), cost_text(span)
        return _SEPARATOR.join(filter(None, parts))
    if span["status"] == "failed" and events and events[-1].get("error"):
        return _SEPARATOR.join(filter(None, (gist(event, width) for event in reversed(events))))
    # An outcome that is the status is shown beside this line already.
    told = [
        event | {"outcome": None} if event.get("outcome") == span["status"] else event for event in events
    ]
    return " → ".join(filter(None, (gist(event, width // len(events)) for event in told)))


def one_line(value: object, width: int = 200) -> str:
    text = text_of(value)
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width and len(text) <= 4 * width else line[: width - 1] + "…"


def duration_text(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    if milliseconds < 999.5:
        return f"{milliseconds:.1f}ms" if 0.05 <= milliseconds < 0.95 else f"{milliseconds:.0f}ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.1f}s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def count_text(count: int | None) -> str:
    if count is None:
        return ""
    for size, suffix in (10**9, "B"), (10**6, "M"), (10**3, "k"):
        if count >= max(size * 0.99995, 10_000):
            return f"{count / size:.1f}{suffix}"
    return f"{count:,}"


def tokens_text(input_tokens: int, output_tokens: int) -> str:
    return f"{count_text(input_tokens)} in, {count_text(output_tokens)} out"


def size_text(size: int) -> str:
    for unit, suffix in (10**9, "GB"), (10**6, "MB"), (10**3, "kB"):
        if size >= unit:
            return f"{size / unit:.1f} {suffix}"
    return f"{size} B"


def cost_text(row: Mapping[str, Any]) -> str:
    """A row's `cost_usd`. A plus marks a total that leaves out calls."""
    cost = row["cost_usd"]
    if cost is None:
        return "unknown"
    text = f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"
    if text == "$0.0000":
        text = "<$0.0001"
    return text + "+" if cost_gaps(row) else text


def cost_gaps(row: Mapping[str, Any]) -> str:
    """Which calls a total leaves out, or ""."""
    gaps = (row.get("calls_without_price"), "price"), (row.get("calls_without_usage"), "usage")
    return " and ".join(f"{plural(count, 'call')} had no {lack}" for count, lack in gaps if count)


def total_cost_text(row: Mapping[str, Any]) -> str:
    gaps = cost_gaps(row)
    return f"cost {cost_text(row)} ({gaps})" if gaps else f"cost {cost_text(row)}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
