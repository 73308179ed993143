"""The filters that every command and page shares, and their meaning for events, spans and sessions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import orjson

from agenteye._base.encoding import text_of
from agenteye._base.errors import UserError
from agenteye._model.sessions.session import MAX_FIELD_LENGTH, NOT_CUSTOM
from agenteye._model.vocabulary import CLOSES, OPENS
from agenteye._store import text
from agenteye._store.database import Store
from agenteye._store.derived import SESSION_STATUS
from agenteye._store.quantities import parse_time
from agenteye._store.schema import EVERYDAY_TYPES, IS_UNCOMMON

STATUSES = ("running", "waiting", "success", "failed", "cancelled", "interrupted", "unfinished")

# Fields that have no labels, and so are looked for in the lines themselves.
_UNLABELLED = frozenset().union(*NOT_CUSTOM.values()) - {"user_id"}
_FEW_SESSIONS = 200  # Up to this many, reading those sessions beats a scan that stops at the limit.


@dataclass(frozen=True)
class Filters:
    """Values of one filter are alternatives, and different filters must all hold."""

    environment: Sequence[str] = ()
    agent: Sequence[str] = ()
    session: Sequence[str] = ()
    type: Sequence[str] = ()
    status: Sequence[str] = ()  # The session's.
    since: int | None = None
    until: int | None = None  # Exclusive.
    where: Sequence[tuple[str, str]] = ()
    search: str = ""

    @staticmethod
    def parse(
        *,
        since: str | None = None,
        until: str | None = None,
        where: Iterable[str] = (),
        search: str | None = None,
        **comma_lists: str | None,
    ) -> Filters:
        """From text as typed. The comma lists are environment, agent, session, type and status."""
        lists: dict[str, Any] = {name: comma_list(text) for name, text in comma_lists.items() if text}
        for name in "agent", "session":
            if text := comma_lists.get(name):
                lists[name] = list(dict.fromkeys([*lists[name], text]))  # An id may itself hold a comma.
        for status in lists.get("status", ()):
            if status not in STATUSES:
                raise UserError(f"{status!r} is not a status. The statuses are {', '.join(STATUSES)}.")
        start, end = (parse_time(text) if text else None for text in (since, until))
        if start is not None and end is not None and start > end:
            raise UserError(f"The period from {since} until {until} ends before it starts. Swap the two.")
        return Filters(
            since=start,
            until=end,
            where=tuple(map(_equation, where)),
            search=search or "",
            **lists,
        )


def comma_list(text: str) -> list[str]:
    return [word for part in text.split(",") if (word := part.strip())]


def _equation(text: str) -> tuple[str, str]:
    name, found, value = text.partition("=")
    if not (found and name.strip()):
        raise UserError(f"{text!r} is not a condition. Write one like tenant_id=acme.")
    return name.strip(), value


class Where:
    """A WHERE clause under construction. Its values are bound, never written into the text."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._terms: list[str] = []
        self.values: list[object] = []
        store.define(field_text, label_of)

    def __str__(self) -> str:
        return " AND ".join(self._terms) or "1"

    def add(self, term: str, *values: object) -> None:
        self._terms.append(f"({term})")
        self.values += values

    def among(self, expression: str, values: Sequence[object]) -> None:
        if values:
            self.add(f"{expression} IN ({marks(values)})", *values)

    def between(self, filters: Filters, end: str, start: str) -> None:
        if filters.since is not None:
            self.add(f"{end} >= ?", filters.since)
        if filters.until is not None:
            self.add(f"{start} < ?", filters.until)

    def some_event(self, link: str, filters: Filters) -> None:
        """Require an event `e`, tied to the row by `link`, that passes the filters on its own content."""
        inner = Where(self.store)
        inner.content(filters)
        if inner.values:
            self.add(f"EXISTS (SELECT 1 FROM event_rows e WHERE {link} AND {inner})", *inner.values)

    def content(self, filters: Filters) -> None:
        self.among("e.type", filters.type)
        for name, values in _grouped(filters.where).items():
            self.add(*text.has_field(self.store, name, values))
        if filters.search:
            self.add(*text.mentions(self.store, filters.search))

    def among_field(self, expression: str, name: str, values: Sequence[str]) -> None:
        self.add(f"{expression} IN ({marks(values)})", name, *values)

    def few_sessions(self, filters: Filters) -> list[int] | None:
        """The keys of the only sessions that can match, if that is quick to tell and they are few."""
        if filters.session:
            keys = f"SELECT key FROM session_rows WHERE session_id IN ({marks(filters.session)})"
            return [key for (key,) in self.store.db.execute(keys, filters.session)]
        candidates = [
            (f"SELECT session FROM labels WHERE name = ? AND value IN ({marks(values)})", [name, *values])
            for name, values in _labels(filters).items()
        ]
        if statuses := list(filters.status):
            candidates.append(
                (f"SELECT key FROM session_rows s WHERE {SESSION_STATUS} IN ({marks(statuses)})", statuses)
            )
        for query, parameters in candidates:
            rows = self.store.db.execute(f"{query} LIMIT {_FEW_SESSIONS + 1}", parameters).fetchall()
            if len(rows) <= _FEW_SESSIONS:
                return [key for (key,) in rows]
        return None

    def in_sessions(self, column: str, keys: list[int]) -> None:
        self.add(f"{column} IN ({marks(keys)})", *keys)

    def session_status(self, column: str, filters: Filters) -> None:
        if filters.status:
            status = f"(SELECT {SESSION_STATUS} FROM session_rows s WHERE s.key = {column})"
            self.among(status, filters.status)


