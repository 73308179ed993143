"""Move the spool into the store. A file is removed only once its lines are on disk there."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agenteye._base.log import warn
from agenteye._base.quantities import now
from agenteye._base.wording import plural
from agenteye._record.spool.folder import BUFFERS
from agenteye._store.database import Store, cause_of
from agenteye._store.destinations import outbox
from agenteye._store.ingest import storing  # noqa: F401  # Loaded now, or the first file would wait.
from agenteye._store.ingest.indexing import BATCH_BYTES, Indexed, Indexer
from agenteye._store.schema import IS_RECORDED

# Microseconds for which half a pair waits for the other half, which may be in the next file.
GRACE = 1_000_000
BACKLOG_WAIT = 10_000_000  # Microseconds for which more of a backlog is expected, after a part of it came.
RETRY_SECONDS = 1
FILES_PER_REMOVER = 100
MOST_REMOVERS = 8
SWEEP_SHARE = 0.01  # Of a core.
_END_OF_TIME = 2**62

log = logging.getLogger("agenteye")


class _ReceivedBacklog:
    """While a host catches up after an outage, its sessions only seem to have fallen silent."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._oldest: dict[int, int] = {}  # By the time of each look, that of the oldest event that was new.
        self.skip()

    def skip(self) -> None:
        """Pass over what was just taken from the spool, whose backlog is known."""
        self._last_seen = self._store.value("SELECT ifnull(max(id), 0) FROM event_rows")

    def complete_until(self, moment: int) -> int:
        """The time up to which no more events are expected."""
        query = f"SELECT max(id), min(at) FROM event_rows NOT INDEXED WHERE id > ? AND {IS_RECORDED}"
        newest_id, oldest = self._store.db.execute(query, [self._last_seen]).fetchone()
        if newest_id is not None:
            self._last_seen, self._oldest[moment] = newest_id, oldest
        self._oldest = {seen: at for seen, at in self._oldest.items() if seen > moment - BACKLOG_WAIT}
        return min([moment, *self._oldest.values()])


class Intake:
    def __init__(self, store: Store, unfinished_after: int) -> None:
        self._store = store
        self._indexer = Indexer(store, lazy_prices=True)
        self._unfinished_after = unfinished_after
        self._max_bytes = BATCH_BYTES
        self._unreadable: dict[str, str] = {}
        self._next_sweep = 0
        self._backlog = _ReceivedBacklog(store)
        self.is_done = False

    def step(self, *, last: bool, final: bool) -> bool:
        """Take the oldest files, and return whether that was all of them.

        If this is the `last` time, no span waits for its other half; if `final`, nor for its end.
        """
        started = now()
        try:
            taken = self._indexer.take(self._max_bytes)
            self._remove(taken)
            if taken.events:
                self._backlog.skip()
            if not taken.more and (last or started >= self._next_sweep):
                self._sweep(started, last, final)
        except (sqlite3.OperationalError, OSError) as error:
            cause = cause_of(error, self._store.path)
            warn("intake", "Cannot store events (%s). They stay in %s.", cause, self._store.events_dir)
            self._make_room()
            time.sleep(RETRY_SECONDS)
            return False
        self._max_bytes = min(BATCH_BYTES, 2 * self._max_bytes + taken.size)
        self._report(taken)
        self.is_done = last and not taken.more
        return not taken.more

    def left_over(self) -> Iterator[str]:
        if not self.is_done:
            yield "the spool is not all stored (run this again, or raise --drain-timeout)"
        # A buffer is claimed while it is being recovered, and stays so if that fails.
        elif count := len([*self._unreadable, *self._store.events_dir.glob(f"{BUFFERS}/*.claimed")]):
            yield f"the spool has {plural(count, 'file')} that could not be taken"

    def _sweep(self, started: int, last: bool, final: bool) -> None:
        """This looks at every open span, so the more there are, the less often it is done."""
        cpu_ns = time.thread_time_ns()
        outbox.add_incomplete(
            self._store,
            ended_before=_END_OF_TIME if last else started - GRACE,
            opened_before=self._backlog.complete_until(started) - self._unfinished_after,
            final=last and final,
        )
        self._next_sweep = started + round((time.thread_time_ns() - cpu_ns) / 1000 / SWEEP_SHARE)

    def _make_room(self) -> None:
        self._max_bytes = 1  # One file may still fit, and removing it makes room for the next.
        with suppress(sqlite3.OperationalError):
            self._store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _remove(self, taken: Indexed) -> None:
        if taken.files:
            self._store.refuse_if_replaced()
        # A disk that discards freed blocks makes each removal wait, and those waits can overlap.
        count = min(1 + len(taken.files) // FILES_PER_REMOVER, MOST_REMOVERS)
        own, *shares = (taken.files[start::count] for start in range(count))
        removers = [threading.Thread(target=_unlink, args=[share], daemon=True) for share in shares]
        for remover in removers:
            remover.start()
        _unlink(own)
        for remover in removers:
            remover.join()

    def _report(self, taken: Indexed) -> None:
        if taken.rejected:
            lines = plural(taken.rejected, "line")
            log.warning("Kept %s that cannot be read as events, nor sent. See `agenteye status`.", lines)
        for name in taken.unreadable.keys() - self._unreadable:
            log.warning("Cannot read %s: %s.", self._store.events_dir / name, taken.unreadable[name])
        self._unreadable = self._unreadable | taken.unreadable if taken.more else taken.unreadable


def _unlink(files: list[Path]) -> None:
    for file in files:
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            warn("remove", "Cannot remove %s, though it is stored: %s.", file, error.strerror)
