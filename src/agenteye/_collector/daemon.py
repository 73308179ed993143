"""Run the collector's threads, and stop them in good time.

The main thread only waits, so that no hung request, lock or disk can keep it past its deadline. The others
may be abandoned at any point, since the collector must survive being killed at any point anyway.
"""

import logging
import math
import queue
import signal
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agenteye._base.errors import UserError
from agenteye._base.platforms import system
from agenteye._base.wording import plural
from agenteye._collector import registry
from agenteye._collector.alerting import Alerting
from agenteye._collector.destination import Destination
from agenteye._collector.housekeeping import apply_retention, warn_if_disk_is_low
from agenteye._collector.intake import Intake
from agenteye._collector.sender import Sender
from agenteye._store import reserve
from agenteye._store.database import Store
from agenteye._store.destinations import cursors
from agenteye._store.destinations.feed import Feed
from agenteye._store.folder_lock import folder_lock

if TYPE_CHECKING:
    from agenteye._audit.sealing import Sealer

POLL_SECONDS = 0.25
HOUSEKEEPING_SECONDS = 10
ALERT_SECONDS = 2
SEAL_SECONDS = 60
KEEP_UP_SECONDS = 3
TASK_SHARE = 0.05  # The share of time that a periodic task may take. A slower one runs less often.

log = logging.getLogger("agenteye")

# Stores events that do not come from the spool. It returns soon after the event that it is given is set.
Source = Callable[[Store, threading.Event], None]


@dataclass(frozen=True)
class Options:
    """Ages are microseconds."""

    once: bool
    final: bool
    drain_timeout: float
    is_patient: bool  # With `once`, the timeout starts only at a signal.
    retry_rejected: bool
    unfinished_after: int
    keep: int | None
    max_size: int | None
    takes_spool: bool  # If not, the spool and the destinations are left to some other collector.
    sealer: "Sealer | None" = None
    dashboard: str | None = None  # Where the links in alerts lead.


class PeriodicTask(NamedTuple):
    """It has a thread and a connection of its own, and runs once more when everything is delivered."""

    # True says that it must keep up with what comes in, however slow it is.
    run: Callable[[Store], bool | None]
    seconds: float
    finish: Callable[[], None] = lambda: None


def _periodic_tasks(base_dir: Path, options: Options) -> list[PeriodicTask]:
    def keep_house(store: Store) -> bool:
        if options.sealer and options.max_size and store.size() > options.max_size:
            options.sealer.seal_or_warn(store)  # In a burst, the oldest may be newer than the last seal.
        has_deleted = apply_retention(store, options.keep, options.max_size)
        warn_if_disk_is_low(store)
        return has_deleted

    alerting = Alerting(base_dir, options.dashboard)
    tasks = [
        PeriodicTask(keep_house, HOUSEKEEPING_SECONDS),
        PeriodicTask(alerting.step, ALERT_SECONDS, alerting.finish),
    ]
    if options.sealer:
        tasks.append(PeriodicTask(options.sealer.seal_or_warn, SEAL_SECONDS))
    return tasks


def collect(
    base_dir: Path, destinations: Sequence[Destination], options: Options, source: Source | None = None
) -> list[str]:
    """Run until drained, and return a phrase for each thing that is left undelivered."""
    reserve.release_if_full(base_dir)
    daemon = _Daemon(base_dir, options, source)
    if not options.takes_spool:
        daemon.run()
        return []
    _reuse_large_buffers()
    with folder_lock(base_dir, registry.LOCK_NAME) as alone:
        if not alone:
            raise UserError(f"Another collector is running on {base_dir}.")
        with Store(base_dir) as store:
            log.info("Collecting from %s.", store.events_dir)
            return daemon.collect(store, destinations)


def _reuse_large_buffers() -> None:
    """glibc maps each large buffer afresh, until a larger one has been freed. Long prompts need many."""
    bytes(8 * 2**20)


