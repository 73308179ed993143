"""Arrange a model call for reading: each tool result with its call, and the old apart from the new."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from agenteye._model.messages.history import Block, Conversation
from agenteye._model.vocabulary import Event
from agenteye.read import SpanRow, StepEvents


@dataclass
class Entry:
    block: Block
    is_new: bool
    answered: bool = False  # For a tool call: whether `result` is known.
    result: Any = None
    step: SpanRow | None = None  # The step that ran the tool.


class Passage(NamedTuple):
    kind: str  # "earlier", "new" or "response".
    entries: list[Entry]


def passages(history: list[Event], call: list[Event], tool_steps: Iterable[StepEvents]) -> list[Passage]:
    """`history` holds the agent's previous request and response, and `tool_steps` what ran after the call."""
    conversation = Conversation()
    for event in history:
        conversation.add(event)
    found = []
    for event in call:
        entries = _paired(conversation.add(event))
        if event["type"] == "model_request":
            for is_new, some in groupby(entries, key=lambda entry: entry.is_new):
                found.append(Passage("new" if is_new else "earlier", list(some)))
        elif entries:
            _attach_results(entries, tool_steps)
            found.append(Passage("response", entries))
    return found


def _paired(blocks: list[tuple[Block, bool]]) -> list[Entry]:
    entries = []
    unanswered: dict[str, Entry] = {}
    for block, is_new in blocks:
        if block.type == "tool_result" and (call := unanswered.pop(block.call_id, None)):
            call.answered, call.result = True, block.value
            call.is_new |= is_new
            continue
        entries.append(Entry(block, is_new))
        if block.type == "tool_use" and block.call_id:
            unanswered[block.call_id] = entries[-1]
    return entries


def _attach_results(entries: list[Entry], tool_steps: Iterable[StepEvents]) -> None:
    calls = {entry.block.call_id: entry for entry in entries if entry.block.type == "tool_use"}
    for step in tool_steps if calls else ():
        if call := calls.pop((step.closer or step.opener or {}).get("tool_call_id", ""), None):
            call.step = step.span
            if step.closer and "output" in step.closer:
                call.answered, call.result = True, step.closer["output"]
