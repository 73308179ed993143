"""The human scope."""

from collections.abc import Sequence
from time import monotonic_ns
from types import TracebackType
from typing import Any, Self, cast

from agenteye._base.coercion import Id, as_id, as_text
from agenteye._base.ids import new_span_id
from agenteye._model.vocabulary import DEFAULT_AGENT, Event, refuse_reserved
from agenteye._record.durations import Wait, waits
from agenteye._record.place import Place
from agenteye._record.scopes.block import Block
from agenteye._record.scopes.ending import outcome_of_exception
from agenteye._record.scopes.scope import Scope


class Human(Scope):
    _opener_type = "human_wait"
    _closer_type = "human_input"

    input_id: str
    """Names the wait, for whoever closes it."""
    response: Any = None
    """The answer."""
    user_id: Id | None = None
    """Who gave the answer."""

    def __init__(self, input_id: str, user_id: Id | None, question: Event, fields: dict[str, Any]) -> None:
        self.input_id = input_id
        self.user_id = user_id
        self._question = question
        self._prompt_hash = hash(as_text(question.get("prompt")))
        self._fields = fields

    def __enter__(self) -> Self:
        super().__enter__()
        place = cast(Place, self._place)
        wait = Wait(monotonic_ns(), self._span_ids, self._prompt_hash)
        waits.add(place.session_id, ("human", self.input_id), place.agent_id or DEFAULT_AGENT, wait)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        stays_open = error is not None and outcome_of_exception(error) == "waiting"
        (Block if stays_open else Scope).__exit__(self, kind, error, traceback)

    def _describe_start(self, opener: Event, around: Place, fresh_id: str) -> str | None:
        opener["input_id"] = self.input_id
        opener.update(self._question)
        wait = waits.find(around.session_id, ("human", self.input_id), opener["agent_id"])
        if wait and wait.question not in (None, self._prompt_hash):  # Answered in another process.
            waits.stop(opener | {"type": self._closer_type})
        elif wait and wait.span_ids.keys() >= {"trace_id", "span_id"}:
            # The framework runs the step again, so this is the same wait.
            self._span_ids.clear()
            self._span_ids.update(wait.span_ids)
        return around.agent_id

    def _describe_end(self, closer: Event, outcome: str | None, error: str | None) -> None:
        closer["input_id"] = self.input_id
        if self.response is not None:
            closer["response"] = self.response
        waits.stop(closer)
        if self.user_id is not None:
            closer["user_id"] = as_id(self.user_id)
        if error is not None:
            closer["error"] = error


def human(
    prompt: str | None = None,
    *,
    options: Sequence[str] | None = None,
    reason: str | None = None,
    input_id: Id | None = None,
    user_id: Id | None = None,
    **fields: Any,
) -> Human:
    """Record a wait for a person, as a `with` block. Set its `response`, and its `user_id` if known.

    If a framework pauses the run by raising, the wait stays open. The same `input_id` closes it later: in
    the replayed block, or through `event.human_input`, in any process.

    Args:
        prompt: The question.
        options: The answers on offer.
        reason: Why a person is needed.
        input_id: Names the wait. Give a stable one to a step that may be replayed.
        user_id: Who answers.
        **fields: Custom fields for both events.
    """
    refuse_reserved(fields, shared=True)
    question = {"prompt": prompt, "options": options, "reason": reason}
    given = {name: value for name, value in question.items() if value is not None}
    return Human(new_span_id() if input_id is None else as_id(input_id), user_id, given, fields)
