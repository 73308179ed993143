"""Diagnose sessions, and keep each one's findings until it changes."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import itemgetter

import orjson

from agenteye._analysis.findings.context import shares_of
from agenteye._analysis.findings.context_rows import ContextShare
from agenteye._analysis.findings.evidence import DeadStep, Evidence
from agenteye._analysis.findings.finding import Batch, Finding, joined
from agenteye._analysis.findings.gathering import gather
from agenteye._analysis.findings.rules import diagnose
from agenteye._analysis.findings.screening import CALL_EVENTS, CallFigures, needed_events
from agenteye._base.clock import format_timestamp
from agenteye._model.filters import Filters
from agenteye._model.rows import SessionRow
from agenteye._store.database import LOCK_TIMEOUT, Store
from agenteye._store.derived import SPAN_DIED
from agenteye._store.prices import Prices
from agenteye._store.queries.filters import for_sessions
from agenteye._store.queries.placing import placed_events, placement
from agenteye._store.queries.timeline import count_events

PART_EVENTS = 50_000  # Evidence takes memory for each call, so a longer session is diagnosed in parts.
_PAGE = 500
_MOST_PARTS = 200
_SHORT_SESSION = 200  # Events. A longer session nearly always needs reading.
_FIGURES = """
    SELECT p.session, p.status, p.kind, p.name, p.agent_id, p.parent, p.stop_reason,
        ifnull(p.fresh_tokens, 0) + ifnull(p.cache_read_tokens, 0) + ifnull(p.cache_write_tokens, 0),
        p.cache_read_tokens, p.cache_write_tokens
    FROM json_each(?) chosen CROSS JOIN span_rows p ON p.session = chosen.value
    WHERE p.kind IN ('model', 'tool') OR p.status IN ('open', 'unfinished') ORDER BY p.session, p.position"""
_KEPT = """
    SELECT s.key, s.session_id, s.revision, s.events, f.findings
    FROM json_each(?) chosen CROSS JOIN session_rows s ON s.key = chosen.value
    LEFT JOIN finding_rows f ON f.session = s.key AND f.revision = s.revision"""
_LAST_KNOWN = """
    SELECT s.key, s.session_id, s.revision, s.events, f.findings, f.revision = s.revision
    FROM json_each(?) chosen CROSS JOIN session_rows s ON s.session_id = chosen.value
    LEFT JOIN finding_rows f ON f.session = s.key"""
_KEEP = """
    INSERT OR REPLACE INTO finding_rows
    SELECT key, revision, ?3 FROM session_rows WHERE key = ?1 AND revision = ?2"""
_DEAD_STEPS = f"""
    SELECT p.id, p.parent, p.agent_id, p.kind, p.name, p.started_at
    FROM session_rows s JOIN span_rows p ON p.session = s.key
    WHERE s.session_id = ? AND {SPAN_DIED} ORDER BY p.started_at"""

# The findings of full parts, as JSON, by a digest of all that they depend on. A page or an alert asks again
# and again about a long session that goes on, of which only the last part changes.
_full_parts: dict[bytes, bytes] = {}


def diagnose_batches(store: Store, filters: Filters) -> Iterator[Batch]:
    """The findings of the sessions that match, but for those wholly outside the period."""
    where = for_sessions(store, filters)
    keys = where.ids(f"SELECT key FROM session_rows s WHERE {where} ORDER BY s.started_at DESC")
    prices = Prices(store)
    since, until = (at if at is None else format_timestamp(at) for at in (filters.since, filters.until))
    for start in range(0, len(keys), _PAGE):
        in_period = [
            finding
            for finding in _findings(store, list(keys[start : start + _PAGE]), prices)
            if (since is None or finding.last_at >= since) and (until is None or finding.first_at < until)
        ]
        yield Batch(in_period, min(start + _PAGE, len(keys)), len(keys))


def last_known(store: Store, session_id: str) -> list[Finding]:
    """What was found when a session was last diagnosed, however it has changed since."""
    query = "SELECT findings FROM session_rows JOIN finding_rows ON session = key WHERE session_id = ?"
    return _from_json(store.value(query, session_id) or "[]")


def within_time(
    store: Store, session_ids: Sequence[str], *, seconds: float, seconds_beside_writer: float
) -> dict[str, list[Finding]]:
    """By session. Those that have changed are diagnosed in order, and when time is up given as last known.

    While another connection writes, a diagnosis cannot be kept, and would take CPU time from it at each call.
    """
    sessions = store.db.execute(_LAST_KNOWN, [orjson.dumps(session_ids).decode()]).fetchall()
    found = {session_id: _from_json(kept or "[]") for _, session_id, _, _, kept, _ in sessions}
    if changed := [session for *session, is_current in sessions if not is_current]:
        deadline = time.thread_time() + (seconds_beside_writer if _is_being_written(store) else seconds)
        prices, fresh = Prices(store), []
        for key, session_id, revision, events, _ in changed:
            found[session_id] = joined(_diagnose_parts(store, session_id, events, prices))
            fresh.append((key, revision, orjson.dumps(found[session_id]).decode()))
            if time.thread_time() > deadline:
                break
        _keep(store, fresh)
    return found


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
    prices, parts = Prices(store), _parts(store, session.session_id, session.events)
    return shares_of(evidence_of(store, session.session_id, prices, part) for part in parts)


def _parts(store: Store, session_id: str, events: int) -> list[range | None]:
    if events <= PART_EVENTS:
        return [None]
    return [range(at, at + PART_EVENTS) for at in range(0, count_events(store, session_id), PART_EVENTS)]


def _diagnose_parts(store: Store, session_id: str, events: int, prices: Prices) -> Iterator[list[Finding]]:
    parts = _parts(store, session_id, events) or [None]
    for part, digest in zip(parts[:-1], _digests(store, session_id, parts, prices), strict=False):
        if (kept := _full_parts.get(digest)) is None:
            if len(_full_parts) >= _MOST_PARTS:
                _full_parts.clear()
            found = diagnose(session_id, evidence_of(store, session_id, prices, part))
            kept = _full_parts[digest] = orjson.dumps(found)
        yield _from_json(kept)
    yield diagnose(session_id, evidence_of(store, session_id, prices, parts[-1]))


def _digests(store: Store, session_id: str, parts: list[range | None], prices: Prices) -> Iterator[bytes]:
    """Each part's also covers those before it, where its steps may have begun."""
    stored_prices = store.db.execute("SELECT * FROM model_prices").fetchall()
    deaths = store.db.execute(_DEAD_STEPS, [session_id]).fetchall()
    shared = store.path, session_id, prices.version, prices.problem, stored_prices, deaths
    digest = hashlib.sha256(repr(shared).encode())
    for part in filter(None, parts):
        digest.update(placement(store, session_id, part).encode())
        yield digest.digest()


