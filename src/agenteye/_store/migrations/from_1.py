"""Store 1 kept each line whole in its event's row. Later ones keep it in the session's text."""

from __future__ import annotations

import time
import zlib
from collections import defaultdict
from typing import TYPE_CHECKING

from agenteye._model.lines import BadLine
from agenteye._store import derived, schema, text
from agenteye._store.bulk import Row, insert, run_script

if TYPE_CHECKING:
    from collections.abc import Callable

    from agenteye._store.database import Store

_BATCH_EVENTS = 20_000
_BATCH_BYTES = 16 * 2**20

_BEFORE = f"""
DROP VIEW events;
DROP INDEX events_by_session;
DROP INDEX events_by_time;
DROP INDEX uncommon_events;
ALTER TABLE event_rows RENAME TO old_event_rows;
ALTER TABLE files ADD COLUMN size INTEGER;
ALTER TABLE files ADD COLUMN lines INTEGER;
ALTER TABLE files ADD COLUMN checksum INTEGER;
{schema.EVENT_ROWS}
{text.TABLES}
{schema.CHANGES}
{schema.HELD_SPANS}
{schema.TRACES}
{schema.DELETIONS}
"""
_AFTER = f"""
DROP TABLE old_event_rows;
{schema.VIEWS}
"""


def migrate(store: Store, progress: Callable[[int, int], None]) -> None:
    run_script(store.db, _BEFORE)
    total, done, last_id = store.value("SELECT count(*) FROM old_event_rows"), 0, 0
    while rows := _next_rows(store, last_id):
        _copy(store, rows)
        done, last_id = done + len(rows), rows[-1][0]
        progress(done, total)
    derived.rebuild(store.db)
    run_script(store.db, _AFTER)


def _next_rows(store: Store, after: int) -> list[Row]:
    query = """SELECT id, session, at, imported, type, agent_id, environment, CAST(line AS BLOB)
        FROM old_event_rows WHERE id > ? ORDER BY id LIMIT ?"""
    cursor = store.db.execute(query, (after, _BATCH_EVENTS))
    rows, size = [], 0
    for row in cursor:
        rows.append(row)
        size += len(row[-1])
        if size > _BATCH_BYTES:
            break
    cursor.close()
    return rows


def _copy(store: Store, old_rows: list[Row]) -> None:
    rows = []
    sessions: defaultdict[int, dict[int, text.Line]] = defaultdict(dict)
    for id_, session, *columns, line in old_rows:
        try:
            _, _, sessions[session][id_] = store.lines.parser.parse(line)
        except BadLine as error:  # Store 1 had no checksums, so this is the first that anyone hears of it.
            rejection = "store 1", id_, zlib.crc32(line), f"damaged: {error}", time.time_ns() // 1000, line
            insert(store.db, "rejected_lines", [rejection])
        else:
            rows.append((id_, session, *columns, 0, len(line)))
    store.lines.add(
        text.Addition(session, lines, is_first=session in lines, ends_turn=True)
        for session, lines in sessions.items()
    )
    insert(store.db, "event_rows", rows)
