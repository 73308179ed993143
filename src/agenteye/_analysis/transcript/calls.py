"""Recognise one tool call in the places that record it: a reply, the tool's own step, and later requests.

Ids alone cannot do that. Providers reuse ids such as `call_1` or give none, and frameworks give the step
an id of its own and wrap the arguments.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from agenteye._analysis.transcript.entry import PlacedEvent
from agenteye._base.encoding import text_of
from agenteye._model.messages.items import value_key
from agenteye._model.messages.model import ToolCall
from agenteye._model.vocabulary import Event

Source = Literal["reply", "step", "history"]

_MOST_OPEN = 5000  # Calls whose result has not been sent to a model yet.


@dataclass(slots=True, eq=False)
class SeenCall:
    name: str
    arguments_key: int
    agent_id: str
    parent_id: int
    order: int  # Of the event in which it was first seen.
    ids: set[str] = field(default_factory=set)
    sources: set[Source] = field(default_factory=set)
    number: int = 0  # Of its entry.
    has_result: bool = False
    has_failed: bool = False


class CallMatcher:
    def __init__(self) -> None:
        self._open: deque[SeenCall] = deque(maxlen=_MOST_OPEN)
        self._not_run: deque[SeenCall] = deque(maxlen=_MOST_OPEN)  # Those of them that no step has run.

    def see(
        self, part: ToolCall, source: Source, placed: PlacedEvent, *, order: int, since: int = 0
    ) -> SeenCall:
        """The call that another source showed after `since`, or else a new one, whose `number` is 0."""
        key = value_key(part.arguments)
        if source == "step":
            unseen = list(self._not_run)
        else:
            recent = takewhile(lambda call: call.order > since, reversed(self._open))
            unseen = [call for call in recent if source not in call.sources][::-1]
        call = _likeliest(unseen, part, key, placed)
        if call is None:
            call = SeenCall(
                name=part.name,
                arguments_key=key,
                agent_id=placed.event["agent_id"],
                parent_id=placed.parent_id,
                order=order,
            )
            self._open.append(call)
            self._not_run.append(call)
        if source == "step":
            self._not_run.remove(call)
        call.ids.add(part.id)
        call.sources.add(source)
        return call

    def close(self, part: ToolCall, placed: PlacedEvent) -> SeenCall | None:
        """The call whose result a request now sends. `part` is that call as the request has it."""
        with_its_id = [call for call in self._open if part.id in call.ids]
        key = value_key(part.arguments)
        call = _likeliest(with_its_id if part.id else (), part, key, placed)
        call = call or _likeliest(self._open, part, key, placed)
        if call is not None:
            self._open.remove(call)
            if "step" not in call.sources and call in self._not_run:
                self._not_run.remove(call)
        return call


def recorded_call(event: Event) -> ToolCall:
    """The call that a `tool_use` or `tool_result` event records."""
    return ToolCall(event.get("tool_call_id") or "", text_of(event.get("tool_name", "")), event.get("input"))


def _likeliest(calls: Iterable[SeenCall], part: ToolCall, key: int, placed: PlacedEvent) -> SeenCall | None:
    """Of equally likely calls, the one that was made first, unless its id was given out again."""
    best, best_rank = None, (False, False, False, False)
    for call in calls:
        same_agent = call.agent_id == placed.event["agent_id"]
        same_run = same_agent and call.parent_id == placed.parent_id
        same_id = bool(part.id) and part.id in call.ids
        same_name = call.name == part.name
        same_arguments = same_name and call.arguments_key == key
        # A call of the same run matches most easily, and one of another agent least.
        if same_agent and not part.id and not part.name:
            is_possible = True  # A bare result, which can only go by its order.
        elif same_run:
            is_possible = same_id or same_name
        elif same_agent and (not part.id or part.arguments is None):
            is_possible = same_id or same_arguments
        else:
            is_possible = same_id and (same_arguments or _is_unique(part.id))
        rank = same_run, same_id and same_name, same_arguments, same_id
        if is_possible and (best is None or rank > best_rank or (rank == best_rank and same_id)):
            best, best_rank = call, rank
    return best


def _is_unique(call_id: str) -> bool:
    """Whether an id is long enough to be random, unlike `call_1`."""
    return len(call_id) >= 16
