"""Diagnose sessions, and keep each one's findings until it changes."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import orjson

from agenteye._analysis.findings.context import ContextShare, shares_of
from agenteye._analysis.findings.evidence import DeadStep, Evidence
from agenteye._analysis.findings.finding import Diagnosis, Finding, costliest_first, joined
from agenteye._analysis.findings.gathering import CALL_EVENTS, gather
from agenteye._analysis.findings.rules import diagnose
from agenteye._base.clock import format_timestamp
from agenteye._model.filters import Filters
from agenteye._model.rows import SessionRow
from agenteye._store.database import LOCK_TIMEOUT, Store
from agenteye._store.derived import SPAN_DIED
from agenteye._store.prices import Prices
from agenteye._store.queries.filters import for_sessions
from agenteye._store.queries.placing import placed_events
from agenteye._store.queries.timeline import count_events

PART_EVENTS = 50_000  # Evidence takes memory for each call, so a longer session is diagnosed in parts.
_PAGE = 500
_KEPT = """
    SELECT s.key, s.session_id, s.revision, s.events, f.findings
    FROM json_each(?) chosen CROSS JOIN session_rows s ON s.key = chosen.value
    LEFT JOIN finding_rows f ON f.session = s.key AND f.revision = s.revision"""
_KEEP = """
    INSERT OR REPLACE INTO finding_rows
    SELECT key, revision, ?3 FROM session_rows WHERE key = ?1 AND revision = ?2"""
_DEAD_STEPS = f"""
    SELECT p.id, p.parent, p.agent_id, p.kind, p.name, p.started_at
    FROM session_rows s JOIN span_rows p ON p.session = s.key
    WHERE s.session_id = ? AND {SPAN_DIED} ORDER BY p.started_at"""


def diagnosis(
    store: Store, filters: Filters, progress: Callable[[int, int], None] | None = None
) -> Diagnosis:
    """The findings of the sessions that match, costliest first, but for those wholly outside the period."""
    where = for_sessions(store, filters)
    keys = where.ids(f"SELECT key FROM session_rows s WHERE {where} ORDER BY s.started_at DESC")
    prices = Prices(store)
    findings: list[Finding] = []
    for start in range(0, len(keys), _PAGE):
        findings += _findings(store, list(keys[start : start + _PAGE]), prices)
        if progress:
            progress(min(start + _PAGE, len(keys)), len(keys))
    if filters.since is not None:
        findings = [finding for finding in findings if finding.last_at >= format_timestamp(filters.since)]
    if filters.until is not None:
        findings = [finding for finding in findings if finding.first_at < format_timestamp(filters.until)]
    return Diagnosis(costliest_first(findings), len(keys))


def last_known(store: Store, session_id: str) -> list[Finding]:
    """What was found when a session was last diagnosed, however it has changed since."""
    query = "SELECT findings FROM session_rows JOIN finding_rows ON session = key WHERE session_id = ?"
    return [Finding(**fields) for fields in orjson.loads(store.value(query, session_id) or "[]")]


def evidence_of(
    store: Store, session_id: str, prices: Prices | None = None, part: range | None = None
) -> Evidence:
    """Of a whole session, or of a part. Deaths go with the first part."""
    events = placed_events(store, session_id, CALL_EVENTS, part)
    evidence = gather(events, (prices or Prices(store)).token_rates)
    if part is None or part.start == 0:
        evidence.dead_steps = [DeadStep(*row) for row in store.db.execute(_DEAD_STEPS, [session_id])]
    return evidence


def context_shares(store: Store, session: SessionRow) -> list[ContextShare]:
    return shares_of(_evidence_in_parts(store, session.session_id, session.events, Prices(store)))


def _evidence_in_parts(store: Store, session_id: str, events: int, prices: Prices) -> Iterator[Evidence]:
    if events <= PART_EVENTS:
        yield evidence_of(store, session_id, prices)
        return
    for start in range(0, count_events(store, session_id), PART_EVENTS):
        yield evidence_of(store, session_id, prices, range(start, start + PART_EVENTS))


def _findings(store: Store, keys: list[int], prices: Prices) -> Iterator[Finding]:
    fresh = []
    sessions = store.db.execute(_KEPT, [orjson.dumps(keys).decode()]).fetchall()
    for key, session_id, revision, events, kept in sessions:
        if kept is None:
            parts = _evidence_in_parts(store, session_id, events, prices)
            findings = joined(map(partial(diagnose, session_id), parts))
            fresh.append((key, revision, orjson.dumps(findings).decode()))
            yield from findings
        else:
            yield from (Finding(**fields) for fields in orjson.loads(kept))
    if fresh:
        _keep(store, fresh)


def _keep(store: Store, rows: list[tuple[int, int, str]]) -> None:
    """Cache findings in the store.

    That only saves time later, so it neither waits for a writer nor fails on a store that is read-only.
    """
    if store.db.in_transaction:
        return
    store.db.execute("PRAGMA busy_timeout = 0")
    try:
        with suppress(sqlite3.OperationalError), store.transaction() as db:
            db.executemany(_KEEP, rows)
    finally:
        store.db.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000}")
