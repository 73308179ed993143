"""Overwrite the unused middle of the store's pages.

`secure_delete` overwrites a row where it is, but not the stale copies that SQLite left behind when it moved
the row within or between pages. VACUUM would drop those, but it needs twice the store's size free, and stops
every writer for as long as it takes. No reader looks at these bytes, so a kill at any point does no harm.
The layout is that of sections 1.6 and 1.8 of https://sqlite.org/fileformat2.html.
"""

import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

from agenteye._base.platforms import system
from agenteye._store import derived
from agenteye._store.database import Store
from agenteye._store.pacing import REST_SECONDS

PAGES_AT_ONCE = 50_000
_MAP_ENTRY_BYTES = 5
_IN_A_TREE = (1, 5)  # The kinds of entry in a pointer map for a root page, and for any other of a b-tree.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # By a page's first byte: interior pages, and leaves.
_RESERVED_BYTES_AT = 20  # In the file's header. Some builds of SQLite keep the end of each page free.
_LOCK_BYTE = 2**30  # SQLite never uses the page that holds it.


def scrub(store: Store, patience: float) -> bool:
    """Return False if a reader's old view of the store kept this from being done for so many seconds."""
    if not store.value("PRAGMA auto_vacuum"):  # It was rebuilt by hand, and so has no pointer maps.
        store.db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA temp_store = FILE; VACUUM")
        return True
    # From the end, since shrinking the file moves pages towards its start.
    end = store.value("PRAGMA page_count") + 1
    deadline = time.monotonic() + patience
    while end > 2:
        with store.transaction() as db:
            if _is_all_in_main_file(store):
                start = max(2, end - PAGES_AT_ONCE)
                _scrub_pages(store, range(start, min(end, store.value("PRAGMA page_count") + 1)))
                derived.next_revision(db)  # Any change makes other processes drop the pages that they hold.
                end, deadline = start, time.monotonic() + patience
            elif time.monotonic() > deadline:
                return False
        if end > 2:
            time.sleep(REST_SECONDS)
    return True


def _is_all_in_main_file(store: Store) -> bool:
    """While we hold the write lock, that stays so, and nobody else writes to the file."""
    with closing(sqlite3.connect(store.path)) as other:
        is_busy, logged, copied = other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
    return bool(not is_busy and logged == copied)


def _scrub_pages(store: Store, numbers: range) -> None:
    size = store.value("PRAGMA page_size")
    descriptor = _descriptor_of(store.path, store.path.stat().st_ino)
    for number in _tree_pages(descriptor, size, numbers):
        offset = (number - 1) * size
        page = _read(descriptor, size, offset)
        kind, cells, content_start = struct.unpack_from(">B2xHH", page)
        if kind not in _HEADER_BYTES:
            raise sqlite3.DatabaseError(f"page {number} is not what its pointer map says")
        start, end = _HEADER_BYTES[kind] + 2 * cells, min(content_start or size, size)
        if page.count(0, start, end) < end - start:
            os.lseek(descriptor, offset + start, os.SEEK_SET)
            os.write(descriptor, bytes(end - start))
    os.fsync(descriptor)


def _tree_pages(descriptor: int, size: int, numbers: range) -> Iterator[int]:
    """Those of the pages that hold rows or keys. Each pointer map tells of the pages up to the next."""
    usable = size - _read(descriptor, 1, _RESERVED_BYTES_AT)[0]
    stride, lock_page = usable // _MAP_ENTRY_BYTES + 1, _LOCK_BYTE // size + 1
    for place in range(2 + (numbers.start - 2) // stride * stride, numbers.stop, stride):
        map_page = place + (place == lock_page)
        kinds = _read(descriptor, size, (map_page - 1) * size)[::_MAP_ENTRY_BYTES]
        for number, kind in zip(range(map_page + 1, place + stride), kinds, strict=False):
            if kind in _IN_A_TREE and number in numbers:
                yield number


def _read(descriptor: int, size: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)


@cache
def _descriptor_of(path: Path, _inode: int) -> int:
    """It is never closed: that would lift every lock that SQLite has on the file in this process."""
    return system.open_file(path, os.O_RDWR)