def _from_json(findings: str | bytes) -> list[Finding]:
    return [Finding(**fields) for fields in orjson.loads(findings)]


def _findings(store: Store, keys: list[int], prices: Prices) -> Iterator[Finding]:
    fresh = []
    sessions = store.db.execute(_KEPT, [orjson.dumps(keys).decode()]).fetchall()
    most_events = min(_SHORT_SESSION, PART_EVENTS)
    short = [key for key, _, _, events, kept in sessions if kept is None and events <= most_events]
    needed = _needed_events(store, short)
    for key, session_id, revision, events, kept in sessions:
        if kept is None:
            if key not in needed:
                findings = joined(_diagnose_parts(store, session_id, events, prices))
            elif needed[key]:
                evidence = gather(placed_events(store, session_id, needed[key]), prices.token_rates)
                findings = diagnose(session_id, evidence)
            else:
                findings = []
            fresh.append((key, revision, orjson.dumps(findings).decode()))
            yield from findings
        else:
            yield from _from_json(kept)
    if fresh:
        _keep(store, fresh)


def _needed_events(store: Store, keys: list[int]) -> dict[int, tuple[str, ...]]:
    """By session, the types of events that may show a finding. One that may have died is left out."""
    needed: dict[int, tuple[str, ...]] = dict.fromkeys(keys, ())
    for key, rows in groupby(store.db.execute(_FIGURES, [orjson.dumps(keys).decode()]), itemgetter(0)):
        steps = list(rows)
        if any(step[1] in ("open", "unfinished") for step in steps):
            del needed[key]
        else:
            needed[key] = needed_events([CallFigures(*step[2:]) for step in steps])
    return needed


def _keep(store: Store, rows: list[tuple[int, int, str]]) -> None:
    """Cache findings in the store.

    That only saves time later, so it neither waits for a writer nor fails on a store that is read-only.
    """
    if store.db.in_transaction:
        return
    with _not_waiting(store), suppress(sqlite3.OperationalError), store.transaction() as db:
        db.executemany(_KEEP, rows)


def _is_being_written(store: Store) -> bool:
    try:
        with _not_waiting(store), store.transaction():
            return False
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY


@contextmanager
def _not_waiting(store: Store) -> Iterator[None]:
    store.db.execute("PRAGMA busy_timeout = 0")
    try:
        yield
    finally:
        store.db.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000}")
