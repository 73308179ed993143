"""Find the place of a call. Outside any agent, each new message of the user begins a turn."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from time import monotonic
from typing import Any

from agenteye._base import fork
from agenteye._base.clock import now
from agenteye._base.encoding import to_json
from agenteye._base.ids import new_trace_id
from agenteye._instrument import conversations, deferred, tools
from agenteye._instrument.faults import contained
from agenteye._instrument.request import Ending, Request, words_in
from agenteye._instrument.routes import EMBEDDINGS
from agenteye._instrument.steps import Step
from agenteye._model.messages import blocks
from agenteye._model.messages.model import ToolCall, ToolResult
from agenteye._model.vocabulary import DEFAULT_AGENT, Event
from agenteye._record import recorder
from agenteye._record.durations import MOST_OPEN, forget_oldest
from agenteye._record.place import Place
from agenteye._record.recorder import NO_FIELDS

# How long a turn stays open for a retry or a tool's result. Work that comes later still joins it.
_PATIENCE_SECONDS = 60
_PATIENCE_IF_REFUSED = 2  # No client sends a bad request again, but the app may try another model.
_AT_ONCE_SECONDS = 5  # How soon the real call follows a guardrail's, or a guardrail's the answer.
_REFUSED = 400, 401, 402, 403, 404, 413, 422
_QUOTED = 200  # Characters of a question or an answer, by which another call is seen to quote it.


class Turn(Place):
    """A turn that no scope stands for, and the place of its calls."""

    tool_calls: Sequence[dict[str, Any]] = ()  # Those of its latest reply.
    calls = 0  # How many replies are on their way.
    _question = _answer = ""  # Only in a session that the app has named.
    _job: int | None = None  # Of its first call, until a conversation goes on in it.
    _replied_at = 0.0
    _failed_request: int | None = None  # Its hash, while a retry may make it good.

    def __init__(self, session: Place, request: Request, job: int | None, *, has_own_session: bool) -> None:
        self._step = step = Step.under(session)
        user = request.user
        step.write("agent_start", {} if user is None or "user_id" in session.fields else {"user_id": user})
        trace_id, span_id = step.span_ids.get("trace_id"), step.span_ids.get("span_id")
        super().__init__(session.session_id, session.fields, DEFAULT_AGENT, trace_id, span_id, span_id)
        self.user, self.has_own_session = user, has_own_session
        if not has_own_session:
            self._question, self._job = request.ending.said, job
        _open[self] = None

    def note_response(self, request: Request, response: Event, at: int | None) -> None:
        """End the turn, unless more of it may follow."""
        self.calls, self._replied_at = self.calls - 1, monotonic()
        if "error" in response:
            self._failed_request = _hash_of(request)
            patience = _PATIENCE_IF_REFUSED if response.get("http_status") in _REFUSED else _PATIENCE_SECONDS
            deferred.hold(self, patience, partial(self._end, "failed", now()))
            return
        content = response.get("content") or ()
        if self.has_own_session:
            conversations.remember(self.session_id, request, response)
        elif self in _open:
            self._answer = _words_of(content)[:_QUOTED]
        self.tool_calls = blocks.tool_uses(content) or self.tool_calls
        if "outcome" in response:
            self._end(response["outcome"], at and at + 1)
        elif self.tool_calls or self.calls or self._job is not None:
            patience = _PATIENCE_SECONDS if self.tool_calls or self.calls else _AT_ONCE_SECONDS
            deferred.hold(self, patience, partial(self._end, "success", now()))
        else:
            self._end("success", at and at + 1)

    def shares_message_with(self, ending: Ending, job: int | None) -> bool:
        """Whether a call with another job is about the same message of the user, as a guardrail's is."""
        if job == self._job:
            return False
        if job is not None:
            is_in_tool = self.tool_calls and self is _latest_here.get()
            quotes = (words and words in ending.said for words in (self._question[:_QUOTED], self._answer))
            is_recent = self.calls or monotonic() - self._replied_at < _AT_ONCE_SECONDS
            if is_in_tool or (is_recent and any(quotes)):
                return True
        is_follow_up = ending.has_reply and words_in(ending.reply)[:_QUOTED] == self._answer
        may_be_guardrail = self._job is not None and self in _open and not is_follow_up
        return bool(may_be_guardrail and ending.said and ending.said in self._question)

    def is_retried_by(self, request: Request) -> bool:
        return self._failed_request is not None and self._failed_request == _hash_of(request)

    def go_on(self, request: Request) -> "Turn":
        deferred.cancel(self)
        self._failed_request = None
        if request.continues or request.ending.has_reply:  # This is the conversation itself.
            self.tool_calls, self._job = (), None
        return self

    def _end(self, outcome: str, at: int | None) -> None:
        self._failed_request, self.tool_calls, self._question = None, (), self._question[:_QUOTED]
        if _open.pop(self, True) is None:
            self._step.write("agent_end", {"outcome": outcome}, at)


