"""Send changed rows to ClickHouse, create its tables, and carry out erasures there."""

import re
import sys
import time
from collections import defaultdict

import zstandard

from agenteye._collector.clickhouse.connection import connect
from agenteye._collector.clickhouse.rows import RowChange, RowEncoder
from agenteye._collector.clickhouse.schema import TableLayout
from agenteye._collector.destination import Destination, Record
from agenteye._collector.reply import Outcome, Reply
from agenteye._store.database import Store
from agenteye._store.derivation import upkeep
from agenteye._store.destinations import changes
from agenteye._store.destinations.feed import Refusal, Row
from agenteye._store.prices import Prices

_ERASURE_TIMEOUT = 10  # Seconds. In large tables it takes far longer, and other rows do not wait.
_DIGESTS_AT_ONCE = 5000  # A statement may have 256 KiB.
_CONTENT_BYTES_AT_ONCE = 2**26  # As recorded. Without content, a row is small however long its line was.
_WINDOW_BITS = 23  # Of the compression, which must reach back to the request that a request repeats.

# Statements name their database, since a request fails if it names one that does not exist yet.
_EVERY_REQUEST = {"database": None, "wait_end_of_query": "1"}
_INSERT_SETTINGS = {
    "date_time_input_format": "best_effort",  # For ISO 8601.
    "max_partitions_per_insert_block": "0",  # A store's history may span any number of days.
    # The server gathers many hosts' inserts into one part, and answers once that is written on its shard.
    "async_insert": "1",
    "wait_for_async_insert": "1",
    "distributed_foreground_insert": "1",
}

# Errors that come of a table's or the server's state, though they have status 500 and may spare some
# tables. Their rows must wait, and not be set aside.
_NO_FAULT_OF_ROWS = {
    164: "READONLY",
    201: "QUOTA_EXCEEDED",
    202: "TOO_MANY_SIMULTANEOUS_QUERIES",
    242: "TABLE_IS_READ_ONLY",
    243: "NOT_ENOUGH_SPACE",
    252: "TOO_MANY_PARTS",
    279: "ALL_CONNECTION_TRIES_FAILED",
    319: "UNKNOWN_STATUS_OF_INSERT",
    497: "ACCESS_DENIED",
    999: "KEEPER_EXCEPTION",
}
_error_code = re.compile(r"Code: (\d+)\. DB::\w*Exception.*", re.DOTALL).search


