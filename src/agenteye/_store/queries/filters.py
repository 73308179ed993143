"""What the filters mean for sessions, turns, steps and events.

A row passes a filter on events if one of its events does.
A period holds the rows that ended or were open in it.
"""

from collections.abc import Sequence
from dataclasses import replace

from agenteye._model.filters import Filters, kind_of
from agenteye._model.vocabulary import JUDGE, JUDGE_OF, WAITS
from agenteye._store import text
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_STATUS, TURN_STATUS
from agenteye._store.queries import conditions
from agenteye._store.queries.conditions import (
    SCORES_OF_SPAN,
    Approver,
    CustomField,
    Meaning,
    Owner,
    has_score,
    in_its_session,
    in_own_events,
    in_some_event,
    in_some_step,
    of_its_step,
)
from agenteye._store.queries.labels import agent_ids, is_field, session_ids
from agenteye._store.queries.where import Where, any_of
from agenteye._store.schema import EVERYDAY_TYPES, IS_UNCOMMON
from agenteye._store.statuses import SILENCE_LIMIT

_FEW_SESSIONS = 200  # Up to this many, reading those sessions beats a scan that stops at the limit.
_MOST_NARROWED = 0.25  # Up to this share of all sessions, it beats a scan that does not stop.
_WAITING_SESSIONS = "SELECT key FROM session_rows WHERE waiting_since"
_IS_ACTIVE = f"{SESSION_STATUS} IN ('running', 'waiting')"


def narrowed(store: Store, filters: Filters, limit: int | None = None) -> Filters:
    """The same filters, made quicker for a query that would otherwise search every event."""
    others = replace(filters, search="", since=None, environment=None)
    if not filters.search or others != Filters(zone=filters.zone):
        return filters
    many = int(_MOST_NARROWED * store.value("SELECT count(*) FROM session_rows"))
    recent = "SELECT count(*) FROM session_rows WHERE last_at >= ?"
    if filters.since is not None and store.value(recent, filters.since) <= many:
        return filters
    most = _FEW_SESSIONS if limit is not None else max(_FEW_SESSIONS, many)
    keys = text.few_sessions_with(store, filters.search, most)
    if keys is None:
        return filters
    where = Where(store)
    where.among("key", keys)
    _without_judges(where, "environment", filters)
    found = where.fetch(f"SELECT session_id FROM session_rows WHERE {where}")
    return replace(filters, session=[session_id for (session_id,) in found])


def for_events(store: Store, filters: Filters, outer: Where | None = None) -> Where:
    """Over `event_rows e`."""
    where = Where(store, outer)
    meanings = list(conditions.meanings(where, filters))
    keys = _few_sessions(where, filters, meanings)
    where.among("e.session", keys)
    if keys is None and _are_uncommon(filters.type):
        where.add(IS_UNCOMMON)  # Lets SQLite use their index.
    where.within("e.at", filters.since, filters.until)
    where.among("e.environment", filters.environment)
    _without_judges(where, "e.environment", filters)
    where.among("e.agent_id", agent_ids(store, filters.agent))
    where.among("e.type", filters.type)
    _session_has_status(where, "e.session", filters)
    if filters.failed:
        where.add(of_its_step("p.closer = e.id AND p.status = 'failed'"))
    if filters.unscored:
        where.add(f"NOT {of_its_step(has_score(where, filters.unscored, SCORES_OF_SPAN))}")
    for alternatives in meanings:
        where.add(any_of(meaning.for_event() for meaning in alternatives))
    if filters.search:
        where.add(_mentions(where, filters))
    return where


def for_spans(store: Store, filters: Filters, outer: Where | None = None) -> Where:
    """Over `span_rows p`."""
    where = Where(store, outer)
    meanings = list(conditions.meanings(where, filters))
    keys = _few_sessions(where, filters, meanings)
    where.among("p.session", keys)
    _span_in_period(where, filters, is_narrow=keys is not None)
    where.among("p.environment", filters.environment)
    _without_judges(where, "p.environment", filters)
    where.among("p.agent_id", agent_ids(store, filters.agent))
    where.among("p.kind", filters.type and map(kind_of, filters.type))
    _session_has_status(where, "p.session", filters)
    if filters.failed:
        where.add("p.status = 'failed'")
    if filters.unscored:
        where.add(f"NOT {has_score(where, filters.unscored, SCORES_OF_SPAN)}")
    for alternatives in meanings:
        where.add(any_of(meaning.for_span() for meaning in alternatives))
    if filters.search:
        where.add(in_own_events(_brings_in(where, filters)))
    return where


def for_turns(store: Store, filters: Filters, outer: Where | None = None) -> Where:
    """Over `turn_rows t`. `status` is the turn's own."""
    where = Where(store, outer)
    meanings = list(conditions.meanings(where, filters))
    keys = _few_sessions(where, replace(filters, status=None), meanings)
    where.among("t.session", keys)
    status = f"(SELECT {TURN_STATUS} FROM session_rows s WHERE s.key = t.session)"
    if filters.since is not None:
        if keys is None:
            recent = f"SELECT id FROM turn_rows WHERE last_at >= {filters.since - SILENCE_LIMIT:d}"
            waiting = f"SELECT id FROM turn_rows WHERE session IN ({_WAITING_SESSIONS})"
            where.add(f"t.id IN ({recent} UNION ALL {waiting})")
        where.add(f"t.last_at >= {filters.since:d} OR {status} IN ('running', 'waiting')")
    where.within("t.started_at", None, filters.until)
    where.among(status, filters.status)
    environment = "(SELECT environment FROM span_rows WHERE id = t.id)"
    where.among(environment, filters.environment)
    _without_judges(where, environment, filters)
    if (agents := agent_ids(store, filters.agent)) is not None:
        where.add(in_some_step(f"p.agent_id IN {where.bind_all(agents)}"))
    if filters.type is not None:
        where.add(in_some_step(in_own_events(f"e.type IN {where.bind_all(filters.type)}")))
    if filters.failed:
        where.add("t.errors > 0")
    if filters.unscored:
        where.add(f"NOT {has_score(where, filters.unscored, 'c.turn = t.id')}")
    for alternatives in meanings:
        where.add(any_of(meaning.for_turn() for meaning in alternatives))
    if filters.search:
        in_score = f"""EXISTS (SELECT 1 FROM score_rows c CROSS JOIN event_rows e ON e.id = c.id
            WHERE c.turn = t.id AND {_mentions(where, filters)})"""
        where.add(any_of([in_score, in_some_step(in_own_events(_brings_in(where, filters)))]))
    return where


