"""The agent scope."""

from typing import Any, overload

from agenteye._base.coercion import Id, as_id
from agenteye._model.vocabulary import Event
from agenteye._record.exceptions import message_of, traceback_of
from agenteye._record.place import Place, fields_of_new_session
from agenteye._record.recorder import NO_FIELDS, begin, record
from agenteye._record.scopes.capturing import Answer
from agenteye._record.scopes.decorator import Function, NamedScope
from agenteye._record.scopes.ending import came_from_child


class Agent(NamedScope):
    _opener_type = "agent_start"
    _closer_type = "agent_end"
    _kept_as = Answer

    summary: str | None = None
    """What the agent did, for the closing event."""
    outcome: str = "success"
    """Set it to report a failure that raises nothing."""

    def __init__(
        self, goal: str | None, session_id: Id | None, capture: bool, fields: dict[str, Any]
    ) -> None:
        self._goal = goal
        self._session_id = session_id
        self._capture = capture
        self._fields = fields

    def _around(self, outer: Place | None) -> Place:
        if self._session_id is None:
            return super()._around(outer)
        session_id = as_id(self._session_id)
        if outer is not None and outer.session_id == session_id:
            return outer
        return Place(session_id, fields_of_new_session(NO_FIELDS, outer))

    def _describe_start(self, opener: Event, around: Place, fresh_id: str) -> str:
        opener["agent_id"] = name = self._required_name()
        if self._goal is not None:
            opener["goal"] = self._goal
        if around.agent_id is not None:
            opener["parent_id"] = around.agent_id
        if self._input is not None:
            opener["input"] = self._input
        return name

    def _describe_end(self, closer: Event, outcome: str | None, error: str | None) -> None:
        closer["outcome"] = outcome or self.outcome
        if self.summary is not None:
            closer["summary"] = self.summary
        if self.output is not None:
            closer["output"] = self.output.whole() if type(self.output) is Answer else self.output
        if error is not None:
            closer["error"] = error

    def _describe_failure(self, closer: Event, place: Place, error: BaseException) -> None:
        # An error event is a failure of its own, so only the agent where the exception began writes one.
        if came_from_child(error, place.span_id):
            closer["traceback"] = traceback_of(error)
            return
        event = begin("error", place.session_id, place.agent_id)
        event.update(
            error_type=type(error).__name__, message=message_of(error), traceback=traceback_of(error)
        )
        record(event, NO_FIELDS, place)


@overload
def agent(name: Function, /) -> Function: ...
@overload
def agent(
    name: Id | None = None,
    *,
    goal: str | None = None,
    session_id: Id | None = None,
    capture: bool = False,
    **fields: Any,
) -> Agent: ...
def agent(
    name: Any = None,
    *,
    goal: str | None = None,
    session_id: Id | None = None,
    capture: bool = False,
    **fields: Any,
) -> Any:
    """Record an agent's run, as a `with` block or a decorator. Outside any session it starts one.

    Args:
        name: The `agent_id`: a role such as "planner". A decorator defaults to the function's name.
        goal: What the agent was asked to do.
        session_id: The session to run in, if not the current one.
        capture: Have a decorator record the arguments and the result.
        **fields: Custom fields for the agent's own two events. `session()` puts fields on all.
    """
    return Agent(goal, session_id, capture, fields)._named(name)
