"""Read a case as what a replay needs: its turns, and its calls with what came of each."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._model.messages.model import ToolCall, ToolResult
from agenteye._model.messages.reading import items_of, read_message, read_parts
from agenteye._model.sessions.derivation import Derivation
from agenteye._model.sessions.past import Past
from agenteye._model.sessions.steps import StepState
from agenteye._model.sessions.summary import SessionState
from agenteye._model.vocabulary import Event
from agenteye._replay.case import Case
from agenteye._replay.turns import Turn, read_turns

# What a scope's request lacked of these is on its response.
_OF_REQUEST = "messages", "system", "tools", "parameters", "api", "previous_response_id", "attempt"
_is_consent = re.compile(
    r"(?i).*\b(success|ok|okay|y|yes|true|allow|pass|approve|accept|confirm)(e?d)?\b"
).match
_MOST_SEARCHED = 200  # Of a request's newest messages, for the results of tools.


@dataclass(slots=True, eq=False)
class RecordedCall:
    """One attempt at a model call."""

    number: int
    turn: int
    tools_around: list[str]  # The tools inside which it was made.
    request: Event
    response: Event  # Empty if none came.
    seconds: float
    is_from_wire: bool  # Otherwise the request is only as whole as the app's scope was.
    is_sent_again: bool = False  # By the client itself.

    @property
    def label(self) -> str:
        return f"model call {self.number} (turn {self.turn})"

    @property
    def was_given_up(self) -> bool:
        """By the app, before any of the reply came."""
        return self.response.get("outcome") == "cancelled" and not self.response.get("content")


@dataclass(slots=True, eq=False)
class RecordedTool:
    """A call of a tool, as a reply asked for it, as its own events tell it, or both."""

    name: str
    turn: int
    tools_around: list[str]
    position: int  # Of the event that first tells of it.
    asked: ToolCall | None = None
    told: ToolResult | None = None  # What the model was then sent.
    told_at: int = 0
    input: Any = None  # If it was captured.
    closer: Event | None = None  # None if only the conversation shows it, so that it may never have run.


@dataclass(slots=True)
class Recording:
    session_id: str
    turns: list[Turn]
    calls: list[RecordedCall] = field(default_factory=list)
    tools: list[RecordedTool] = field(default_factory=list)
    unfinished_turn: int | None = None


def tool_calls_in(response: Event) -> list[ToolCall]:
    return [part for part in read_parts(response.get("content")) if type(part) is ToolCall]


def read_recording(case: Case) -> Recording:
    """Steps and turns are derived as the store derives them."""
    at, first = case.events[0]
    derivation = Derivation(SessionState(first["environment"], first["agent_id"], at), Past())
    events: list[Event] = [{}]  # By id, where 0 is none.
    for at, event in case.events:
        if event["type"] != "score":
            derivation.add(len(events), at, event)
            events.append(event)
    derivation.finish()
    steps = dict(sorted(derivation.steps.items()))
    _refuse_without_content(case.name, steps, events)

    turns, turn_of = read_turns(derivation, steps, events)
    recording = Recording(first["session_id"], turns)
    for step in steps.values():
        if _is_conversation(step, events):
            opener, closer = events[step.opener], events[step.closer]
            request = {name: closer[name] for name in _OF_REQUEST if name in closer} | opener
            place = len(recording.calls) + 1, turn_of(step), _tools_around(step, steps)
            call = RecordedCall(*place, request, closer, max(step.duration_ms, 0) / 1000, "api" in opener)
            _add_call(recording, call, step.closer)
    _add_tool_steps(recording, turn_of, steps, events)
    recording.tools = _without_refused(recording.tools, steps, events)
    if not recording.calls and not recording.tools:
        raise UserError(f"{case.name} holds no model call and no tool call, so there is nothing to replay.")
    if not derivation.session.open_waits:
        last_turn = derivation.session.latest_turn
        open_steps = [each for each in steps.values() if each.status == "open" and each.turn == last_turn]
        recording.unfinished_turn = turn_of(open_steps[0]) if open_steps else None
    return recording


def _is_conversation(step: StepState, events: list[Event]) -> bool:
    operations = events[step.opener].get("operation"), events[step.closer].get("operation")
    return step.kind == "model" and "embeddings" not in operations


def _refuse_without_content(name: str, steps: dict[int, StepState], events: list[Event]) -> None:
    for step in steps.values():
        opener, closer = events[step.opener], events[step.closer]
        if step.kind == "agent" and not opener and step.id == 1:
            raise UserError(f"{name} is cut: it lacks the start of its first turn.")
        if not _is_conversation(step, events):
            continue
        if not opener and step.id == 1:
            raise UserError(f"{name} is cut: it begins with a reply whose request is missing.")
        if setting := opener.get("content_withheld") or closer.get("content_withheld"):
            raise UserError(f"{name} has no content to replay: `{setting}` withheld it.")
        if step.status == "success" and not closer.keys() & {"content", "reply", "outcome"}:
            raise UserError(
                f"{name} has no content to replay: a model call has no reply."
                " Record with agenteye.instrument(), or hand each reply to `response()`."
            )


def _tools_around(step: StepState, steps: dict[int, StepState]) -> list[str]:
    names = []
    while step.parent in steps:
        step = steps[step.parent]
        if step.kind == "tool":
            names.append(step.name)
    return names


def _add_call(recording: Recording, call: RecordedCall, position: int) -> None:
    if call.request.get("attempt"):
        failed = (each for each in reversed(recording.calls) if "error" in each.response)
        if earlier := next((each for each in failed if _is_next_attempt(call, each)), None):
            earlier.is_sent_again = True
    _note_results(call.request, position, recording.tools[-_MOST_SEARCHED:])
    recording.calls.append(call)
    for asked in tool_calls_in(call.response):
        recording.tools.append(RecordedTool(asked.name, call.turn, call.tools_around, position, asked))


def _is_next_attempt(call: RecordedCall, failed: RecordedCall) -> bool:
    is_same = not failed.is_from_wire or failed.request.get("messages") == call.request.get("messages")
    return (
        is_same
        and not failed.is_sent_again
        and failed.request.get("attempt", 1) + 1 == call.request["attempt"]
    )


def _note_results(request: Event, position: int, tools: list[RecordedTool]) -> None:
    """Ids are used again, so a result belongs to the newest call that has its id."""
    by_id = {tool.asked.id: tool for tool in tools if tool.asked and tool.told is None}
    for message in reversed(items_of(request.get("messages"))[-_MOST_SEARCHED:]):
        if not by_id:
            return
        for part in read_message(message).parts:
            if type(part) is ToolResult and part.id in by_id:
                tool = by_id.pop(part.id)
                tool.told, tool.told_at = part, position
            elif type(part) is ToolCall:
                by_id.pop(part.id, None)


def _add_tool_steps(
    recording: Recording,
    turn_of: Callable[[StepState], int],
    steps: dict[int, StepState],
    events: list[Event],
) -> None:
    """Join each tool's own events to the reply that asked for it, if one did."""
    tools = [step for step in steps.values() if step.kind == "tool"]
    wrappers = {(step.parent, step.name) for step in tools}  # A framework's span around our decorator.
    unjoined = list(recording.tools)
    # Failures first, since the text of one can tell which of several parallel calls it was.
    for step in sorted(tools, key=lambda each: each.status != "failed"):
        opener, closer, turn = events[step.opener], events[step.closer], turn_of(step)
        if (step.id, step.name) in wrappers or closer.get("inferred"):
            continue
        given = opener.get("input", closer.get("input"))
        earlier = [each for each in unjoined if each.name == step.name and each.position < step.id]
        tool = max(earlier, key=lambda each: _fit(each, given, opener | closer), default=None)
        if tool is None:
            recording.tools.append(tool := RecordedTool(step.name, turn, [], step.id))
        else:
            unjoined.remove(tool)
        tool.turn, tool.position, tool.tools_around = turn, step.id, _tools_around(step, steps)
        tool.input, tool.closer = given, closer
    recording.tools.sort(key=lambda tool: tool.position)


def _without_refused(
    tools: list[RecordedTool], steps: dict[int, StepState], events: list[Event]
) -> list[RecordedTool]:
    """After a hook or a person said no, what the model was told is the app's word, and no tool's result."""
    refusals = [
        step
        for step in steps.values()
        if step.kind in ("hook", "human") and step.closer
        if not _is_consent(
            text_of(events[step.closer].get("outcome" if step.kind == "hook" else "response", "ok"))
        )
    ]

    def was_refused(tool: RecordedTool) -> bool:
        return tool.closer is None and any(tool.position < step.closer < tool.told_at for step in refusals)

    return [tool for tool in tools if not was_refused(tool)]


def _fit(tool: RecordedTool, given: Any, event: Event) -> tuple[object, ...]:
    """The evidence that a step is the call that was asked for. With none, it is of the latest reply."""
    assert tool.asked is not None
    arguments = tool.asked.arguments
    message = str(event.get("error", "")).removeprefix(f"{event.get('error_type')}: ")
    return (
        tool.position,
        tool.asked.id == event.get("tool_call_id"),
        isinstance(given, dict) and isinstance(arguments, dict) and given | arguments == given,
        bool(message and tool.told and message in str(tool.told.content)),
    )
