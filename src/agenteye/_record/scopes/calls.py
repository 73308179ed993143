"""The tool and hook scopes."""

from collections.abc import Callable, Mapping
from time import monotonic_ns
from typing import Any, overload
from weakref import WeakKeyDictionary

from agenteye._base.coercion import Id, as_id
from agenteye._model.vocabulary import Event
from agenteye._record import recorder
from agenteye._record.durations import milliseconds_since
from agenteye._record.exceptions import as_error
from agenteye._record.place import Place
from agenteye._record.scopes.decorator import Function, NamedScope

_decorated: WeakKeyDictionary[Callable[..., Any], str] = WeakKeyDictionary()  # Tools, with their names.


def decorated_functions(tool_name: str) -> list[Callable[..., Any]]:
    """The functions for which a replay can answer as this tool."""
    wrappers = filter(None, (reference() for reference in _decorated.keyrefs()))  # Threads may add some.
    return [vars(wrapper)["function"] for wrapper in wrappers if _decorated.get(wrapper) == tool_name]


class CallScope(NamedScope):
    _name_field: str
    _id_field: str

    error: str | BaseException | None = None
    """Set it to report a failure that raises nothing."""

    def __init__(self, input: Any, call_id: Id | None, capture: bool, fields: dict[str, Any]) -> None:
        self._input = input
        self._given_id = call_id
        self._capture = capture
        self._fields = fields

    def _describe_start(self, opener: Event, around: Place, fresh_id: str) -> str | None:
        opener[self._name_field] = self._required_name()
        opener[self._id_field] = self._id = fresh_id if self._given_id is None else as_id(self._given_id)
        if self._input is not None:
            opener["input"] = self._input
        self._start_ns = monotonic_ns()
        return around.agent_id

    def _describe_end(self, closer: Event, outcome: str | None, error: str | None) -> None:
        closer[self._name_field] = self._name
        closer[self._id_field] = self._id
        if self.output is not None:
            closer["output"] = self.output
        if error := error or as_error(self.error):
            closer["error"] = error
        closer["duration_ms"] = milliseconds_since(self._start_ns)


class Tool(CallScope):
    _opener_type = "tool_use"
    _closer_type = "tool_result"
    _name_field = "tool_name"
    _id_field = "tool_call_id"

    def _intercepted(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            replay = recorder.interceptor()
            return (function if replay is None else replay.stand_in(name, function))(*args, **kwargs)

        vars(intercepted)["function"] = function
        _decorated[intercepted] = name
        return intercepted

    def _around(self, outer: Place | None) -> Place:
        if recorder.find_interceptor and not self._is_decorator and (replay := recorder.interceptor()):
            replay.enter_tool(self._required_name())
        if recorder.watcher is not None and (outer is None or not (outer.agent_id or outer.span_id)):
            outer = recorder.watcher.place_of_tool(self._required_name(), outer) or outer
        return super()._around(outer)


class Hook(CallScope):
    _opener_type = "hook_triggered"
    _closer_type = "hook_completed"
    _name_field = "hook_name"
    _id_field = "hook_id"

    outcome: str = "success"
    """The hook's decision, such as "allow" or "deny". To deny is not to fail."""

    _trigger_event: str | None = None

    def _describe_start(self, opener: Event, around: Place, fresh_id: str) -> str | None:
        if self._trigger_event is not None:
            opener["trigger_event"] = self._trigger_event
        return super()._describe_start(opener, around, fresh_id)

    def _describe_end(self, closer: Event, outcome: str | None, error: str | None) -> None:
        closer["outcome"] = outcome or self.outcome
        super()._describe_end(closer, outcome, error)


@overload
def tool(name: Function, /) -> Function: ...
@overload
def tool(
    name: str | None = None,
    *,
    input: Mapping[str, Any] | None = None,
    tool_call_id: Id | None = None,
    capture: bool = False,
    **fields: Any,
) -> Tool: ...
def tool(
    name: Any = None,
    *,
    input: Mapping[str, Any] | None = None,
    tool_call_id: Id | None = None,
    capture: bool = False,
    **fields: Any,
) -> Any:
    """Record a tool call, as a `with` block (set its `output`) or a decorator.

    Args:
        name: The tool's name. A decorator defaults to the function's.
        input: The tool's arguments.
        tool_call_id: The id that the model gave the call, if there is one.
        capture: Have a decorator record the arguments and the result.
        **fields: Custom fields for both events.
    """
    return Tool(input, tool_call_id, capture, fields)._named(name)


@overload
def hook(name: Function, /) -> Function: ...
@overload
def hook(
    name: str | None = None,
    *,
    trigger_event: str | None = None,
    input: Any = None,
    hook_id: Id | None = None,
    capture: bool = False,
    **fields: Any,
) -> Hook: ...
def hook(
    name: Any = None,
    *,
    trigger_event: str | None = None,
    input: Any = None,
    hook_id: Id | None = None,
    capture: bool = False,
    **fields: Any,
) -> Any:
    """Record a guardrail or other hook, as a `with` block (set its `outcome`) or a decorator.

    Args:
        name: The hook's name. A decorator defaults to the function's.
        trigger_event: What set it off, such as "tool_use".
        input: What it is asked to judge.
        hook_id: An id for this run of the hook.
        capture: Have a decorator record the arguments and the result.
        **fields: Custom fields for both events.
    """
    scope = Hook(input, hook_id, capture, fields)
    scope._trigger_event = trigger_event
    return scope._named(name)
