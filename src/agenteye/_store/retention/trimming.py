"""Delete the old, finished steps of a session that goes on.

Steps go before their parents, so what stays is always a whole tree. The session is not derived again, which
for a long one would hold the store for many seconds: its totals and checkpoints are corrected instead.
"""

from functools import partial
from typing import NamedTuple

import orjson

from agenteye._base.encoding import text_of
from agenteye._model.sessions import checkpoint
from agenteye._model.sessions.trimming import Trimmed, forget_trimmed
from agenteye._store import deleting, derived, tombstones
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.derivation import deriving
from agenteye._store.derivation.derived_rows import StoredPast
from agenteye._store.destinations.changed_rows import unseen_by_copies
from agenteye._store.pacing import Pacer
from agenteye._store.queries.conditions import of_its_step

# Each costs a correction. This many cover an event that arrives a few thousand events late.
_KEPT_CHECKPOINTS = 8

Label = tuple[str, str]

# What may be trimmed: finished steps without children, and events that belong to no step, except scores that
# are still current.
_OLD_ITEMS = f"""
    SELECT e.id, ifnull(old.opener, 0), ifnull(old.closer, 0), max(e.at, ifnull(old.ended_at, 0)),
        ifnull(old.turn, 0), old.fields, old.earlier_fields, old.approver
    FROM session_rows s CROSS JOIN event_rows e ON e.session = s.key LEFT JOIN span_rows old ON old.id = e.id
    WHERE s.key = :key AND e.at < min(:before, s.last_at) AND CASE
        WHEN old.id THEN old.ended_at BETWEEN 1 AND min(:before, s.last_at) - 1 AND old.id != s.latest_turn
            AND NOT EXISTS (SELECT 1 FROM span_rows WHERE session = s.key AND parent = old.id)
        ELSE NOT {of_its_step("1")}
            AND NOT EXISTS (SELECT 1 FROM score_rows c WHERE c.id = e.id AND (c.span OR c.span_id = ''))
        END
    ORDER BY e.at LIMIT :limit"""


class _Item(NamedTuple):
    id: int
    opener: int
    closer: int
    ended_at: int
    turn: int
    fields: str | None
    earlier_fields: str | None
    approver: str | None


def has_steps_before(store: Store, key: int, before: int) -> bool:
    return bool(_old_items(store, key, before, limit=1))


def trim(pacer: Pacer, key: int, before: int) -> int:
    """Delete what had ended before a time, and return how many events that was."""
    store = pacer.store
    count, labels = 0, set[Label]()
    while deleted := pacer.transact(partial(_trim_some, store, key, before, labels)):
        count += deleted
    _drop_unused_labels(pacer, key, labels)
    return count


def _old_items(store: Store, key: int, before: int, *, limit: int) -> list[_Item]:
    return [
        _Item(*row) for row in store.db.execute(_OLD_ITEMS, {"key": key, "before": before, "limit": limit})
    ]


