"""Queries that read a part of a session, so that their cost does not follow its length.

A part is a range of places among the session's events, in time order. A step is where its first event is.
"""

from collections import defaultdict
from collections.abc import Sequence

from agenteye._model.filters import Filters
from agenteye._model.rows import SpanRow, TreeRow, column_names
from agenteye._store.database import Store
from agenteye._store.queries.filters import for_spans
from agenteye._store.queries.spans import spans_by_id
from agenteye._store.queries.where import row_maker, select_by_id

_EVENTS = "event_rows e WHERE e.session = (SELECT key FROM session_rows WHERE session_id = ?1)"
_STEPS_AND_ANCESTORS = f"""
    WITH RECURSIVE chosen (id) AS (
        SELECT * FROM (SELECT id FROM {_EVENTS} ORDER BY at, id LIMIT ?2 OFFSET ?3)
        UNION SELECT p.parent FROM chosen JOIN span_rows p USING (id)
    )
    SELECT p.id, p.parent FROM chosen CROSS JOIN span_rows p USING (id) ORDER BY p.started_at, p.id"""
_make_tree_row = row_maker(TreeRow)


def count_events(store: Store, session_id: str) -> int:
    """Unlike a session's `events`, this counts its scores too."""
    return int(store.value(f"SELECT count(*) FROM {_EVENTS}", session_id))


def place_of(store: Store, session_id: str, event_id: int) -> int:
    """How many of the session's events come before this one."""
    at = store.value("SELECT at FROM event_rows WHERE id = ?", event_id)
    return int(
        store.value(f"SELECT count(*) FROM {_EVENTS} AND (at, id) < (?2, ?3)", session_id, at, event_id)
    )


def period_of_part(store: Store, session_id: str, part: range) -> tuple[int | None, int | None]:
    """When it begins, and when the next part does. None stands for the session's own start or end."""
    time_at = f"SELECT at FROM {_EVENTS} ORDER BY at LIMIT 1 OFFSET ?2"
    start = store.value(time_at, session_id, part.start) if part.start else None
    return start, store.value(time_at, session_id, part.stop)


def tree_of_part(store: Store, session_id: str, part: range) -> list[TreeRow]:
    """The part's steps and their ancestors, each before its children."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for id_, parent in store.db.execute(_STEPS_AND_ANCESTORS, (session_id, len(part), part.start)).fetchall():
        children[parent].append(id_)
    places: dict[int, tuple[int, bool]] = {}  # Each step's depth, and whether it is the last child.
    pending = [(id_, 0, 0) for id_ in reversed(children[0])]
    while pending:
        id_, parent, depth = pending.pop()
        places[id_] = depth, id_ == children[parent][-1]
        pending += [(child, id_, depth + 1) for child in reversed(children.get(id_, ()))]
    rows = select_by_id(store, column_names(SpanRow), "spans", list(places))
    return [_make_tree_row([*values, *places[values[0]]]) for values in rows]


def start_of_past(store: Store, session_id: str, part: range) -> int:
    """The place of the earliest step that the part goes on from.

    That is a call which ends in it or later, or the last model call of a run or an agent that goes on in it.
    """
    since, until = period_of_part(store, session_id, part)
    if since is None:
        return part.start
    query = """
        WITH steps AS (
            SELECT agent_id, parent, kind, name, started_at, ended_at FROM span_rows
            WHERE session = (SELECT key FROM session_rows WHERE session_id = ?1)
        ), here AS (
            SELECT * FROM steps
            WHERE kind IN ('model', 'tool') AND max(started_at, ended_at) >= ?2 AND started_at <= ?3
        ), earlier AS (
            SELECT * FROM steps WHERE kind = 'model' AND started_at < ?2
        )
        SELECT min(at) FROM (
            SELECT min(started_at) AS at FROM here
            UNION ALL SELECT max(started_at) FROM earlier
                WHERE parent IN (SELECT parent FROM here) GROUP BY parent
            UNION ALL SELECT max(started_at) FROM earlier
                WHERE agent_id IN (SELECT agent_id FROM here WHERE kind = 'model')
                    AND name IN (SELECT name FROM here) GROUP BY agent_id, name
        )"""
    at = store.value(query, session_id, since, until or 2**62) or since
    return min(part.start, int(store.value(f"SELECT count(*) FROM {_EVENTS} AND at < ?2", session_id, at)))


def calls_around(store: Store, step: SpanRow, reach: int) -> list[SpanRow]:
    """In time order, the model and tool calls up to a step and after it, at most `reach` of each."""
    calls = f"""
        SELECT id FROM {_EVENTS}
        AND EXISTS (SELECT 1 FROM span_rows WHERE id = e.id AND kind IN ('model', 'tool'))
        AND (at, id) {{}} (SELECT at, id FROM event_rows WHERE id = ?2) ORDER BY {{}} LIMIT ?3"""
    values = step.session_id, step.id, reach
    before = store.db.execute(calls.format("<=", "at DESC, id DESC"), values).fetchall()
    after = store.db.execute(calls.format(">", "at, id"), values).fetchall()
    return list(spans_by_id(store, [id_ for (id_,) in before[::-1] + after]))


def failures(store: Store, session_id: str) -> Sequence[int]:
    """The steps that count as errors, in the order in which they failed."""
    where = for_spans(store, Filters.parse(session=[session_id]))
    return where.ids(f"SELECT id FROM span_rows p WHERE {where} AND p.counted ORDER BY +ended_at, id")


def matches(store: Store, session_id: str, text: str, after: SpanRow | None = None) -> Sequence[int]:
    """The steps that mention a text, in the order in which they started: from `after` on, and then round."""
    where = for_spans(store, Filters.parse(session=[session_id], search=text))
    is_passed = f"(started_at, id) <= ({after.start:d}, {after.id:d}), " if after else ""
    return where.ids(f"SELECT id FROM span_rows p WHERE {where} ORDER BY {is_passed} started_at, id")
