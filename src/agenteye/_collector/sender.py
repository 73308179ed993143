"""Feed one destination from its cursor, at its own pace."""

import logging
import random
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator

from agenteye._base.log import warn
from agenteye._base.wording import plural
from agenteye._collector.backoff import Backoff
from agenteye._collector.destination import Destination, Payload, Record
from agenteye._collector.reply import Outcome, Reply
from agenteye._collector.triage import Triage
from agenteye._store.destinations.feed import Feed, Refusal, Row

SMALLEST_BATCH_BYTES = 16 * 1024
# Seconds between follow-ups: the least, the most, and the most while the collector waits to end.
SHORTEST_REST, LONGEST_REST, FINISHING_REST = 0.25, 30, 1
FOLLOW_UP_SHARE = 0.02  # Of the time.

log = logging.getLogger("agenteye")


class Sender:
    """`run` is for a thread of its own, and the other public methods for any thread."""

    def __init__(self, destination: Destination, feed: Feed) -> None:
        self._destination = destination
        self._feed = feed
        self._name = destination.endpoint.address.name
        self._backoff = Backoff(self._name)
        self._triage = Triage(self._send, self._wait, self._probes)
        self._more_stored = threading.Event()
        self._hurrying = threading.Event()
        self._finishing = False
        self._bytes_accepted = sys.maxsize  # Until the destination finds a batch too large.
        self._batch_end = 0
        self._left: str | None = None  # What the last follow-up returned.
        self._followed_up_at = self._rest = 0.0

    def wake(self) -> None:
        self._more_stored.set()

    def hurry(self) -> None:
        self._hurrying.set()
        self._backoff.hurry()

    def finish(self) -> None:
        """Nothing more will be stored, so `run` may return once it has caught up."""
        self._finishing = True
        self.wake()

    def run(self, *, retry_rejected: bool) -> None:
        if retry_rejected:
            self._retry_set_aside()
        while True:
            self._more_stored.clear()
            finishing = self._finishing
            self._prepare()
            newest = self._feed.newest()
            has_delivered = self._deliver_next()
            is_ending = finishing and not has_delivered
            self._follow_up(is_ending=is_ending)
            if is_ending and self._left is None:
                return
            if not has_delivered:
                self._more_stored.wait(SHORTEST_REST if finishing else None)
            elif self._feed.cursor >= newest:
                self._hurrying.wait(self._destination.pause)

    @property
    def _batch_bytes(self) -> int:
        return min(self._destination.batch_bytes, self._bytes_accepted)

    def _prepare(self) -> None:
        try:
            self._destination.prepare(self._feed.store)
        except sqlite3.OperationalError as error:
            warn("prepare", "Cannot bring the store up to date (%s). Delivery goes on.", error)

    def _deliver_next(self) -> bool:
        feed = self._feed
        rows, self._batch_end = feed.next_batch(self._batch_bytes, self._destination.batch_records)
        if rows:
            feed.settle(self._deliver(rows))
        feed.cursor = self._batch_end
        self._save()
        return bool(rows)

    def _follow_up(self, *, is_ending: bool) -> None:
        """The longer it takes, and the longer something has been left, the less often it is done."""
        started, rest = time.monotonic(), self._rest
        if is_ending:
            rest = 0 if self._left is None else min(rest, FINISHING_REST)
        if started < self._followed_up_at + rest:
            return
        self._left = self._destination.follow_up(self._feed)
        self._followed_up_at = time.monotonic()
        rest = max(SHORTEST_REST, (self._followed_up_at - started) / FOLLOW_UP_SHARE)
        self._rest = min(LONGEST_REST, rest if self._left is None else max(rest, 2 * self._rest))
        self._feed.error = self._left or None
        if self._left:
            warn(f"follow-up of {self._name}", "%s: %s", self._name, self._left)
        self._save()

    def _retry_set_aside(self) -> None:
        feed, after = self._feed, 0
        self._batch_end = feed.cursor
        while rows := feed.set_aside_batch(after, self._batch_bytes, self._destination.batch_records):
            feed.settle(self._deliver(rows, retrying=True), retried=[row[0] for row in rows])
            self._save()
            after = rows[-1][0]

    def _deliver(self, rows: list[Row], *, retrying: bool = False) -> list[Refusal]:
        records, refusals = self._destination.encode(self._feed.store, rows)
        refusals += self._triage.deliver(records, retrying=retrying)
        if len(refusals) < len(rows):
            self._backoff.end_outage()
        self._feed.error = self._left or None
        if refusals:
            count = plural(sum(refusal.counted for refusal in refusals), self._feed.kind.unit)
            log.warning("%s: set aside %s for --retry-rejected: %s", self._name, count, refusals[0].reason)
        return refusals

    def _send(self, payloads: list[Payload]) -> Reply:
        reply = self._destination.send(payloads)
        if reply.outcome is Outcome.ACCEPTED:
            self._backoff.shorten()
            if reply.reason:
                warn(
                    f"warning of {self._name}", "%s took everything, but warns: %s", self._name, reply.reason
                )
        elif reply.outcome is Outcome.TOO_LARGE and len(payloads) > 1:
            half = sum(map(len, payloads)) // 2
            self._bytes_accepted = max(SMALLEST_BATCH_BYTES, min(self._batch_bytes, half))
        return reply

    def _wait(self, failure: Reply) -> None:
        if failure.outcome in (Outcome.REFUSED, Outcome.TOO_LARGE):
            failure = failure._replace(reason=f"it accepts nothing at present; {failure.reason}")
        self._feed.error = failure.reason
        self._save()
        self._backoff.wait(failure)

    def _probes(self) -> Iterator[Record]:
        """Records outside the batch: the newest, any other that lies ahead, and the last delivered."""
        feed = self._feed
        newest = feed.newest()
        ahead = [newest, random.randint(self._batch_end + 1, newest)] if newest > self._batch_end else []
        for near in *ahead, feed.cursor:
            rows = list(filter(self._destination.may_go_out_of_turn, feed.nearest(near)))
            records, _ = self._destination.encode(feed.store, rows)
            yield from records

    def _save(self) -> None:
        try:
            self._feed.save()
        except sqlite3.OperationalError as error:
            warn("save", "Cannot note what was delivered (%s). Delivery goes on.", error)
