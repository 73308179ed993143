"""Read a session's events in order, each with its step, parent and turn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from agenteye._analysis.transcript.entry import PlacedEvent, awaits_content, with_late_content
from agenteye._store.database import Store
from agenteye._store.queries.where import Where
from agenteye._store.text import read_events

_PAGE = 1000
_PLACES = """
    SELECT e.id, e.at, e.type, coalesce(p.id, c.span, 0), ifnull(p.parent, 0), coalesce(p.turn, c.turn, 0),
        ifnull(p.closer, 0), ifnull(p.position, 0), p.retry IS NOT NULL
    FROM json_each(?) chosen CROSS JOIN event_rows e ON e.id = chosen.value
    LEFT JOIN span_rows p ON p.id = e.id
    LEFT JOIN score_rows c ON e.type = 'score' AND c.id = e.id"""

_CLOSED_BY = """
    SELECT p.id, p.parent, p.turn, p.closer, p.position, p.retry IS NOT NULL
    FROM json_each(?) chosen CROSS JOIN event_rows e ON e.id = chosen.value
    CROSS JOIN span_rows p ON p.ended_at = e.at AND p.closer = e.id"""

_PLACEMENT = """
    SELECT group_concat(printf('%d %d %d %d %d %d', e.id, e.at, p.parent, p.turn, p.closer, p.position))
    FROM (
        SELECT id, at FROM event_rows WHERE session = (SELECT key FROM session_rows WHERE session_id = ?)
        ORDER BY at, id LIMIT ? OFFSET ?
    ) e LEFT JOIN span_rows p ON p.id = e.id"""


class _Place(NamedTuple):
    step_id: int
    parent_id: int
    turn_id: int
    closer_id: int
    position: int
    is_retried: int


def placed_events(
    store: Store, session_id: str, types: Sequence[str] | None = None, part: range | None = None
) -> Iterator[PlacedEvent]:
    """All of them, or those of some types, or at some places. They may share values, so change none."""
    where = Where(store)
    where.add(f"e.session = (SELECT key FROM session_rows WHERE session_id = {where.bind(session_id)})")
    if part is not None:
        where = _only_part(where, part)
    if types is not None:
        where.among("+e.type", types)
    ids = where.ids(f"SELECT id FROM event_rows e WHERE {where} ORDER BY at, id")
    open_steps: dict[int, _Place] = {}  # By closer. A step's id is that of its opener.
    for start in range(0, len(ids), _PAGE):
        some = list(ids[start : start + _PAGE])
        if part and part.start:  # Their openers may come before the part.
            closed = store.db.execute(_CLOSED_BY, [orjson.dumps(some).decode()])
            open_steps |= {row[3]: _Place(*row) for row in closed}
        places = _places(store, some, open_steps)
        for event_id, at, event in read_events(store, places):
            place = places[event_id]
            if place.closer_id and awaits_content(event):
                for _, _, closer in read_events(store, [place.closer_id]):
                    event = with_late_content(event, closer)
            yield PlacedEvent(
                event, at, place.step_id, place.parent_id, place.turn_id, bool(place.is_retried)
            )


def placement(store: Store, session_id: str, part: range) -> str:
    """A text that changes whenever the events of a part do, or the steps that they begin move."""
    return str(store.value(_PLACEMENT, session_id, len(part), part.start))


def _only_part(of_session: Where, part: range) -> Where:
    where = Where(of_session.store, of_session)
    window = f"ORDER BY at, id LIMIT {len(part):d} OFFSET {part.start:d}"
    where.add(f"e.id IN (SELECT id FROM event_rows e WHERE {of_session} {window})")
    return where


def _places(store: Store, ids: list[int], open_steps: dict[int, _Place]) -> dict[int, _Place]:
    """By event, in time order. Events of one moment go step by step, and an agent ends after its calls."""
    rows = store.db.execute(_PLACES, [orjson.dumps(ids).decode()]).fetchall()
    open_steps |= {row[6]: _Place(*row[3:]) for row in rows if row[6]}
    ranked = []
    for event_id, at, type_, *own in rows:
        place = open_steps.pop(event_id, None) or _Place(*own)
        position = (1, -place.position) if type_ == "agent_end" else (0, place.position)
        ranked.append((at, position, event_id == place.closer_id, event_id, place))
    ranked.sort()
    return {event_id: place for *_, event_id, place in ranked}
