"""A recording's turns: what the user said in each, which is what an app must be given again."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agenteye._model.sessions.derivation import Derivation
from agenteye._model.sessions.exchanges import holds, read_sent
from agenteye._model.sessions.steps import StepState
from agenteye._model.sessions.turn_text import input_of, output_of
from agenteye._model.vocabulary import Event


@dataclass(slots=True)
class Turn:
    """A recorded turn."""

    number: int
    """From 1, as `live_from` counts."""
    input: str | None
    """What the user said."""
    output: str | None
    """What the user was told, in the recording."""
    failed: bool = False
    """Whether it failed, in the recording."""
    answers: list[Any] = field(default_factory=list)
    """What people answered to its waits, in order."""


@dataclass(slots=True)
class _Run:
    """A root agent, or where there are none, a model call with a new message of the user."""

    id: int
    turn: Turn
    caller: object  # What tells one part of an app from another.
    has_history: bool

    def is_about(self, other: "_Run", text: str | None) -> bool:
        """Whether it only looks at a text of the other's, as a guardrail or a title's job does."""
        is_apart = self.caller != other.caller and not self.has_history
        return bool(is_apart and text and self.turn.input and holds(self.turn.input, text))


def read_turns(
    derivation: Derivation, steps: dict[int, StepState], events: list[Event]
) -> tuple[list[Turn], Callable[[StepState], int]]:
    """The turns, and a function that gives the number of a step's turn."""
    runs = _agent_runs(derivation, steps, events) or _bare_runs(steps, events)
    groups: list[list[_Run]] = []  # The first of each is the turn itself.
    for run in runs:
        main = groups[-1][0] if groups else None
        if main and main.is_about(run, run.turn.input):
            groups[-1].insert(0, run)
        elif main and (run.is_about(main, main.turn.input) or run.is_about(main, main.turn.output)):
            groups[-1].append(run)
        else:
            groups.append([run])
    turns = [group[0].turn for group in groups] or [Turn(1, None, None)]
    numbers = {run.id: number for number, group in enumerate(groups, 1) for run in group}
    starts = sorted(numbers)
    for number, turn in enumerate(turns, 1):
        turn.number = number

    def turn_of(step: StepState) -> int:
        """A step outside any agent counts with the turn before it."""
        if step.turn in numbers or not starts:
            return numbers.get(step.turn, 1)
        return numbers[starts[max(bisect_right(starts, step.id) - 1, 0)]]

    for step in steps.values():
        if step.kind == "human" and step.closer:
            turns[turn_of(step) - 1].answers.append(events[step.closer].get("response"))
    return turns, turn_of


def _agent_runs(derivation: Derivation, steps: dict[int, StepState], events: list[Event]) -> list[_Run]:
    requests = {step.turn: events[step.opener] for step in reversed(steps.values()) if step.kind == "model"}
    runs = []
    for id_, state in sorted(derivation.turns.items()):
        said = _only_argument(events[id_]) or (input_of(events[state.input_event]) if state.input else None)
        request = requests.get(id_) or events[id_]
        if said is None and read_sent(request).question:  # Nothing shows which call is the conversation.
            said = input_of(request)
        told = output_of(events[state.output_event]) if state.output else None
        runs.append(_run(id_, Turn(0, said, told, state.result == "failed"), request))
    return runs


def _bare_runs(steps: dict[int, StepState], events: list[Event]) -> list[_Run]:
    runs: list[_Run] = []
    for step in steps.values():
        if step.kind != "model" or not step.opener or step.parent:
            continue
        request = events[step.opener]
        if not runs or (read_sent(request).question and not step.is_retry):
            runs.append(_run(step.id, Turn(0, input_of(request), None), request))
        runs[-1].turn.output = output_of(events[step.closer]) if step.closer else None
        runs[-1].turn.failed = step.status == "failed"
    return runs


def _run(id_: int, turn: Turn, request: Event) -> _Run:
    sent = read_sent(request)
    caller = request["agent_id"], request.get("model"), sent.prompt, bool(request.get("tools"))
    return _Run(id_, turn, caller, sent.last_reply is not None or bool(sent.previous_response_id))


def _only_argument(start: Event) -> str | None:
    """What a decorator captured beside the session's id, if that is one text."""
    given = start.get("input")
    others = (
        [value for value in given.values() if value != start["session_id"]] if type(given) is dict else []
    )
    return others[0] if len(others) == 1 and type(others[0]) is str else None
