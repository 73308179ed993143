"""Read from the conversation the tool calls that nothing else records: a reply asks, a request answers."""

from typing import Any, NamedTuple

from agenteye._base import fork
from agenteye._base.clock import now
from agenteye._base.encoding import text_of
from agenteye._instrument.request import Request
from agenteye._instrument.steps import Step
from agenteye._model.messages import blocks
from agenteye._model.vocabulary import Event
from agenteye._record.durations import forget_oldest
from agenteye._record.place import Place

_MOST_SESSIONS = 4096
_MOST_IN_SESSION = 256


class Asked(NamedTuple):
    """A tool call in a reply."""

    id: str | None
    name: str
    input: Any
    place: Place
    at: int


_unrecorded: dict[str, list[Asked]] = {}  # By session, newest reply first.
# By session, while a reply is on its way: the tools that have run already, as Gemini's client runs them.
_recorded_early: dict[str, list[str]] = {}
fork.in_child(_unrecorded.clear)
fork.in_child(_recorded_early.clear)


def note_asked(place: Place, response: Event) -> None:
    early = _recorded_early.pop(place.session_id, ())
    if type(content := response.get("content")) is list and (calls := blocks.tool_uses(content)):
        asked = [Asked(call.get("id"), call.get("name"), call.get("input"), place, now()) for call in calls]
        _unrecorded[place.session_id] = (asked + _unrecorded.pop(place.session_id, []))[:_MOST_IN_SESSION]
        for name in early:
            _take(place.session_id, "name", name)
        if len(_unrecorded) > _MOST_SESSIONS:
            forget_oldest(_unrecorded)


def note_recorded(tool_use: Event) -> None:
    """The app or a framework has recorded a call. Its id is the model's only if the caller passed that on."""
    session_id, name = tool_use["session_id"], tool_use["tool_name"]
    if not (_take(session_id, "id", tool_use["tool_call_id"]) or _take(session_id, "name", name)):
        _recorded_early.get(session_id, []).append(name)


def note_held_back(wait: Event) -> None:
    """A framework asks for approval of a call. If the call then runs, the framework records it."""
    _take(wait["session_id"], "id", wait["input_id"])


def record_results(session_id: str, request: Request) -> None:
    """A tool is taken to last from the reply to this request, unless the user has had a say in between."""
    _recorded_early[session_id] = []
    if session_id not in _unrecorded:
        return
    for result in request.results(expected=len(_unrecorded.get(session_id, ()))):
        asked = _take(session_id, "id", result.id) or _take(session_id, "name", result.name)
        if asked is None:
            continue
        step = Step.under(asked.place, {"inferred": True})
        call = {"tool_name": asked.name, "tool_call_id": asked.id or step.span_ids["span_id"]}
        ending = (
            {"error": text_of(result.content or "failed")} if result.is_error else {"output": result.content}
        )
        if not request.ending.has_user_message:
            step.write("tool_use", call | {"input": asked.input}, asked.at)
            step.write("tool_result", call | ending | {"duration_ms": (now() - asked.at + 500) // 1000})
        else:
            step.write("tool_result", call | {"input": asked.input} | ending, asked.at)


def _take(session_id: str, field: str, value: object) -> Asked | None:
    calls = _unrecorded.get(session_id, [])
    for asked in calls.copy():
        if value and getattr(asked, field) == value:
            calls.remove(asked)
            if not calls:
                _unrecorded.pop(session_id, None)
            return asked
    return None