class _Daemon:
    def __init__(self, base_dir: Path, options: Options, source: Source | None) -> None:
        self._base_dir = base_dir
        self._source = source
        self._source_ended = threading.Event()
        self._options = options
        # From a signal its number, and from a thread that ends its exception or None.
        self._inbox: queue.SimpleQueue[int | BaseException | None] = queue.SimpleQueue()
        self._threads = 0
        self._senders: list[Sender] = []
        self._tasks = _periodic_tasks(base_dir, options)
        self._draining = threading.Event()
        self._delivered = threading.Event()
        self._deadline = math.inf
        for number in system.STOP_SIGNALS:
            signal.signal(number, lambda number, _frame: self._inbox.put(number))

    def collect(self, store: Store, destinations: Sequence[Destination]) -> list[str]:
        options = self._options
        for destination, id_ in zip(destinations, registry.register(store, destinations), strict=True):
            feed = Feed(Store(self._base_dir), id_)
            sender = Sender(destination, feed)
            self._senders.append(sender)
            self._start(feed.store, partial(sender.run, retry_rejected=options.retry_rejected))
        if options.once:
            self._drain(threading.TIMEOUT_MAX / 2 if options.is_patient else options.drain_timeout)
        intake_store = Store(self._base_dir)
        intake = Intake(intake_store, options.unfinished_after)
        self._start(intake_store, partial(self._take_in, intake))
        self.run()

        sends_spans = any(destination.kind == "otlp" for destination in destinations)
        count = cursors.unfinished_count(store) if sends_spans else 0
        if count:
            log.info("%s still open, to be sent when closed, or by --final.", plural(count, "span"))
        return [*intake.left_over(), *registry.undelivered(store)]

    def run(self) -> None:
        """Start the source and the periodic tasks, and return when everything has stopped."""
        if self._source:
            source_store = Store(self._base_dir)
            self._start(source_store, partial(self._receive, self._source, source_store))
        else:
            self._source_ended.set()
        for task in self._tasks:
            task_store = Store(self._base_dir)
            self._start(task_store, partial(self._repeat, task, task_store))
        self._supervise()

    def _start(self, store: Store, work: Callable[[], None]) -> None:
        """Do some work in a thread, and then close its store."""

        def report() -> None:
            try:
                with store:
                    work()
            except BaseException as error:
                self._inbox.put(error)
            else:
                self._inbox.put(None)

        self._threads += 1
        threading.Thread(target=report, daemon=True).start()

    def _drain(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        self._draining.set()
        for sender in self._senders:
            sender.hurry()

    def _supervise(self) -> None:
        """Return when every thread has ended, at the deadline, or at Ctrl-C during the drain."""
        while self._threads:
            try:  # Never for long, since on Windows no signal ends a wait.
                message = self._inbox.get(timeout=max(0, min(self._deadline - time.monotonic(), 0.5)))
            except queue.Empty:
                if time.monotonic() >= self._deadline:
                    return
                continue
            if isinstance(message, BaseException):
                raise message
            if message is None:
                self._threads -= 1
                if self._threads == len(self._tasks):  # Periodic tasks never end before the others.
                    self._delivered.set()
            elif self._draining.is_set() and message == signal.SIGINT:
                return
            else:
                log.info("Stopping, after a drain of %g seconds at most.", self._options.drain_timeout)
                self._drain(self._options.drain_timeout)

    def _receive(self, source: Source, store: Store) -> None:
        source(store, self._draining)
        self._source_ended.set()

    def _take_in(self, intake: Intake) -> None:
        while not intake.is_done:
            is_last = self._draining.is_set() and self._source_ended.is_set()
            emptied = intake.step(last=is_last, final=self._options.final)
            for sender in self._senders:
                sender.wake()
            if emptied:
                (self._source_ended if self._draining.is_set() else self._draining).wait(POLL_SECONDS)
        for sender in self._senders:
            sender.finish()

    def _repeat(self, task: PeriodicTask, store: Store) -> None:
        while True:
            last, started = self._delivered.is_set(), time.monotonic()
            must_keep_up = task.run(store)
            if last:
                task.finish()
                return
            rest = max(task.seconds, (time.monotonic() - started) / TASK_SHARE)
            self._delivered.wait(KEEP_UP_SECONDS if must_keep_up else rest)
