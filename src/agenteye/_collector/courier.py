"""Feed one destination from its cursor, at its own pace."""

import logging
import random
import sqlite3
import threading
from collections.abc import Iterator

from agenteye._base.log import trouble
from agenteye._base.wording import plural
from agenteye._collector.destination import Destination, Outcome, Record, Reply
from agenteye._collector.triage import Triage
from agenteye._store.delivery import UNITS
from agenteye._store.delivery_feed import Feed, Refusal, Row

BATCH_BYTES = 1_000_000  # Within what nginx takes by default.
SMALLEST_BATCH_BYTES = 16 * 1024
FIRST_DELAY = 0.25
MAX_DELAY = 30
MAX_DRAINING_DELAY = 2
MAX_RETRY_AFTER = 600

log = logging.getLogger("agenteye")


class Courier:
    """`run` is for a thread of its own, and the other public methods for any thread."""

    def __init__(self, destination: Destination, feed: Feed) -> None:
        self._destination = destination
        self._feed = feed
        self._name = destination.endpoint.address.name
        self._triage = Triage(self._send, self._back_off, self._witnesses)
        self._news = threading.Event()
        self._hurrying = threading.Event()
        self._finishing = False
        self._batch_bytes = BATCH_BYTES
        self._delay = 0.0
        self._batch_end = 0
        self._complaint: str | None = None

    def wake(self) -> None:
        self._news.set()

    def hurry(self) -> None:
        """Time is short: try again now, and sooner from now on."""
        self._hurrying.set()

    def finish(self) -> None:
        """Nothing more will be stored, so `run` may return once it has caught up."""
        self._finishing = True
        self.wake()

    def run(self, retry_rejected: bool) -> None:
        if retry_rejected:
            self._retry_set_aside()
        while True:
            self._news.clear()
            finishing = self._finishing
            if not self._deliver_next():
                if finishing:
                    return
                self._news.wait()

    def _deliver_next(self) -> bool:
        feed = self._feed
        rows, self._batch_end = feed.next_batch(self._batch_bytes)
        if rows:
            feed.settle(self._deliver(rows))
        feed.cursor = self._batch_end
        self._save()
        return bool(rows)

    def _retry_set_aside(self) -> None:
        feed, after = self._feed, 0
        self._batch_end = feed.cursor
        while rows := feed.set_aside_batch(after, self._batch_bytes):
            feed.settle(self._deliver(rows, retrying=True), retried=[row[0] for row in rows])
            self._save()
            after = rows[-1][0]

    def _deliver(self, rows: list[Row], *, retrying: bool = False) -> list[Refusal]:
        records, refusals = self._destination.encode(self._feed.store, rows)
        refusals += self._triage.deliver(records, retrying=retrying)
        if self._complaint and len(refusals) < len(rows):
            log.info("%s is taking deliveries again.", self._name)
        self._feed.error = self._complaint = None
        if refusals:
            count = plural(sum(refusal.counted for refusal in refusals), UNITS[self._destination.kind])
            log.warning("%s: set aside %s for --retry-rejected: %s", self._name, count, refusals[0].reason)
        return refusals

    def _send(self, payloads: list[bytes]) -> Reply:
        reply = self._destination.send(payloads)
        if reply.outcome is Outcome.ACCEPTED:
            self._delay = 0
        elif reply.outcome is Outcome.TOO_LARGE and len(payloads) > 1:
            half = sum(map(len, payloads)) // 2
            self._batch_bytes = max(SMALLEST_BATCH_BYTES, min(self._batch_bytes, half))
        return reply

    def _back_off(self, reply: Reply) -> None:
        reason = reply.reason
        if reply.outcome in (Outcome.REFUSED, Outcome.TOO_LARGE):
            reason = f"it accepts nothing at present; {reason}"
        # Its end may hold a request id, which would make every failure a new one.
        if (complaint := reply.reason[:20]) != self._complaint:
            self._complaint = complaint
            log.warning("%s: %s. Waiting to try again; nothing is discarded.", self._name, reason.rstrip("."))
        self._feed.error = reason
        self._save()
        hurrying = self._hurrying.is_set()
        self._delay = min(2 * self._delay or FIRST_DELAY, MAX_DRAINING_DELAY if hurrying else MAX_DELAY)
        asked = min(reply.retry_after, MAX_RETRY_AFTER)
        delay = max(asked, self._delay * random.uniform(0.5, 1))
        (threading.Event() if hurrying else self._hurrying).wait(delay)

    def _witnesses(self) -> Iterator[Record]:
        """The newest record, any other that lies ahead, and the last that was delivered."""
        feed = self._feed
        newest = feed.newest()
        ahead = [newest, random.randint(self._batch_end + 1, newest)] if newest > self._batch_end else []
        for near in *ahead, feed.cursor:
            yield from self._destination.encode(feed.store, feed.nearest(near))[0]

    def _save(self) -> None:
        try:
            self._feed.save()
        except sqlite3.OperationalError as error:
            trouble("save", "Cannot note what was delivered (%s). Delivery goes on.", error)
