"""Queries for spans, as rows of the `spans` view: a session's tree, calls, waits and errors."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice

import orjson

from agenteye._base.clock import format_timestamp
from agenteye._store.database import Store
from agenteye._store.derived import SPAN_COLUMNS, WAIT_LIMIT
from agenteye._store.quantities import now
from agenteye._store.queries.events import events_by_id
from agenteye._store.queries.filters import Filters, Where, for_spans
from agenteye._store.queries.sessions import Row, with_fields
from agenteye._store.queries.stats import restrict_to_group

_ERROR_EXAMPLES = 5
_VARIABLE_PARTS = re.compile(r"\b[0-9a-fA-F-]{8,}\b|\d+")


def session_tree(store: Store, session_id: str) -> list[Row]:
    """A session's spans, each before its children and with its `depth`. No payload is read."""
    spans = list(_spans(for_spans(store, Filters(session=[session_id])), "p.started_at, p.id"))
    _adopt_latecomers(spans)
    children: defaultdict[int | None, list[Row]] = defaultdict(list)
    for span in spans:
        children[span["parent_id"]].append(span)
    tree = []
    stack = [(span, 0) for span in reversed(children[None])]
    while stack:
        span, span["depth"] = stack.pop()
        tree.append(span)
        stack += [(child, span["depth"] + 1) for child in reversed(children.get(span["id"], ()))]
    return tree


def _adopt_latecomers(spans: list[Row]) -> None:
    """Hang a step under the span that it names, though that had ended: a resumed run, or a stray task."""
    by_id = {span["id"]: span for span in spans}
    by_span_id = {span["span_id"]: span for span in spans if span["span_id"]}
    for span in spans:
        parent = ancestor = by_span_id.get(span["parent_span_id"])
        if parent and parent["id"] != span["parent_id"]:
            while ancestor and ancestor is not span:
                ancestor = by_id.get(ancestor["parent_id"])
            if ancestor is None:  # Or the ids run in a circle.
                span["parent_id"] = parent["id"]


def with_events(store: Store, spans: list[Row]) -> Iterator[Row]:
    """Copies of spans with their `opener` and `closer` events, or None. Few are in memory at a time."""
    remaining = iter(spans)
    while some := list(islice(remaining, 32)):
        events = events_by_id(store, (span[end] for span in some for end in ("opener_id", "closer_id")))
        for span in some:
            opener, closer = events.get(span["opener_id"]), events.get(span["closer_id"])
            yield span | {"opener": opener and opener.parse(), "closer": closer and closer.parse()}


def list_calls(
    store: Store,
    filters: Filters,
    group: Mapping[str, str | None],
    *,
    failed: bool = False,
    slowest: bool = False,
    limit: int = -1,
    offset: int = 0,
) -> list[Row]:
    """The calls behind one row of `stats`, such as {"tool": "search"}. Newest first, or slowest."""
    where = for_spans(store, filters)
    restrict_to_group(where, filters, group)
    if failed:
        where.add("p.status = 'failed'")
    return list(_spans(where, "p.duration_ms DESC" if slowest else "p.started_at DESC", limit, offset))


def list_waits(store: Store, filters: Filters, *, answered: bool = False, limit: int = -1) -> list[Row]:
    """Open human waits, oldest first; or answered ones, newest first."""
    where = _waits(store, filters, answered)
    spans = list(_spans(where, "p.started_at DESC" if answered else "p.started_at", limit))
    return [_described(wait) for wait in with_events(store, spans)]


def count_waiting(store: Store) -> int:
    where = _waits(store, Filters(), answered=False)
    return int(store.value(f"SELECT count(*) FROM span_rows p WHERE {where}", *where.values))


def _waits(store: Store, filters: Filters, answered: bool) -> Where:
    where = for_spans(store, filters)
    where.add("p.kind = 'human'")
    where.add("(p.closer = 0) = ?", not answered)
    if not answered:
        where.add("p.started_at > ?", now() - WAIT_LIMIT)
    return where


def _described(wait: Row) -> Row:
    question, answer = wait.pop("opener") or {}, wait.pop("closer") or {}
    return wait | {
        "prompt": question.get("prompt"),
        "options": question.get("options"),
        "reason": question.get("reason"),
        "response": answer.get("response"),
        "answered_by": answer.get("user_id"),
        "age_ms": None if answer else max(0, now() - wait["start"]) // 1000,
    }


def error_groups(store: Store, filters: Filters, *, limit: int | None = None) -> list[Row]:
    """Failures with no failed child, grouped where they differ only in numbers and ids. Commonest first."""
    where = for_spans(store, filters)
    query = f"""
        SELECT p.kind, p.name, p.error, p.started_at, p.id, p.session
        FROM span_rows p WHERE p.counted AND {where} ORDER BY p.started_at DESC"""
    groups: dict[tuple[str, str, str], Row] = {}
    for kind, name, error, at, span_id, session in store.db.execute(query, where.values):
        key = kind, name, _pattern_of(error)
        if (group := groups.get(key)) is None:
            group = groups[key] = {"kind": kind, "name": name, "error": error, "last_at": at}
            group |= {"count": 0, "sessions": set(), "examples": []}
        group["count"] += 1
        group["first_at"] = at
        group["sessions"].add(session)
        if len(group["examples"]) < _ERROR_EXAMPLES:
            group["examples"].append((session, span_id, at))
    commonest = sorted(groups.values(), key=lambda group: -group["count"])[:limit]
    return [_error_row(store, group) for group in commonest]


@lru_cache(maxsize=1024)
def _pattern_of(error: str) -> str:
    return _VARIABLE_PARTS.sub("#", error)


def _error_row(store: Store, group: Row) -> Row:
    session_id = "SELECT session_id FROM session_rows WHERE key = ?"
    return group | {
        "first_at": format_timestamp(group["first_at"]),
        "last_at": format_timestamp(group["last_at"]),
        "sessions": len(group["sessions"]),
        "examples": [
            {"session_id": store.value(session_id, session), "span_id": span_id, "at": format_timestamp(at)}
            for session, span_id, at in group["examples"]
        ],
    }


def _spans(where: Where, order: str, limit: int = -1, offset: int = 0) -> Iterator[Row]:
    """With `start` and `end` in microseconds too."""
    chosen = f"SELECT id FROM span_rows p WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
    ids = [span_id for (span_id,) in where.store.db.execute(chosen, (*where.values, limit, offset))]
    query = f"""
        SELECT {SPAN_COLUMNS}, p.started_at AS start, nullif(p.ended_at, 0) AS end
        FROM json_each(?) chosen CROSS JOIN span_rows p ON p.id = chosen.value
        CROSS JOIN session_rows s ON s.key = p.session"""
    return map(with_fields, where.store.rows(query, orjson.dumps(ids).decode()))
