"""Feed one destination from its cursor, at its own pace."""

import logging
import random
import sqlite3
import sys
import threading
from collections.abc import Iterator

from agenteye._base.log import warn
from agenteye._base.wording import plural
from agenteye._collector.backoff import Backoff
from agenteye._collector.destination import Destination, Payload, Record
from agenteye._collector.reply import Outcome, Reply
from agenteye._collector.triage import Triage
from agenteye._store.destinations.feed import Feed, Refusal, Row

SMALLEST_BATCH_BYTES = 16 * 1024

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
            if not self._deliver_next():
                if finishing:
                    return
                self._more_stored.wait()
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
        self._feed.error = None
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
