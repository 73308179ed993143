"""Keep a little of the disk in reserve. SQLite can neither open nor delete without some room for its log."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

FILE_NAME = "store.db.reserve"
SIZE = 512 * 1024
_LARGE_STORE = 32 * SIZE  # A smaller one on a roomy disk has no reserve: it could free little.
_ROOMY_DISK = 2**30


def keep(store_path: Path) -> None:
    """Put the reserve in place, if the store should have one and there is room."""
    path = store_path.with_name(FILE_NAME)
    with suppress(OSError):
        free = shutil.disk_usage(path.parent).free
        is_wanted = store_path.stat().st_size >= _LARGE_STORE or free < _ROOMY_DISK
        if is_wanted and free > 2 * SIZE and not (path.exists() and path.stat().st_size == SIZE):
            path.touch(mode=0o600)
            path.write_bytes(os.urandom(SIZE))  # Some file systems give zeros no room.


def release_if_full(base_dir: Path) -> bool:
    """Give the reserve up if the disk is full, and return whether it is."""
    is_full = False
    with suppress(OSError):
        is_full = shutil.disk_usage(base_dir).free < SIZE
        if is_full:
            (base_dir / FILE_NAME).unlink()
    return is_full
