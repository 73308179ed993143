"""Keep the store up to date with the spool, in a thread, and tell pages when it has changed."""

import secrets
import threading
import time
from pathlib import Path
from typing import Literal, Self

from agenteye._base.errors import UserError
from agenteye._explorer import Explorer
from agenteye._store.database import FILE_NAME, Store, explained
from agenteye._store.prices import Prices

_POLL_SECONDS = 0.1
_ADVICE_SECONDS = 5
_QUIET_SECONDS = 0.5  # Indexing that is done sooner shows no progress, and holds up the first page.
_BEHIND_SECONDS = 3  # After so long in one look at the spool, pages no longer claim to be live.


class Watcher:
    def __init__(self, base_dir: Path) -> None:
        self.base_dir = base_dir
        self.progress: tuple[int, int] | None = None  # Files done and in all, during a long catch-up.
        self.failure = ""  # Why no new event is being read.
        self.warnings: tuple[str, ...] = ()  # Why some events or prices are missing.
        self.advice: str | None = None  # What to do about a large spool.
        self.caught_up = threading.Event()
        self._contents = ""  # Replaced at each change of the store.
        self._began = time.monotonic()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="agenteye-watcher", daemon=True)

    def __enter__(self) -> Self:
        Store(self.base_dir).close()  # A store that cannot be used is refused here, before any page.
        self._thread.start()
        self.caught_up.wait(_QUIET_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join(_BEHIND_SECONDS)  # Windows removes no store that is still open.

    @property
    def state(self) -> Literal["live", "behind", "stopped"]:
        """It is behind while it reads a backlog, or waits for another process to let go of the store."""
        if self.failure:
            return "stopped"
        is_slow = time.monotonic() - self._began > _BEHIND_SECONDS
        return "behind" if is_slow or not self.caught_up.is_set() else "live"

    @property
    def version(self) -> str:
        """It differs whenever pages may, apart from the passing of time."""
        notices = self.state, self.progress, self.failure, self.warnings, bool(self.advice)
        return str(hash((self._contents, notices)))

    def _run(self) -> None:
        try:
            while not self._stopped.is_set():
                try:
                    with (
                        explained(self.base_dir / FILE_NAME),
                        Store(self.base_dir) as store,
                        Explorer(self.base_dir, live=False) as reader,
                    ):
                        self._follow(store, reader)
                except UserError as error:
                    self._rest(failure=str(error))
        finally:
            self._rest(failure="New events are no longer being read. The terminal says why.")

    def _follow(self, store: Store, reader: Explorer) -> None:
        """Until the store is deleted or replaced."""
        prices, inode = Prices(store), store.path.stat().st_ino
        advice_due, last_seen = 0.0, None
        while not self._stopped.is_set() and store.path.exists() and store.path.stat().st_ino == inode:
            unreadable = reader.refresh(self._advance).unreadable
            # `store` never writes, so SQLite tells it of every commit: ours, a collector's, prune's, erase's.
            # The file's time tells of what was done to it behind SQLite's back.
            seen = store.value("PRAGMA data_version"), store.path.stat().st_mtime_ns
            if seen != last_seen:
                self._contents, last_seen = secrets.token_hex(8), seen
            if time.monotonic() > advice_due:
                self.advice, advice_due = reader.health.spool_advice(), time.monotonic() + _ADVICE_SECONDS
            prices.reload()
            files = [f"Cannot read {name}: {reason}." for name, reason in unreadable.items()]
            self.warnings = tuple(filter(None, [prices.problem, *files[:1]]))
            self._rest()

    def _rest(self, *, failure: str = "") -> None:
        """For as long as the work took, within limits, so that pages get their turn."""
        worked = time.monotonic() - self._began
        pause = 1 if failure or self.warnings else min(max(_POLL_SECONDS, worked), 1)
        self.failure, self.progress, self._began = failure, None, time.monotonic() + pause
        self.caught_up.set()
        self._stopped.wait(pause)

    def _advance(self, done: int, total: int) -> None:
        if self.state == "behind":
            self.progress = done, total
