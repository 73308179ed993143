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
    request: Event  # The names of its fields, and of their values only the ids.
    made_in: Place | None = None  # For a plain call, the scope around it.
    take_response: Callable[[Event], None] | None = None  # Set by each attempt.
    is_superseded: bool = False  # By a call that is no retry of it.


_scopes: dict[str, Announced] = {}  # By span id.
_plain: ContextVar[Announced | None] = ContextVar("agenteye-announced", default=None)


def note_request(event: Event, custom: Mapping[str, Any], place: Place | None, span_ids: SpanIds) -> None:
    request = {
        name: event.get(name) if name in ("model", "request_id") else None for name in (*event, *custom)
    }
    if place is not None and span_ids:
        _scopes[span_ids["span_id"]] = Announced(Step(place, span_ids, custom), request)
        if len(_scopes) > MOST_OPEN:
            forget_oldest(_scopes)
        return
    here = current()
    place = here._copy(here.fields, None) if here and here.session_id == event["session_id"] else None
    if place is None or place.agent_id != event["agent_id"]:
        place = Place(event["session_id"], place.fields if place else {}, event["agent_id"])
    _plain.set(Announced(Step(place, {}), request, made_in=here))


def around(place: Place | None, opener: Event) -> Announced | None:
    """The app's own request for a call that is made here."""
    own = _scopes.get(place.span_id) if place and place.span_id else None
    if own is None and (plain := _plain.get()) and plain.made_in is place:
        # A plain request whose call raised is never answered, and must not claim every later call.
        if "attempt" not in opener:
            plain.is_superseded = plain.take_response is not None
        own = None if plain.is_superseded else plain
    # Embeddings may only be a step on the way to the call that was meant.
    if own and "operation" in opener and own.request.get("model") not in (None, opener.get("model")):
        return None
    return own


def takes_response(event: Event, custom: Mapping[str, Any], span_ids: SpanIds) -> bool:
    """Hand the app's response to the attempt that it is about, if we saw one."""
    if span_ids:
        announced = _scopes.pop(span_ids.get("span_id", ""), None)
    elif (announced := _plain.get()) and announced.step.place.session_id == event["session_id"]:
        if event.get("request_id") not in (None, announced.request.get("request_id")):
            return False
        _plain.set(None)
    else:
        return False
    if announced is None or announced.take_response is None:
        return False
    announced.take_response({**event, **custom})
    return True
