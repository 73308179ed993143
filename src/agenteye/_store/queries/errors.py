"""Failures that have no failed child, grouped by their cause."""

from collections import defaultdict
from dataclasses import replace

from agenteye._base.clock import format_timestamp
from agenteye._model.filters import Filters
from agenteye._model.rows import ErrorGroup
from agenteye._store.database import Store
from agenteye._store.queries.filters import for_spans
from agenteye._store.queries.where import Where

_EXAMPLES = 5
ERROR_GROUP = "printf('%012x', p.error_key)"


def for_errors(store: Store, filters: Filters) -> Where:
    """Over `span_rows p`. An error has ended, so its index finds a period's without reading other steps."""
    where = for_spans(store, replace(filters, since=None))
    where.add("p.counted")
    where.within("p.ended_at", filters.since, None)
    return where


def error_groups(store: Store, filters: Filters) -> list[ErrorGroup]:
    """Largest first, and then the most recent."""
    where = for_errors(store, filters)
    query = f"""
        SELECT {ERROR_GROUP}, p.kind, p.name, p.error, p.id, p.ended_at, s.session_id
        FROM span_rows p CROSS JOIN session_rows s ON s.key = p.session
        WHERE {where} ORDER BY p.ended_at DESC, p.id DESC"""
    groups: dict[str, ErrorGroup] = {}
    sessions: dict[str, set[str]] = {}
    texts: defaultdict[str, set[int]] = defaultdict(set)
    first_at: dict[str, int] = {}
    for id_, kind, name, error, step_id, at, session_id in where.fetch(query):
        if id_ not in groups:
            last_at = format_timestamp(at)
            groups[id_] = ErrorGroup(
                id_, kind, name, error, count=0, sessions=0, first_at=last_at, last_at=last_at, examples=[]
            )
            sessions[id_] = set()
        group = groups[id_]
        group.count += 1
        first_at[id_] = at
        texts[id_].add(hash(error))
        if session_id not in sessions[id_] and len(group.examples) < _EXAMPLES:
            group.examples.append({"session_id": session_id, "step_id": step_id})
        sessions[id_].add(session_id)
    for id_, group in groups.items():
        group.sessions, group.first_at = len(sessions[id_]), format_timestamp(first_at[id_])
        group.messages = len(texts[id_])
    return sorted(groups.values(), key=lambda group: -group.count)


def restrict_to_error_group(where: Where, group: str) -> None:
    """A clause from `for_errors`, by a group's id or the start of one."""
    start = group.strip().lower()
    where.add(f"substr({ERROR_GROUP}, 1, {len(start)}) = {where.bind(start)}")
