"""The model and tool calls of our own that a task has open, of which a client may make a span too."""

from contextvars import ContextVar
from dataclasses import dataclass
from itertools import filterfalse
from operator import attrgetter

from agenteye._model.vocabulary import Event
from agenteye._record.place import Place, current
from agenteye._spans.own_calls import OwnRequest
from agenteye._spans.tree import NO_ORIGIN, Origin

MOST_OWN_STEPS = 64  # Plain model requests, or tool calls, that are open at once in one task.
_is_open, _is_answered = attrgetter("is_open"), attrgetter("answered")


@dataclass(slots=True, eq=False)
class OwnTool:
    name: str
    is_open: bool = True


_scoped_requests: dict[str, OwnRequest] = {}  # By the model scope's span id.
_plain_requests: ContextVar[tuple[OwnRequest, ...]] = ContextVar("agenteye-requests", default=())
_own_tools: ContextVar[tuple[OwnTool, ...]] = ContextVar("agenteye-tools", default=())


def origin_of_span(place: Place | None, start_ns: int) -> Origin:
    requests, tools = _plain_requests.get(), _own_tools.get()
    if not (place or requests or tools):
        return NO_ORIGIN
    scoped = place and _scoped_requests.get(place.span_id or "")
    causes = [scoped] if scoped else [own for own in requests if own.may_cause(start_ns, place)]
    return Origin(place, tuple(causes), tuple([tool.name for tool in tools if tool.is_open]))


def forget_call(request: OwnRequest) -> None:
    _scoped_requests.pop(request.ids["span_id"], None)


def expect_call(opener: Event, ids: dict[str, str], time_ns: int, scoped: bool) -> OwnRequest:
    request = OwnRequest(opener, ids, time_ns, None if scoped else current())
    if scoped:
        _scoped_requests[ids["span_id"]] = request
    else:
        _plain_requests.set((*filterfalse(_is_answered, _plain_requests.get()), request)[-MOST_OWN_STEPS:])
    return request


def expect_tool(name: str) -> OwnTool:
    tool = OwnTool(name)
    _own_tools.set((*filter(_is_open, _own_tools.get()[1 - MOST_OWN_STEPS :]), tool))
    return tool


def latest_request(event: Event) -> OwnRequest | None:
    """The newest plain request that this task has open for the event's agent."""
    for request in reversed(_plain_requests.get()):
        opener = request.opener
        same_agent = opener["session_id"] == event["session_id"] and opener["agent_id"] == event["agent_id"]
        if same_agent and not request.answered:
            return request
    return None
