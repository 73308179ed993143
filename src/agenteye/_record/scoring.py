"""Record a judgement of a step, a turn or a session."""

import math
import re
from collections.abc import Mapping
from numbers import Number
from typing import Any, SupportsFloat

from agenteye._base.coercion import Id, as_id, coerce
from agenteye._model.content import is_category
from agenteye._model.vocabulary import DEFAULT_AGENT, DIRECTIONS, Direction
from agenteye._record.place import Place
from agenteye._record.recorder import NO_FIELDS, begin, current_in_run, record


def score(
    name: str,
    value: SupportsFloat | str,
    *,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    span_id: str | None = None,
    source: str | None = None,
    comment: str | None = None,
    better: Direction | None = None,
    **fields: Any,
) -> None:
    """Score the current turn, or outside an agent the current session, or whatever the ids name.

    A later score with the same target, name and source replaces the earlier one in the figures.

    Args:
        name: What is judged, such as "helpful".
        value: A number, a boolean, or a category of a few words.
        session_id: The session. Given without `span_id`, the score is about all of it.
        agent_id: Who is acting, as on any event. It does not change what the score is about.
        span_id: The turn or step that the score is about, such as `current().turn_span_id`.
        source: Who judged, such as "user" or the name of a model.
        comment: Why. It is content.
        better: "higher" or "lower". Without it, `compare` calls no change of this score better or worse.
        **fields: Custom fields.

    Raises:
        TypeError, ValueError: An argument is wrong, or there is no session to score.
    """
    record_score(name, value, session_id, agent_id, span_id, source, comment, better, fields)


def record_score(
    name: str,
    value: SupportsFloat | str,
    session_id: Id | None = None,
    agent_id: Id | None = None,
    span_id: str | None = None,
    source: str | None = None,
    comment: str | None = None,
    better: Direction | None = None,
    fields: Mapping[str, Any] = NO_FIELDS,
    *,
    environment: str | None = None,
) -> None:
    """`score`, which a judge's process gives in the environment of its target, and not in its own."""
    place = caller = current_in_run()
    if session_id is None:
        if place is None:
            raise TypeError("score() needs session_id: pass it, or call inside agenteye.session() or agent()")
        if span_id is None:
            span_id = place.turn_span_id
    elif place is None or place.session_id != as_id(session_id):
        place = Place(as_id(session_id), NO_FIELDS)

    if agent_id is None:
        agent_id = place.agent_id or DEFAULT_AGENT
    event = begin("score", place.session_id, agent_id, fields)
    event["name"] = _checked_text("name", name)
    event["value"] = _checked_value(value)
    if source is not None:
        event["source"] = _checked_text("source", source)
    if comment is not None:
        event["comment"] = comment
    if better is not None:
        if better not in DIRECTIONS:
            raise ValueError(f"a score's better must be 'higher' or 'lower', not {better!r}")
        event["better"] = better
    if caller is not None and caller is not place:
        event["given_in"] = caller.session_id  # It may hold a copy of what it graded.
    if environment is not None:
        fields = {**fields, "environment": environment}
    if span_id is not None:
        event["span_id"] = _checked_span_id(span_id)
        if place.trace_id is not None and span_id in (place.turn_span_id, place.span_id):
            event["trace_id"] = place.trace_id
    # A score is about its target, and no child of the scope in which it happens to be given.
    record(event, fields, Place(place.session_id, place.fields))


def _checked_text(argument: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a score's {argument} must be a string, not {type(text).__name__}")
    if not text.strip():
        raise ValueError(f"a score's {argument} must not be empty")
    return as_id(text)


def _checked_span_id(span_id: object) -> str:
    text = _checked_text("span_id", span_id)
    if not re.fullmatch("[0-9a-fA-F]{16}", text):
        raise ValueError(f"a score's span_id must be 16 hexadecimal digits, not {text[:40]!r}")
    return text.lower()


def _checked_value(given: Any) -> float | str:
    value = coerce(given, set())  # Numpy's scalars and enum members become plain values.
    if isinstance(value, str | None) and isinstance(given, Number):  # Such as a Decimal, or infinity.
        value = float(given)  # type: ignore[arg-type]
    if isinstance(value, int | float):
        if not math.isfinite(value):
            raise ValueError(f"a score's value must be finite, not {value}")
        return value
    if not isinstance(getattr(given, "value", given), str):
        raise TypeError(
            f"a score's value must be a number, a boolean or a category, not {type(given).__name__}"
        )
    if not is_category(value):
        raise ValueError("a score's category must be a few words, with no secret; put other text in comment")
    return str(value)
