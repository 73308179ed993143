"""Arrange a model call for reading: each tool result with its call, and the old apart from the new."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, takewhile
from typing import Any, NamedTuple

from agenteye._analysis.transcript.calls import CallMatcher, recorded_call
from agenteye._analysis.transcript.entry import PlacedEvent, with_late_content
from agenteye._base.encoding import text_of
from agenteye._model.messages.blocks import block_of
from agenteye._model.messages.difference import Difference, first_difference
from agenteye._model.messages.history import History, Request
from agenteye._model.messages.items import Item
from agenteye._model.messages.model import Text, Thinking, ToolCall, ToolResult
from agenteye._model.vocabulary import Event
from agenteye.read import SpanRow, StepEvents

_EARLIER_CHARACTERS = 200_000


@dataclass
class Shown:
    """One part of a message, as the template shows it."""

    role: str
    type: str  # text, thinking, tool_use, tool_result, image, or whatever else was recorded.
    value: Any  # The text, a tool's input or result, or else the whole block.
    is_new: bool
    name: str = ""  # Of the tool.
    result: ToolResult | None = None  # Of a tool call, if it is known.
    step: SpanRow | None = None  # The step that ran the tool.


class Passage(NamedTuple):
    kind: str  # "earlier", "new" or "response".
    entries: list[Shown]
    left_out: int = 0  # How many older entries did not fit.


class RequestChange(NamedTuple):
    """How a request differs from the one before."""

    previous: SpanRow
    difference: Difference | None  # None if it only appends.
    added: int  # Messages.


class Arrangement(NamedTuple):
    passages: list[Passage]
    change: RequestChange | None


def arrange(earlier: Iterable[StepEvents], call: StepEvents, tool_steps: Iterable[StepEvents]) -> Arrangement:
    """`earlier` are model calls that this one may continue, and `tool_steps` what ran after it."""
    history, spans = History(), []
    for order, step in enumerate(chain(earlier, [call])):
        spans.append(step.span)
        run_id, turn_id = step.span.parent_id or 0, step.span.turn_id or 0
        request = history.add_request(_opening(step), order=order, run_id=run_id, turn_id=turn_id)
        previous = request.previous or history.last_like(request)
        reply = history.add_reply(request, step.closer or {})
    found = [
        _passage(list(some), is_new=is_new)
        for is_new, some in groupby(_sent(request), key=lambda shown: shown.is_new)
    ]
    if reply:
        found.append(Passage("response", _replied(reply, call, tool_steps)))
    if previous is None or not (previous.items and request.items):
        return Arrangement(found, None)
    added = len(request.messages) - (0 if request.is_chained else len(previous.messages))
    return Arrangement(
        found, RequestChange(spans[previous.order], first_difference(previous, request), added)
    )


def _passage(entries: list[Shown], *, is_new: bool) -> Passage:
    """Of a long history, only the end is sent. The conversation view has all of it."""
    if is_new:
        return Passage("new", entries)
    sizes = accumulate(
        len(text_of([shown.value, shown.result and shown.result.content])) for shown in reversed(entries)
    )
    fitting = sum(1 for _ in takewhile(lambda size: size <= _EARLIER_CHARACTERS, sizes))
    left_out = len(entries) - fitting
    return Passage("earlier", entries[left_out:], left_out)


def _opening(step: StepEvents) -> Event:
    return with_late_content(step.events[0], step.events[-1])


def _sent(request: Request) -> list[Shown]:
    old_prompt = request.previous.system if request.previous else []
    entries = [_shown(item, is_new=item not in old_prompt) for item in request.system]
    new_places = set(request.new_places)
    unanswered: dict[str, list[Shown]] = {}  # By id, or by name where there is none.
    for place, item in enumerate(request.items):
        part, shown = item.part, _shown(item, is_new=place in new_places)
        if type(part) is ToolResult and unanswered.get(part.id or part.name):
            asked = unanswered[part.id or part.name].pop(-1 if part.id else 0)
            asked.result = part
            asked.is_new |= shown.is_new
            continue
        entries.append(shown)
        if type(part) is ToolCall:
            unanswered.setdefault(part.id or part.name, []).append(shown)
    return entries


def _replied(reply: list[Item], call: StepEvents, tool_steps: Iterable[StepEvents]) -> list[Shown]:
    entries = [_shown(item, is_new=True) for item in reply]
    calls = CallMatcher()
    asked = {
        calls.see(item.part, "reply", _placed(call), order=1): shown
        for item, shown in zip(reply, entries, strict=True)
        if type(item.part) is ToolCall
    }
    for step in tool_steps if asked else ():
        if shown := asked.get(calls.see(recorded_call(_opening(step)), "step", _placed(step), order=2)):
            shown.step = step.span
            if step.closer and "output" in step.closer:
                shown.result = ToolResult("", step.closer["output"])
    return entries


def _placed(step: StepEvents) -> PlacedEvent:
    span = step.span
    return PlacedEvent(step.events[0], span.start, span.id, span.parent_id or 0, span.turn_id or 0)


def _shown(item: Item, *, is_new: bool) -> Shown:
    part = item.part
    if type(part) is ToolCall:
        return Shown(item.role, "tool_use", part.arguments, is_new, part.name)
    if type(part) is ToolResult:
        return Shown(item.role, "tool_result", part.content, is_new)
    block = block_of(part)
    return Shown(item.role, block["type"], item.text if isinstance(part, (Text, Thinking)) else block, is_new)
