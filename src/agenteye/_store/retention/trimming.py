"""Delete the old, finished steps of a session that goes on.

Steps go before their parents, so what stays is always a whole tree. The session is then derived again.
"""

from functools import partial

from agenteye._store.database import Store
from agenteye._store.deletion import deleting, held_traces
from agenteye._store.derivation import backlog
from agenteye._store.pacing import Pacer
from agenteye._store.queries.conditions import of_its_step
from agenteye._store.schema import IS_FINAL

# What may be trimmed: finished steps without children, and events that belong to no step, except scores that
# are still current.
_OLD_ITEMS = f"""
    SELECT e.id, old.opener, old.closer
    FROM session_rows s CROSS JOIN event_rows e ON e.session = s.key LEFT JOIN span_rows old ON old.id = e.id
    WHERE s.key = :key AND e.at < min(:before, s.last_at) AND e.id <= :newest AND e.{IS_FINAL} AND CASE
        WHEN old.id THEN old.ended_at BETWEEN 1 AND min(:before, s.last_at) - 1 AND old.id != s.latest_turn
            AND max(old.opener, old.closer) <= :newest
            AND NOT EXISTS (SELECT 1 FROM span_rows WHERE session = s.key AND parent = old.id)
        ELSE NOT {of_its_step("1")}
            AND NOT EXISTS (SELECT 1 FROM score_rows c WHERE c.id = e.id AND (c.span OR c.span_id = ''))
        END
    ORDER BY e.at LIMIT :limit"""


def old_events(store: Store, key: int, before: int, newest: int, *, most_steps: int) -> list[int]:
    """Events with an id above `newest` have come meanwhile. They stay, since they may be undelivered."""
    rows = store.db.execute(_OLD_ITEMS, {"key": key, "before": before, "newest": newest, "limit": most_steps})
    return list({id_ for row in rows for id_ in row if id_})


def trim(pacer: Pacer, key: int, before: int, newest: int) -> int:
    """Delete what had ended before a time, and return how many events that was."""
    count = 0
    while deleted := pacer.transact(partial(_trim_some, pacer.store, key, before, newest)):
        count += deleted
    db = pacer.store.db
    pacer.repeat(
        lambda rows: held_traces.forget(db, held_traces.ended_before(db, key, before, 1 + rows // 4))
    )
    return count


def _trim_some(store: Store, key: int, before: int, newest: int, rows: int) -> int:
    ids = old_events(store, key, before, newest, most_steps=1 + rows // 2)
    if not (ids and backlog.hold(store.db, key)):
        return 0
    deleting.trim_events(store, key, ids)
    return len(ids)
