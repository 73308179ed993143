"""Count a call once where the app records it too, in a `model()` scope or with `event.model_request()`.

The app's request stands for the first attempt, and its response is merged into that of the last.
"""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agenteye._instrument.steps import Step
from agenteye._model.vocabulary import Event
from agenteye._record.durations import MOST_OPEN, forget_oldest
from agenteye._record.place import Place, current

SpanIds = dict[str, str] | None


@dataclass(slots=True, eq=False)
class Announced:
    """A `model_request` that the app has written."""

    step: Step
    request_id: str | None
    names: frozenset[str]  # Of the fields that it has.
    made_in: Place | None = None  # For a plain call, the scope around it.
    take_response: Callable[[Event], None] | None = None  # Set by each attempt.


_scopes: dict[str, Announced] = {}  # By span id.
_plain: ContextVar[Announced | None] = ContextVar("agenteye-announced", default=None)


def note_request(event: Event, custom: Mapping[str, Any], place: Place | None, span_ids: SpanIds) -> None:
    request_id, names = event.get("request_id"), frozenset((*event, *custom))
    if place is not None and span_ids:
        _scopes[span_ids["span_id"]] = Announced(Step(place, span_ids, custom), request_id, names)
        if len(_scopes) > MOST_OPEN:
            forget_oldest(_scopes)
        return
    here = current()
    place = here._copy(here.fields, None) if here and here.session_id == event["session_id"] else None
    if place is None or place.agent_id != event["agent_id"]:
        place = Place(event["session_id"], place.fields if place else {}, event["agent_id"])
    _plain.set(Announced(Step(place, {}), request_id, names, made_in=here))


def around(place: Place | None) -> Announced | None:
    """The app's own request for a call that is made here."""
    if place is not None and place.span_id in _scopes:
        return _scopes.get(place.span_id)
    plain = _plain.get()
    return plain if plain and plain.made_in is place else None


def takes_response(event: Event, custom: Mapping[str, Any], span_ids: SpanIds) -> bool:
    """Hand the app's response to the attempt that it is about, if we saw one."""
    if span_ids:
        announced = _scopes.pop(span_ids.get("span_id", ""), None)
    elif (announced := _plain.get()) and announced.step.place.session_id == event["session_id"]:
        if event.get("request_id") not in (None, announced.request_id):
            return False
        _plain.set(None)
    else:
        return False
    if announced is None or announced.take_response is None:
        return False
    announced.take_response({**event, **custom})
    return True