def for_sessions(store: Store, filters: Filters, outer: Where | None = None) -> Where:
    """Over `session_rows s`."""
    where = Where(store, outer)
    meanings = list(conditions.meanings(where, filters))
    keys = _few_sessions(where, filters, meanings)
    where.among("s.key", keys)
    where.add("s.events > 0")  # Scores may come before their session.
    if filters.since is not None:
        if keys is None:  # A running session has had an event within the silence limit.
            recent = f"SELECT key FROM session_rows WHERE last_at >= {filters.since - SILENCE_LIMIT:d}"
            where.add(f"s.key IN ({recent} UNION ALL {_WAITING_SESSIONS})")
        where.add(f"s.last_at >= {filters.since:d} OR {_IS_ACTIVE}")
    where.within("s.started_at", None, filters.until)
    where.among(SESSION_STATUS, filters.status)
    _without_judges(where, "s.environment", filters)
    for name, values in _labels(store, filters).items():
        where.add(f"EXISTS ({_labelled(where, name, values)} AND session = s.key)")
    if filters.type is not None and not _are_uncommon(filters.type):
        where.add(in_some_event(f"e.type IN {where.bind_all(filters.type)}"))
    if filters.failed:
        where.add("s.errors > 0")
    if filters.unscored:
        where.add(f"NOT {has_score(where, filters.unscored, 'c.session = s.key')}")
    for alternatives in meanings:
        where.add(any_of(meaning.for_session() for meaning in alternatives))
    if filters.search:
        where.add(in_some_event(_mentions(where, filters)))
    return where


def _without_judges(where: Where, environment: str, filters: Filters) -> None:
    """A judge's own calls are no part of the agent's figures, so they must be asked for."""
    names_them = any(condition.name == JUDGE_OF for condition in filters.where)
    is_asked = filters.environment is not None or filters.session is not None or names_them
    if not is_asked and is_field(where.store, JUDGE_OF):
        where.add(f"{environment} != '{JUDGE}'")


def _span_in_period(where: Where, filters: Filters, *, is_narrow: bool) -> None:
    """A wait is open until it is answered. Any other step that never ended was open while its session was."""
    where.within("p.started_at", None, filters.until)
    if filters.since is None:
        return
    since = f"{max(filters.since, 1):d}"
    if not is_narrow:
        where.add(f"unlikely(p.ended_at >= {since}) OR p.ended_at = 0")  # Has SQLite use their index.
    went_on = in_its_session("p.session", f"(s.last_at >= {since} OR {_IS_ACTIVE})")
    where.add(
        f"p.ended_at >= {since} OR (p.ended_at = 0 AND (p.kind IN {where.bind_all(WAITS)} OR {went_on}))"
    )


def _session_has_status(where: Where, column: str, filters: Filters) -> None:
    if filters.status is not None:
        where.add(in_its_session(column, f"{SESSION_STATUS} IN {where.bind_all(filters.status)}"))


def _mentions(where: Where, filters: Filters) -> str:
    return where.bound(*text.mentions(where.store, filters.search))


def _brings_in(where: Where, filters: Filters) -> str:
    return where.bound(*text.brings_in(where.store, filters.search))


def _few_sessions(where: Where, filters: Filters, meanings: list[list[Meaning]]) -> list[int] | None:
    """The keys of the only sessions that can match, if that is quick to tell and they are few."""
    if (ids := session_ids(where.store, filters.session)) is not None:
        return list(where.ids(f"SELECT key FROM session_rows WHERE session_id IN {where.bind_all(ids)}"))
    candidates = [
        _labelled(where, name, values)
        for name, values in _labels(where.store, filters).items()
        if name != "type"
    ]
    for alternatives in meanings:
        if len(alternatives) == 1 and isinstance(alternatives[0], CustomField | Owner | Approver):
            candidates.append(conditions.labelled_sessions(alternatives[0].test))
    if filters.status is not None and filters.since is None:
        candidates.append(
            f"SELECT key FROM session_rows s WHERE {SESSION_STATUS} IN {where.bind_all(filters.status)}"
        )
    for query in candidates:
        keys = where.ids(query, _FEW_SESSIONS + 1)
        if len(keys) <= _FEW_SESSIONS:
            return list(keys)
    return None


def _labels(store: Store, filters: Filters) -> dict[str, Sequence[str]]:
    """The filters, other than conditions, that the labels table can answer."""
    labels = {
        "agent_id": agent_ids(store, filters.agent),
        "environment": filters.environment,
        "type": filters.type if _are_uncommon(filters.type) else None,
    }
    return {name: values for name, values in labels.items() if values is not None}


def _labelled(where: Where, name: str, values: Sequence[str]) -> str:
    return f"SELECT session FROM labels WHERE name = '{name}' AND value IN {where.bind_all(values)}"


def _are_uncommon(types: Sequence[str] | None) -> bool:
    return types is not None and set(types).isdisjoint(EVERYDAY_TYPES)