def for_events(store: Store, filters: Filters) -> Where:
    """Over `event_rows e`."""
    where = Where(store)
    if (keys := where.few_sessions(filters)) is not None:
        where.in_sessions("e.session", keys)
    elif _are_uncommon(filters.type):
        where.add(IS_UNCOMMON)  # Lets SQLite use their index.
    where.between(filters, "e.at", "e.at")
    where.among("e.environment", filters.environment)
    where.among("e.agent_id", filters.agent)
    where.session_status("e.session", filters)
    where.content(filters)
    return where


def for_spans(store: Store, filters: Filters) -> Where:
    """Over `span_rows p`. A span has its events' types and text, and its ancestors' custom fields too."""
    where = Where(store)
    if (keys := where.few_sessions(replace(filters, type=()))) is not None:
        where.add(f"p.id IN (SELECT id FROM event_rows WHERE session IN ({marks(keys)}))", *keys)
    where.between(filters, "p.started_at", "p.started_at")
    where.among("p.environment", filters.environment)
    where.among("p.agent_id", filters.agent)
    where.among("p.kind", kinds_of(filters.type))
    where.session_status("p.session", filters)
    own_events = "e.id IN (p.opener, p.closer)"
    for name, values in _grouped(filters.where).items():
        if name in _UNLABELLED:
            where.some_event(own_events, Filters(where=[(name, value) for value in values]))
        else:
            where.among_field("label_of(p.fields, ?)", name, values)
    where.some_event(own_events, Filters(search=filters.search))
    return where


def for_sessions(store: Store, filters: Filters) -> Where:
    """Over `session_rows s`. A session passes each filter if any of its events does."""
    where = Where(store)
    if (keys := where.few_sessions(filters)) is not None:
        where.in_sessions("s.key", keys)
    where.between(filters, "s.last_at", "s.started_at")
    where.among(SESSION_STATUS, filters.status)
    labels = _labels(filters)
    for name, values in labels.items():
        labelled = f"SELECT 1 FROM labels WHERE name = ? AND value IN ({marks(values)}) AND session = s.key"
        where.add(f"EXISTS ({labelled})", name, *values)
    own_events = "e.session = s.key"
    if "type" not in labels:
        where.some_event(own_events, Filters(type=filters.type))
    for name, values in _grouped(filters.where).items():
        if name in _UNLABELLED or name not in labels:
            where.some_event(own_events, Filters(where=[(name, value) for value in values]))
    where.some_event(own_events, Filters(search=filters.search))
    return where


def kinds_of(types: Sequence[str]) -> list[str]:
    return [OPENS.get(type_) or CLOSES.get(type_) or type_ for type_ in types]


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _grouped(equations: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in equations:
        groups.setdefault(name, []).append(value)
    return groups


def _are_uncommon(types: Sequence[str]) -> bool:
    return bool(types) and set(types).isdisjoint(EVERYDAY_TYPES)


def _labels(filters: Filters) -> dict[str, Sequence[str]]:
    """The filters that the labels table can answer."""
    labels: dict[str, Sequence[str]] = {
        name: values
        for name, values in _grouped(filters.where).items()
        if name not in _UNLABELLED and all(len(value) <= MAX_FIELD_LENGTH for value in values)
    }
    labels |= {"agent_id": filters.agent, "environment": filters.environment}
    if _are_uncommon(filters.type):
        labels["type"] = filters.type
    return {name: values for name, values in labels.items() if values}


# SQL functions. SQLite's own JSON paths cannot name every key, nor see through \u escapes in old versions.


def field_text(line: str, name: str) -> str | None:
    value = orjson.loads(line).get(name)
    return None if value is None else text_of(value)


@lru_cache(maxsize=4096)
def label_of(fields: str, name: str) -> str | None:
    return field_text(fields, name)
