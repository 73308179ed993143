"""Bring a store that an earlier release wrote up to date.

To add a migration, first freeze samples of the last release with `tests.formats.freeze` and `freeze_served`.
Then raise `schema.VERSION`, and have a step in `_STEPS` for each earlier version, which leads from there to
today's tables. It is one transaction, so a kill or a full disk leaves the store as it was. It keeps the ids
of events and of the outbox, and the destinations' cursors, so that nothing is sent again.
"""

from __future__ import annotations

import logging
import sqlite3
from typing import TYPE_CHECKING

from agenteye._base.errors import UserError
from agenteye._store import schema
from agenteye._store.bulk import run_script
from agenteye._store.migrations import from_1, from_2
from agenteye._store.migrations.progress import UpgradeProgress

if TYPE_CHECKING:
    from agenteye._store.database import Store

_STEPS = {1: from_1.migrate, 2: from_2.migrate}

# A process of an older release may still have the store open. It lacks this function, and so whatever it
# tries to write fails with that name in the message.
_LOCK_OUT = f"""
CREATE TRIGGER old_release_writes BEFORE UPDATE ON meta WHEN 0 BEGIN SELECT {schema.LOCK_OUT}(); END;
CREATE TRIGGER old_release_adds BEFORE INSERT ON meta WHEN 0 BEGIN SELECT {schema.LOCK_OUT}(); END;
CREATE TRIGGER old_release_deletes BEFORE DELETE ON event_rows WHEN 0 BEGIN SELECT {schema.LOCK_OUT}(); END;
"""

log = logging.getLogger("agenteye")


def migrate(store: Store) -> None:
    # Old pages are cut off the file's end as the step commits, which is far quicker than overwriting them.
    store.db.execute("PRAGMA secure_delete = FAST")
    while (version := store.value("PRAGMA user_version")) < schema.VERSION:
        try:
            _run_step(store, version)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                log.warning("Waiting for another process that is upgrading or writing to %s.", store.path)
            elif error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
                raise UserError(
                    f"There is no room on the disk to upgrade {store.path}, so it was left as it is."
                    f" Free up to {max(2, 2 * store.path.stat().st_size // 10**6):,} MB, and try again."
                ) from error
            else:
                raise
    store.db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    store.db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _run_step(store: Store, version: int) -> None:
    with store.transaction() as db:
        if store.value("PRAGMA user_version") != version:
            return  # Another process came first.
        _STEPS[version](store, UpgradeProgress(store.path, "events"))
        run_script(db, _LOCK_OUT)
        db.execute("REPLACE INTO meta VALUES ('rules', 0)")  # So that everything is derived again.
        db.execute(f"PRAGMA user_version = {schema.VERSION}")
        db.execute("PRAGMA auto_vacuum = FULL")