class ClickHouse(Destination):
    kind = changes.KIND
    # Each insert makes a part that the server must merge, so they are few and large.
    batch_records = 50_000
    pause = 2

    def __init__(self, url: str, *, cluster: str | None, content: bool) -> None:
        self.endpoint, database, self.key_variable = connect(url, {"content-encoding": "zstd"})
        self.batch_bytes = _CONTENT_BYTES_AT_ONCE if content else sys.maxsize
        self._layout = TableLayout(database, cluster)
        self._encoder = RowEncoder(content=content)
        self._has_tables = False
        self._prices: Prices | None = None
        tuning = zstandard.ZstdCompressionParameters.from_level(1, window_log=_WINDOW_BITS, enable_ldm=True)
        self._compress = zstandard.ZstdCompressor(compression_params=tuning).compress

    def prepare(self, store: Store) -> None:
        """Price the calls that the intake left for a reader, and drop the changes that all have had."""
        self._prices = self._prices or Prices(store)
        upkeep.catch_up(store, self._prices)
        if store.value(f"SELECT 1 FROM {changes.DELIVERED}"):
            with store.transaction() as db:
                db.execute(f"DELETE FROM {changes.DELIVERED}")

    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        return self._encoder.encode(store, rows), []

    def may_go_out_of_turn(self, row: Row) -> bool:
        """An erasure must follow the rows of its session, and precede those of a new one with that id."""
        return RowChange(*row).view != changes.ERASURE

    def send(self, payloads: list[bytes]) -> Reply:
        by_view: defaultdict[str, list[bytes]] = defaultdict(list)
        for payload in payloads:
            name, _, row = payload.partition(b" ")
            by_view[name.decode()].append(row)

        reply = self._create_tables()
        if reply.outcome is Outcome.ACCEPTED:
            reply = self._erase(by_view.pop(changes.ERASURE, []))
        for view, rows in by_view.items():
            if reply.outcome is Outcome.ACCEPTED:
                reply = self._post(b"\n".join(rows), query=self._layout.insertion(view), **_INSERT_SETTINGS)
        # After an outage, the server that answers may be a new one.
        self._has_tables = reply.outcome is not Outcome.UNAVAILABLE
        return reply

    def _create_tables(self) -> Reply:
        """Create the tables if they are missing. Checking first lets a user with only INSERT rights go on."""
        if self._has_tables:
            return Reply(Outcome.ACCEPTED)
        reply, exist = self._ask(self._layout.existence())
        if exist or reply.outcome is not Outcome.ACCEPTED:
            return reply
        self._encoder.shortener.forget()
        return self._run(self._layout.creation())

    def _erase(self, digests: list[bytes]) -> Reply:
        """ClickHouse finishes a deletion that it has accepted, and spares rows that are inserted later."""
        if not digests:
            return Reply(Outcome.ACCEPTED)
        starts = range(0, len(digests), _DIGESTS_AT_ONCE)
        parts = (digests[start : start + _DIGESTS_AT_ONCE] for start in starts)
        reply = self._run([statement for part in parts for statement in self._layout.erasure(part)])
        deadline = time.monotonic() + _ERASURE_TIMEOUT
        while reply.outcome is Outcome.ACCEPTED and time.monotonic() < deadline:
            _, is_under_way = self._ask(self._layout.unfinished_erasures())
            if not is_under_way:
                break
            time.sleep(0.1)
        return reply

    def _ask(self, question: str) -> tuple[Reply, bool]:
        """The reply to a query that gives 0 or 1, and whether it was 1."""
        answers = []

        def read(body: bytes) -> Reply | None:
            answers.append(body.strip())
            return Reply(Outcome.ACCEPTED) if body.strip() in (b"0", b"1") else _late_error(body)

        body = self._compress(f"{question} FORMAT TabSeparated".encode())
        reply = self.endpoint.post(body, read, _EVERY_REQUEST)
        if reply.outcome is not Outcome.ACCEPTED:
            reply = reply._replace(outcome=Outcome.UNAVAILABLE)
        return reply, answers == [b"1"]

    def _run(self, statements: list[str]) -> Reply:
        """Run statements that insert no rows. A failure is retried, and never sets a row aside."""
        # On a cluster the reply is then no table of results, but still any host's error.
        settings = {"distributed_ddl_output_mode": "none"} if self._layout.cluster else {}
        for statement in statements:
            reply = self._post(statement.encode(), **settings)
            if reply.outcome is not Outcome.ACCEPTED:
                return reply._replace(outcome=Outcome.UNAVAILABLE)
        return Reply(Outcome.ACCEPTED)

    def _post(self, body: bytes, **parameters: str) -> Reply:
        reply = self.endpoint.post(self._compress(body), _read_reply, _EVERY_REQUEST | parameters)
        error = _error_code(reply.reason)
        if error and int(error[1]) in _NO_FAULT_OF_ROWS:
            return reply._replace(outcome=Outcome.UNAVAILABLE)
        return reply


def _read_reply(body: bytes) -> Reply | None:
    return _late_error(body) if body.strip() else Reply(Outcome.ACCEPTED)


def _late_error(body: bytes) -> Reply | None:
    """Once ClickHouse has sent status 200, it can only put an error in the body."""
    error = _error_code(body.decode(errors="replace"))
    return Reply(Outcome.SERVER_ERROR, error[0]) if error else None