_open: dict[Turn, None] = {}
_latest: dict[str, Turn] = {}  # By session.
_latest_here: ContextVar[Turn | None] = ContextVar("agenteye-turn", default=None)
fork.in_child(_open.clear)
fork.in_child(_latest.clear)


def place_of(request: Request, scope: Place | None) -> Place:
    """Where a call belongs. The results of tools that it carries are recorded on the way."""
    place = _place_in_trace(scope) or scope
    if request.route.api is EMBEDDINGS:
        return place or Place(new_trace_id(), NO_FIELDS)
    if place is None or not (place.agent_id or place.span_id):
        place = _turn_of(request, place)
        _note_call_in(place)
    tools.record_results(place.session_id, request)
    return place


def _note_call_in(turn: Turn) -> None:
    turn.calls += 1
    _latest_here.set(turn)
    _latest.pop(turn.session_id, None)
    _latest[turn.session_id] = turn
    for table in _latest, _open:
        if len(table) > MOST_OPEN:
            forget_oldest(table)


def turn_that_asked_for(tool_name: str, scope: Place | None) -> Turn | None:
    """For a tool's scope outside any agent: the caller's latest turn, or else the only one that asked."""

    def has_asked(turn: Turn) -> bool:
        is_in_scope = scope is None or scope.session_id == turn.session_id
        is_mid_stream = turn is here and turn.calls > 0
        return is_in_scope and (is_mid_stream or any(call["name"] == tool_name for call in turn.tool_calls))

    here = _latest_here.get()
    return here if here and has_asked(here) else _only_open_turn(has_asked)


@contained
def _place_in_trace(scope: Place | None) -> Place | None:
    if recorder.listener is None or (scope is not None and scope.agent_id is not None):
        return None
    if (place := recorder.listener.around_call(scope)) is not None:
        place.span_id = scope.span_id if scope else None  # The bridge chooses the parent.
    return place


def _turn_of(request: Request, place: Place | None) -> Turn:
    # A trace that names no session is only one request, of a conversation that may have begun in another.
    session = None if place is None or place.session_id == place.trace_id else place
    # A client retries in the caller's own thread or task, which tells two users with one question apart.
    here = _latest_here.get()
    if here and here.is_retried_by(request) and (session is None or session.session_id == here.session_id):
        return here.go_on(request)
    session_id = session.session_id if session else _session_continued_by(request)
    job = request.job() if session else None
    if session_id is not None and (earlier := _latest.get(session_id)):
        if earlier.is_retried_by(request) or (session and earlier.shares_message_with(request.ending, job)):
            return earlier.go_on(request)
        ending = request.ending
        if ending.results:
            earlier = _turn_answered_by(ending.results[-1], earlier)
        if not (ending.has_user_message or (session and ending.may_be_prefill)):
            return earlier.go_on(request)
        if ending.has_reply:
            deferred.release(earlier)
    if place is None or session_id not in (None, place.session_id):
        place = Place(session_id or new_trace_id(), NO_FIELDS)
    return Turn(place, request, job, has_own_session=session is None)


def _session_continued_by(request: Request) -> str | None:
    if session_id := conversations.session_continued_by(request):
        return session_id
    # An agent may compact its history in the middle of a turn. The call that it answers still has its id.
    parts = request.ending.reply
    calls = [(part.id, part.name, part.arguments) for part in parts if type(part) is ToolCall and part.id]

    def has_asked(turn: Turn) -> bool:
        is_asker = any((call["id"], call["name"], call["input"]) in calls for call in turn.tool_calls)
        return is_asker and turn.has_own_session and conversations.may_be_same(turn.user, request.user)

    turn = _only_open_turn(has_asked) if calls else None
    return turn.session_id if turn else None


def _turn_answered_by(result: ToolResult, latest: Turn) -> Turn:
    """Other turns of the session may have begun since the one that asked."""

    def has_asked(turn: Turn) -> bool:
        return turn.session_id == latest.session_id and any(it["id"] == result.id for it in turn.tool_calls)

    return latest if has_asked(latest) else _only_open_turn(has_asked) or latest


def _only_open_turn(fits: Callable[[Turn], bool]) -> Turn | None:
    fitting = list(filter(fits, list(_open)))
    return fitting[0] if len(fitting) == 1 else None


def _words_of(content: Sequence[Any]) -> str:
    return "".join([it["text"] for it in content if type(it) is dict and it.get("type") == "text"]).strip()


def _hash_of(request: Request) -> int:
    return hash((request.user, request.continues, to_json(request.messages)))
