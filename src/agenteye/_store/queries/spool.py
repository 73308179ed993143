"""Notice a spool that nothing empties, long before it fills its disk."""

import shlex

from agenteye._base.wording import plural, size_text
from agenteye._store.database import Store

LARGE_FILES = 10_000
LARGE_BYTES = 500 * 10**6


def spool_advice(store: Store) -> str | None:
    """What to tell the user if the spool is large."""
    # A file's stamp begins with its size.
    query = "SELECT count(*), total(CAST(stamp AS INTEGER)), min(name) FROM files"
    ((files, size, oldest),) = store.db.execute(query)
    if files < LARGE_FILES and size < LARGE_BYTES:
        return None
    if not (store.events_dir / oldest).exists():  # A collector is at work, or has been.
        return None
    return (
        f"The spool is large: {plural(files, 'file')}, {size_text(int(size))}. Their events are in the store,"
        f" and `agenteye collect --local --once --home {shlex.quote(str(store.base_dir))}` empties it."
    )
