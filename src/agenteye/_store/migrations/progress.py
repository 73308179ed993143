"""Tell the user how an upgrade is going, in whichever process finds that one is needed."""

import time
from pathlib import Path

_QUIET_SECONDS = 1
_REPORT_SECONDS = 5


class UpgradeProgress:
    def __init__(self, path: Path, things: str) -> None:
        self._message = f"Upgrading %s: %s of %s {things}. It is safe to interrupt."
        self._path = path
        self._due = time.monotonic() + _QUIET_SECONDS

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() >= self._due:
            import logging

            logging.getLogger("agenteye").warning(self._message, self._path, f"{done:,}", f"{total:,}")
            self._due = time.monotonic() + _REPORT_SECONDS
