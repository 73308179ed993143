"""Keep the store up to date with the spool, in a thread, and tell pages when it has changed."""

import threading
import time
from pathlib import Path
from typing import Self

from agenteye._base.errors import UserError
from agenteye._store.database import Store, explained
from agenteye._store.prices import Prices
from agenteye.read import Explorer

_POLL_SECONDS = 0.1
_ADVICE_SECONDS = 5
_QUIET_SECONDS = 0.5  # Indexing that is done sooner shows no progress, and holds up the first page.


class Watcher:
    def __init__(self, base_dir: Path) -> None:
        self.base_dir = base_dir
        self.progress: tuple[int, int] | None = None  # Files done and in all, during a long catch-up.
        self.problem = ""  # Why some events cannot be shown.
        self.advice: str | None = None  # What to do about a large spool.
        self.caught_up = threading.Event()
        self._contents = (0, 0, 0, "")
        self._began = 0.0
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        Store(self.base_dir).close()  # A store that cannot be used is refused here, before any page.
        threading.Thread(target=self._run, name="agenteye-watcher", daemon=True).start()
        self.caught_up.wait(_QUIET_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    @property
    def version(self) -> str:
        """It differs whenever pages may."""
        return str(
            hash((self._contents, self.progress, self.problem, bool(self.advice), self.caught_up.is_set()))
        )

    def _run(self) -> None:
        try:
            while not self._stopped.is_set():
                try:
                    with (
                        explained(self.base_dir),
                        Store(self.base_dir) as store,
                        Explorer(self.base_dir, live=False) as reader,
                    ):
                        self._follow(store, reader)
                except UserError as error:
                    self._rest(str(error))
        finally:
            self._rest("New events are no longer being read. The terminal says why.")

    def _follow(self, store: Store, reader: Explorer) -> None:
        """Until the store is deleted or replaced."""
        prices, inode = Prices(store), store.path.stat().st_ino
        advice_due = 0.0
        while not self._stopped.is_set() and store.path.exists() and store.path.stat().st_ino == inode:
            self._began = time.monotonic()
            prices.reload()
            unreadable = reader.refresh(self._advance).unreadable
            self._contents = inode, reader.last_event_id(), reader.count_rejected(), prices.version
            if time.monotonic() > advice_due:
                self.advice, advice_due = reader.spool_advice(), time.monotonic() + _ADVICE_SECONDS
            problems = (f"Cannot read {name}: {reason}." for name, reason in unreadable.items())
            self._rest(next(problems, prices.problem or ""))

    def _rest(self, problem: str) -> None:
        """For as long as the work took, within limits, so that pages get their turn."""
        self.problem, self.progress = problem, None
        self.caught_up.set()
        self._stopped.wait(1 if problem else min(max(_POLL_SECONDS, time.monotonic() - self._began), 1))

    def _advance(self, done: int, total: int) -> None:
        if not self.caught_up.is_set() or time.monotonic() - self._began > 4 * _QUIET_SECONDS:
            self.progress = done, total
