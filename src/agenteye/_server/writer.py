"""Store what was received, in one thread. Requests that wait together share one write to the disk."""

import io
import queue
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple

from agenteye._base.errors import UserError
from agenteye._base.log import warn
from agenteye._server.bodies import Body, Refused, unavailable
from agenteye._server.span_requests import SpanReader
from agenteye._spans.formats.batch import SpanBatch
from agenteye._store.database import Store, cause_of
from agenteye._store.derivation import writers
from agenteye._store.ingest.indexing import BATCH_BYTES, Indexer
from agenteye._store.traces.assembly import Assembler
from agenteye._store.traces.states import State
from agenteye._store.traces.trace_events import CHUNK_BYTES

MAX_LINES = 250_000
# A session's events with one timestamp are sorted all together, and again whenever more come.
CROWD, MAX_IN_CROWDS = 1000, 50_000
TRANSACTION_SECONDS = 0.1  # No further request joins a transaction that has lasted this long.
LOCK_WAIT_MS = 3000  # For another process's transaction.
RETRY_SECONDS = 0.1
CACHE_KB = 4000

_timestamps_in = re.compile(rb'"timestamp"\s*:\s*"([^"]*)').findall


class Receipt(NamedTuple):
    accepted: int
    rejected: int
    first_rejection: str


@dataclass
class Upload:
    """One request. Its `receipt` is set once it is on disk, and may be cancelled until its turn comes."""

    body: Body
    sender: str  # The name of its key.
    read_spans: SpanReader | None  # None for event lines.
    dead_steps: str = ""  # As `writers.dead_steps` names them.
    receipt: Future[Receipt] = field(default_factory=Future)


class UploadWriter:
    """`submit` is for any thread, and the rest for one. `pause` is called every few milliseconds of work."""

    def __init__(self, store: Store, unfinished_after: int, pause: Callable[[], None]) -> None:
        self._store = store
        self._pause = pause
        self._indexer = Indexer(store, lazy_prices=True)
        self._traces = Assembler(store, self._indexer, unfinished_after, pause)
        self._uploads: queue.SimpleQueue[Upload] = queue.SimpleQueue()
        self._indexer.refuse_if_damaged()
        store.db.executescript(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}; PRAGMA cache_size = -{CACHE_KB};")

    def submit(self, upload: Upload) -> None:
        self._uploads.put(upload)

    def work(self, patience: float) -> None:
        """Make one transaction, if within `patience` seconds there is something to do."""
        upload = self._next_upload(0)
        if upload is None and not self._traces.is_anything_due():
            upload = self._next_upload(patience)
            if upload is None:
                return
        taken: list[Upload] = []
        try:
            receipts = self._store_some(upload, taken)
        except Exception as error:
            self._fail(taken, error)
        else:
            for each, receipt in zip(taken, receipts, strict=True):
                if isinstance(receipt, Refused):
                    each.receipt.set_exception(receipt)
                else:
                    each.receipt.set_result(receipt)

    def finish(self, *, give_up_on_roots: bool) -> None:
        """Before stopping, make final the traces that have their roots, or all."""
        self.catch_up(State.SETTLING, *([State.CALLED, State.RUNNING] if give_up_on_roots else []))

    def catch_up(self, *give_up_on: State) -> None:
        """Show every span that is held, and judge each trace by this run's options."""
        with suppress(sqlite3.OperationalError):  # On a full disk, the traces keep the times that they have.
            with self._traces.transaction():
                self._traces.hurry(*give_up_on)
            while self._traces.is_anything_due():
                self._store_some(None, [])

    def _next_upload(self, patience: float) -> Upload | None:
        with suppress(queue.Empty):
            while True:
                upload = self._uploads.get(timeout=patience)
                if upload.receipt.set_running_or_notify_cancel():
                    return upload
        return None

    def _store_some(self, first: Upload | None, taken: list[Upload]) -> list[Receipt | Refused]:
        """Store an upload and those that wait behind it, noting each in `taken`, and tend the due traces."""
        receipts: list[Receipt | Refused] = []
        taken += [first] if first else []
        with self._traces.transaction():
            deadline = time.monotonic() + TRANSACTION_SECONDS
            while len(receipts) < len(taken):
                receipts.append(self._store_one(taken[-1]))
                following = self._next_upload(0) if time.monotonic() < deadline else None
                if following:
                    taken.append(following)
            deadline = time.monotonic() + TRANSACTION_SECONDS
            while self._traces.do_next_due() and time.monotonic() < deadline:
                self._pause()
        self._store.refuse_if_replaced()
        return receipts

    def _store_one(self, upload: Upload) -> Receipt | Refused:
        self._pause()
        try:
            if upload.read_spans is None:
                writers.note_dead_steps(self._store.db, upload.dead_steps)
                return self._add_lines(upload.body.read(), f"key {upload.sender}")
            return self._add_spans(upload.read_spans(upload.body.read()))
        except Refused as refusal:
            return refusal

    def _add_spans(self, parts: Iterator[SpanBatch]) -> Receipt:
        accepted, rejected = 0, []
        for part, following in pairwise(chain(parts, [None])):
            assert part
            self._traces.add(part.spans, more_follow=following is not None)
            accepted += len(part.spans)
            rejected += part.rejected
        return Receipt(accepted, len(rejected), next(iter(rejected), ""))

    def _add_lines(self, data: bytes, source: str) -> Receipt:
        _check_lines(data)
        file = io.BytesIO(data)
        number, given, rejected, size = 1, 0, 0, CHUNK_BYTES
        while lines := file.readlines(size):
            indexed = self._indexer.add_in_transaction(lines, source, first_number=number)
            if indexed.goes_back:  # Each chunk then costs as much as those before it, so there must be few.
                size = min(4 * size, BATCH_BYTES // 2)
            number += len(lines)
            given += sum(not line.isspace() for line in lines)
            rejected += indexed.rejected
            self._pause()
        return Receipt(given - rejected, rejected, "")

    def _fail(self, uploads: list[Upload], error: Exception) -> None:
        """Nothing of these was stored. A store that is damaged or gone ends the server."""
        is_fatal = isinstance(error, UserError) or type(error) is sqlite3.DatabaseError
        if isinstance(error, sqlite3.OperationalError | OSError):
            cause = cause_of(error, self._store.path)
            warn("receiver", "Cannot store what is received (%s). Senders are told to try again.", cause)
            refusal = unavailable(f"The store takes nothing now: {cause}.")
        elif is_fatal or len(uploads) > 1:  # With several uploads, we cannot tell which one caused it.
            refusal = unavailable("The store takes nothing now.")
        else:
            warn("receiver fault", "A request could not be stored: %r", error)
            refusal = Refused(500, "It could not be stored. The server's log says why.")
        for upload in uploads:
            upload.receipt.set_exception(refusal)
        if is_fatal:
            raise error
        time.sleep(RETRY_SECONDS)


def _check_lines(data: bytes) -> None:
    count = data.count(b"\n")
    if count > MAX_LINES:
        raise Refused(413, f"A request may have {MAX_LINES:,} lines at most. Send smaller batches.")
    crowds = Counter(_timestamps_in(data)).values() if count > MAX_IN_CROWDS else ()
    if sum(size for size in crowds if size > CROWD) > MAX_IN_CROWDS:
        raise Refused(
            413, f"Over {MAX_IN_CROWDS:,} of these lines share their timestamps. Send smaller batches."
        )
