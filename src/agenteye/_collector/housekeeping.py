"""Delete old sessions if asked to, and warn before the disk is full."""

import logging
import shutil
import sqlite3

from agenteye._base.log import warn
from agenteye._base.quantities import now
from agenteye._base.wording import plural, size_text
from agenteye._store.database import Store
from agenteye._store.pruning import Criteria, prune

LOW_BYTES = 10**9  # Or a tenth of a disk that is smaller than ten times this.

log = logging.getLogger("agenteye")


def warn_if_disk_is_low(store: Store) -> None:
    disk = shutil.disk_usage(store.base_dir)
    if disk.free < min(LOW_BYTES, disk.total // 10):
        message = "The disk is running low: %s free, and the store takes %s. See --keep and --max-size."
        warn("disk", message, size_text(disk.free), size_text(store.size()))


def apply_retention(store: Store, keep: int | None, max_size: int | None) -> None:
    if keep is None and max_size is None:
        return
    try:
        deleted = prune(store, Criteria(before=None if keep is None else now() - keep, max_size=max_size))
    except sqlite3.OperationalError as error:
        warn("prune", "Cannot delete old sessions (%s).", error)
        return
    if deleted.sessions:
        log.info("Deleted %s from the store.", plural(len(deleted.sessions), "old session"))
    if deleted.undelivered:
        spared = plural(deleted.undelivered, "session")
        warn("spared", "Keeping %s past the limit, until every destination has had them.", spared)
