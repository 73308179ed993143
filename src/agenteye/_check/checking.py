"""Look through stored sessions for instrumentation mistakes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from agenteye._analysis.checks import MISTAKES, Mistake, SessionCheck, lack_of_usage
from agenteye._base.quantities import now
from agenteye._base.wording import one_line
from agenteye._check.leaks import BATCH, LeakCheck, is_clean
from agenteye._model.filters import Filters
from agenteye._model.secrets import mask_text
from agenteye._model.vocabulary import CODING_AGENT, PAIR_ID
from agenteye._record.spool.folder import Folder
from agenteye._record.unread_spans import read_unread
from agenteye._store.database import Store
from agenteye._store.derivation.deriving import stored_events
from agenteye._store.derived import SPAN_DIED
from agenteye._store.queries.filters import for_sessions
from agenteye._store.statuses import SILENCE_LIMIT
from agenteye._store.text import read_events, skim_session

_DEAD_OPENERS = f"SELECT opener FROM span_rows p WHERE session = ? AND status = 'open' AND {SPAN_DIED}"
# Whether each of a session's pairs is whole and has a span id of its own, as those of scopes do.
_IS_PAIRED = f"""(
    SELECT count(*) = count(DISTINCT iif(p.opener AND p.closer, nullif(p.span_id, ''), NULL))
    FROM span_rows p WHERE p.session = s.key AND p.kind IN {tuple(PAIR_ID)})"""
# Nobody instrumented a coding agent's log, so it can have no other mistakes than leaks.
_IS_LOGGED = f"json_extract(s.fields, '$.{CODING_AGENT}') IS NOT NULL"
_LEAKS = ("secret", "possible-secret")
_NO_USAGE = f"""
    SELECT p.closer FROM session_rows s CROSS JOIN span_rows p ON p.session = s.key
    WHERE s.calls_with_usage < s.model_calls AND NOT {_IS_LOGGED}
        AND p.kind = 'model' AND p.closer AND NOT p.has_usage"""
_STRAY_SCORES = """
    SELECT s.session_id, c.name, c.span_id FROM score_rows c JOIN session_rows s ON s.key = c.session
    WHERE (s.events = 0 OR (c.span_id != '' AND c.span = 0))"""
_REJECTED = "SELECT source, line_number, reason FROM rejected_lines ORDER BY rowid DESC"


@dataclass
class Report:
    sessions: int = 0
    events: int = 0
    # One for each kind of mistake, faults first.
    findings: list[dict[str, Any]] = field(default_factory=list)


def check_store(store: Store, filters: Filters) -> Report:
    """Filters choose sessions, and each of those is checked whole."""
    report = Report()
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for code, example in _mistakes(store, filters, report):
        counts[code] += 1
        examples.setdefault(code, example)
    for code, (severity, title, fix) in MISTAKES.items():
        if counts[code]:
            finding = {"code": code, "severity": severity, "title": title, "count": counts[code]}
            report.findings.append(
                finding | {"example": one_line(mask_text(examples[code]), 500), "fix": fix}
            )
    return report


def _mistakes(store: Store, filters: Filters, report: Report) -> Iterator[Mistake]:
    where = for_sessions(store, filters)
    # Indexing has cleared away the buffers of writers that died.
    is_recording = any(Path(Folder(str(store.events_dir), 0o600).buffers).glob("*.buffer"))
    chosen = f"""SELECT key, session_id, events, last_at, events <= {BATCH} AND {_IS_PAIRED}, {_IS_LOGGED}
        FROM session_rows s WHERE {where} ORDER BY started_at"""
    for key, session_id, events, last_at, is_simple, is_logged in store.db.execute(chosen, where.values):
        report.sessions += 1
        report.events += events
        may_go_on = is_recording and last_at > now() - SILENCE_LIMIT
        for code, example in _session_mistakes(store, key, may_go_on=may_go_on, is_simple=is_simple):
            if not is_logged or code in _LEAKS:
                yield code, f"session {session_id}: {example}"
    for _, _, response in read_events(
        store, (closer for (closer,) in where.fetch(f"{_NO_USAGE} AND {where}"))
    ):
        code, example = lack_of_usage(response)
        yield code, f"session {response['session_id']}: {example}"
    if not report.events:
        yield (
            "no-events",
            f"nothing in {store.base_dir}" + (" matches the filters" if filters != Filters() else ""),
        )
    # A score may be all that its session has, and no filter chooses such a session.
    among = "1" if filters == Filters() else where
    for session_id, name, span_id in where.fetch(f"{_STRAY_SCORES} AND {among}"):
        target = f"step {span_id}" if span_id else "the session"
        yield "stray-score", f"session {session_id}: {name!r} is about {target}"
    if filters == Filters():
        for source, number, reason in store.db.execute(_REJECTED):
            yield "rejected-line", f"{source}:{number}: {reason}"
    for span in read_unread(str(store.base_dir)):  # They have no session for a filter to choose.
        yield "unread-span", f"{span.name!r} from {span.library!r}"


def _session_mistakes(store: Store, key: int, *, may_go_on: bool, is_simple: bool) -> Iterator[Mistake]:
    """A simple session is short and its steps are whole, so it needs no pairing, and is only skimmed."""
    check = SessionCheck()
    if is_simple:
        events = skim_session(store, key)
        yield from check.add(events)
        yield from () if is_clean(events) else LeakCheck().add(events)
    else:
        dead = {opener for (opener,) in store.db.execute(_DEAD_OPENERS, [key])}
        leaks, after, is_last = LeakCheck(), -1, False
        while not is_last:
            timed, is_last = stored_events(store, key, after)
            after, events = timed[-1][1] if timed else after, [event for _, _, event in timed]
            yield from chain(check.pair(timed, dead), check.add(events), leaks.add(events))
    yield from check.finish(may_go_on)
