"""The locks by which commands on one folder keep out of each other's way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agenteye._base.platforms import system
from agenteye._store.database import explained


@contextmanager
def folder_lock(base_dir: Path, name: str, *, wait: bool = False) -> Iterator[bool]:
    """Hold one of the folder's locks if it is free, and say whether it was. Any death lifts it."""
    from filelock import lock_descriptor  # Slow to import, and most commands take no lock.

    path = base_dir / name
    with explained(path):
        base_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            system.copy_owner(base_dir.stat(), descriptor)
        except FileExistsError:
            descriptor = os.open(path, os.O_RDWR)
    try:
        try:
            is_ours = lock_descriptor(descriptor, blocking=wait)
        except OSError:
            is_ours = True  # The volume has no locks. Two collectors would only send things twice.
        yield is_ours
    finally:
        os.close(descriptor)
