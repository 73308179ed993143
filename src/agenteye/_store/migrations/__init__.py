"""Bring a store that an earlier release wrote up to date.

To add a migration, raise `schema.VERSION` and put a step in `_STEPS`. Each step is one transaction, so a
kill or a full disk leaves the store as it was. It keeps the ids of events and of the outbox, and the
destinations' cursors, so that nothing is sent again.
"""

from __future__ import annotations

import logging
import sqlite3
from typing import TYPE_CHECKING

from agenteye._base.errors import UserError
from agenteye._store import schema
from agenteye._store.migrations import to_2
from agenteye._store.migrations.progress import UpgradeProgress

if TYPE_CHECKING:
    from agenteye._store.database import Store

_STEPS = {1: to_2.migrate}  # By the version that each starts from.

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
        db.execute(f"PRAGMA user_version = {version + 1}")
        db.execute("PRAGMA auto_vacuum = FULL")
