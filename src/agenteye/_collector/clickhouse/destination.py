"""Send changed rows to ClickHouse, after making its tables or bringing them up to date."""

import logging
import sys
from collections import defaultdict

from agenteye._collector.clickhouse import erasing
from agenteye._collector.clickhouse.connection import connect
from agenteye._collector.clickhouse.layout import TableLayout
from agenteye._collector.clickhouse.rows import RowChange, RowEncoder
from agenteye._collector.clickhouse.schema import TABLES, Table
from agenteye._collector.clickhouse.statements import ACCESS_DENIED, HEADERS, Failed, Statements
from agenteye._collector.destination import Destination, Record
from agenteye._collector.reply import Outcome, Reply
from agenteye._store.database import Store
from agenteye._store.derivation import upkeep
from agenteye._store.destinations import changes
from agenteye._store.destinations.changes import Erasure
from agenteye._store.destinations.feed import Feed, Refusal, Row
from agenteye._store.prices import Prices

_CONTENT_BYTES_AT_ONCE = 2**26  # As recorded. Without content, a row is small however long its line was.

log = logging.getLogger("agenteye")


class ClickHouse(Destination):
    kind = changes.KIND
    # Each insert makes a part that the server must merge, so they are few and large.
    batch_records = 50_000
    pause = 2

    def __init__(self, url: str, *, cluster: str | None, content: bool) -> None:
        self.endpoint, database, self.key_variable = connect(url, HEADERS)
        self.batch_bytes = _CONTENT_BYTES_AT_ONCE if content else sys.maxsize
        self._layout = TableLayout(database, cluster)
        self._statements = Statements(self.endpoint, is_cluster=cluster is not None)
        self._encoder = RowEncoder(content=content)
        self._eraser = erasing.Eraser(self._statements, self._layout)
        self._watched: list[Erasure] = []  # Later ones wait, or a stream of erasures would never be done.
        self._is_up_to_date = False
        self._may_upgrade = True
        self._prices: Prices | None = None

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
        """An erasure must follow the rows of its session."""
        return RowChange(*row).view != changes.ERASURE

    def send(self, payloads: list[bytes]) -> Reply:
        by_view: defaultdict[str, list[bytes]] = defaultdict(list)
        for payload in payloads:
            name, _, row = payload.partition(b" ")
            by_view[name.decode()].append(row)
        erasures = [Erasure(*map(int, row.split())) for row in by_view.pop(changes.ERASURE, [])]
        try:
            tables = self._tables()
            self._eraser.start(erasures, tables)
            for view, rows in by_view.items():
                if TABLES[view] in tables:
                    self._statements.insert(self._layout.insertion(view), rows)
        except Failed as failure:
            if failure.reply.outcome is Outcome.UNAVAILABLE:
                self._is_up_to_date = False  # After an outage, the server that answers may be a new one.
            return failure.reply
        return Reply(Outcome.ACCEPTED)

    def follow_up(self, feed: Feed) -> str | None:
        """Move the feed's mark past the erasures that are done."""
        while erasures := self._watched or changes.erasures(
            feed.store.db, after=feed.followed_up, until=feed.cursor, most=erasing.AT_ONCE
        ):
            self._watched = erasures
            try:
                trouble = self._eraser.check(erasures, self._tables())
            except Failed as failure:
                return f"cannot see whether an erasure is done: {failure.reply.reason}"
            if trouble is not None:
                return trouble
            feed.followed_up, self._watched = erasures[-1].id, []
        return None

    def _tables(self) -> list[Table]:
        """Make what is missing, and return the tables. It asks first, since that needs no rights."""
        if not (self._is_up_to_date or self._exists("waits") or (self._exists("events") and self._upgrade())):
            if self._exists("scores"):  # An older release's are all there, and may not be changed.
                has_waits = self._exists(TABLES["waits"].name)
                return [table for view, table in TABLES.items() if view != "waits" or has_waits]
            self._encoder.shortener.forget()
            for statement in self._layout.creation():
                self._statements.run(statement)
        self._is_up_to_date = True
        return list(TABLES.values())

    def _exists(self, name: str) -> bool:
        return self._statements.ask(f"EXISTS TABLE {self._layout.path(name)}")[0]

    def _upgrade(self) -> bool:
        """Return whether that was allowed. Older tables still take every row, without its new columns."""
        try:
            for statement in self._layout.upgrade() if self._may_upgrade else ():
                self._statements.run(statement)
        except Failed as failure:
            if failure.code != ACCESS_DENIED:
                raise
            self._may_upgrade = False
            log.warning(
                "%s has an older release's tables, which lack some columns. To have those added, grant CREATE"
                " TABLE, CREATE VIEW, ALTER ADD COLUMN and DROP VIEW, and restart. %s",
                self.endpoint.address.name,
                failure.reply.reason,
            )
        return self._may_upgrade