def _trim_some(store: Store, key: int, before: int, labels: set[Label], rows: int) -> int:
    db = store.db
    items = _old_items(store, key, before, limit=1 + rows // 2)
    if not items:
        return 0
    ids = {id_ for item in items for id_ in (item.id, item.opener, item.closer) if id_}
    chosen = json_text(list(ids))
    turns = f"SELECT count(*), count(*) FILTER (WHERE status = 'failed') FROM turn_rows WHERE id {AMONG}"
    turn_count, failed_turns = db.execute(turns, [chosen]).fetchone()
    first_turn = store.value("SELECT id FROM turn_rows WHERE session = ? ORDER BY started_at LIMIT 1", key)
    trimmed = Trimmed(
        ids=ids,
        until=max(item.ended_at for item in items),
        events=store.value(f"SELECT count(*) FROM event_rows WHERE id {AMONG} AND type != 'score'", chosen),
        turns=turn_count,
        failed_turns=failed_turns,
        has_first_turn=first_turn in ids,
    )
    their_turns = list({item.turn for item in items})
    with unseen_by_copies(store, key, their_turns):
        deriving.delete_steps(db, AMONG, chosen)
        db.execute(f"DELETE FROM score_rows WHERE id {AMONG}", [chosen])
        deleting.delete_events(store, key, list(ids))
        _correct_rows(store, key, trimmed, their_turns)
    _correct_checkpoints(store, key, trimmed)
    session_id = store.value("SELECT session_id FROM session_rows WHERE key = ?", key)
    tombstones.mark_pruned(db, [(session_id, trimmed.until)])
    for texts in {(item.fields, item.earlier_fields, item.approver) for item in items}:
        labels |= _labels_of(*texts)
    return len(ids)


def _correct_rows(store: Store, key: int, trimmed: Trimmed, turns: list[int]) -> None:
    db = store.db
    db.execute(
        """UPDATE session_rows SET events = events - ?, turns = turns - ?, failed_turns = failed_turns - ?,
            goal = iif(?, NULL, goal), revision = ? WHERE key = ?""",
        (
            *(trimmed.events, trimmed.turns, trimmed.failed_turns, trimmed.has_first_turn),
            *(derived.next_revision(db), key),
        ),
    )
    for side in "input", "output":
        db.execute(
            f"UPDATE turn_rows SET {side} = NULL, {side}_event = 0 WHERE id {AMONG} AND {side}_event {AMONG}",
            (json_text(turns), json_text(list(trimmed.ids))),
        )


def _correct_checkpoints(store: Store, key: int, trimmed: Trimmed) -> None:
    """Take trimmed steps out of the newest checkpoints, and delete the others.

    Losing a checkpoint costs only time: a derivation then starts at the oldest event that is left.
    """
    db = store.db
    taken = db.execute("DELETE FROM checkpoints WHERE session = ? RETURNING number, at, state", [key])
    oldest = None
    for number, at, state in sorted(taken, reverse=True)[:_KEPT_CHECKPOINTS]:
        derivation = checkpoint.restore(state, StoredPast(store, key, at), is_behind=False)
        if not forget_trimmed(derivation, trimmed):
            break
        db.execute(
            "INSERT INTO checkpoints VALUES (?, ?, ?, ?)", (key, number, at, checkpoint.save(derivation))
        )
        oldest = at
    db.execute(
        f"DELETE FROM turn_history WHERE session = ? AND (ifnull(since < ?, 1) OR turn {AMONG})",
        (key, oldest, json_text(list(trimmed.ids))),
    )


def _drop_unused_labels(pacer: Pacer, key: int, labels: set[Label]) -> None:
    """The session's own fields keep theirs, so that it is still found as its user's."""
    store = pacer.store
    labels -= _labels_of(store.value("SELECT fields FROM session_rows WHERE key = ?", key), None, None)
    if not labels:
        return
    steps = "SELECT fields, earlier_fields, approver FROM span_rows WHERE {}session = ? AND id > ?"
    newest = store.value("SELECT value FROM meta WHERE name = 'last_event'")
    for texts in store.db.execute(steps.format(""), (key, 0)):
        labels -= _labels_of(*texts)

    def delete_some(rows: int) -> int:
        since = store.db.execute(steps.format("+"), (key, newest))
        used = {label for texts in since for label in _labels_of(*texts)}
        delete = "DELETE FROM labels WHERE name = ? AND value = ? AND session = ?"
        store.db.executemany(delete, [(*label, key) for label in unused[:rows] if label not in used])
        return rows

    unused = sorted(labels)
    while unused:
        del unused[: pacer.transact(delete_some)]


def _labels_of(fields: str | None, earlier_fields: str | None, approver: str | None) -> set[Label]:
    labels = {("approver", approver)} if approver else set()
    for text in filter(None, (fields, earlier_fields)):
        labels |= {(name, text_of(value)) for name, value in orjson.loads(text).items()}
    return labels
