"""Delete old sessions if asked to, and warn before the disk is full."""

import logging
import shutil
import sqlite3

from agenteye._base.log import warn
from agenteye._base.quantities import now
from agenteye._base.wording import plural, size_text
from agenteye._store import reserve
from agenteye._store.database import Store, cause_of
from agenteye._store.deletion import deleting
from agenteye._store.pacing import Pacer

LOW_BYTES = 10**9  # Or a tenth of a disk that is smaller than ten times this.

log = logging.getLogger("agenteye")


def warn_if_disk_is_low(store: Store) -> None:
    """Also put the store's reserve file in place, while there is still room for it."""
    reserve.keep(store.path)
    disk = shutil.disk_usage(store.base_dir)
    if disk.free < min(LOW_BYTES, disk.total // 10):
        message = "The disk is running low: %s free, and the store takes %s. See --keep and --max-size."
        warn("disk", message, size_text(disk.free), size_text(store.size()))


def apply_retention(store: Store, keep: int | None, max_size: int | None) -> bool:
    """Return whether it deleted anything.

    With neither limit, this only finishes what a `prune` or an `erase` that was killed had begun.
    """
    try:
        if keep is None and max_size is None:
            return deleting.finish(Pacer(store))
        from agenteye._store.retention.pruning import Criteria, prune  # It imports the queries.

        pruned = prune(store, Criteria(before=None if keep is None else now() - keep, max_size=max_size))
    except sqlite3.OperationalError as error:
        warn("prune", "Cannot delete old sessions (%s).", cause_of(error, store.path))
        return False
    if pruned.sessions:
        log.info("Deleted %s from the store.", plural(pruned.sessions, "old session"))
    if pruned.trimmed:
        log.info("Deleted the old steps of %s.", plural(len(pruned.trimmed), "long session"))
    for loss in pruned.losses:
        log.warning("%s", loss)
    if pruned.undelivered:
        spared = plural(len(pruned.undelivered), "session")
        warn("spared", "Keeping %s past the limit, until every destination has had them.", spared)
    return bool(pruned.sessions or pruned.trimmed)
