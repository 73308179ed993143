"""Read a destination's records, and note how far it has got."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from agenteye._store import delivery
from agenteye._store.database import Store
from agenteye._store.text import read_lines

BATCH_RECORDS = 2000

# A record's id, and the lines of its opener and closer; an event is a closer alone. A span goes on with its
# start and end, and the ids of the first events of itself, its parent and its turn.
Row = tuple[Any, ...]

_ROWS = {
    "forward": "(SELECT id, 0, id AS closer FROM event_rows WHERE NOT imported)",
    "otlp": "(SELECT id, opener, closer, started_at, ended_at, span, parent, turn FROM outbox)",
}
_TABLES = {"forward": "event_rows", "otlp": "outbox"}


class Refusal(NamedTuple):
    record: int
    reason: str
    counted: bool = True


class Feed:
    """One destination's place among the records. It moves in memory, and on disk at each `save`."""

    def __init__(self, store: Store, destination: int) -> None:
        self.store = store
        self._id = destination
        state = "SELECT kind, cursor, last_error FROM destinations WHERE id = ?"
        self._kind, self.cursor, self.error = store.db.execute(state, [destination]).fetchone()
        self._saved = self.cursor, self.error
        self._cleared: list[int] = []
        self._refusals: list[Refusal] = []
        store.db.execute("PRAGMA synchronous = NORMAL")  # A save that a power cut undoes costs only a resend.

    def newest(self) -> int:
        return int(self.store.value(f"SELECT ifnull(max(id), 0) FROM {_TABLES[self._kind]}"))

    def next_batch(self, max_bytes: int) -> tuple[list[Row], int]:
        """The rows after the cursor, and where the cursor will be once they are settled."""
        newest = max(self.cursor, self.newest())
        rows = self._batch("id > ? AND id <= ?", (self.cursor, newest), max_bytes)
        return rows, rows[-1][0] if rows else newest

    def set_aside_batch(self, after: int, max_bytes: int) -> list[Row]:
        chosen = f"""id IN (
            SELECT record FROM {delivery.set_aside(self._kind)} AND record > ? ORDER BY record LIMIT ?)"""
        return self._batch(chosen, (self._id, after, BATCH_RECORDS), max_bytes)

    def nearest(self, record: int) -> list[Row]:
        """The last row up to this id that has not been set aside, if there is one."""
        query = f"""
            SELECT * FROM {_ROWS[self._kind]} WHERE id <= ?
            AND NOT EXISTS (SELECT 1 FROM set_aside WHERE destination = ? AND record = id)
            ORDER BY id DESC LIMIT 1"""
        return [self._with_lines(row) for row in self.store.db.execute(query, (record, self._id)).fetchall()]

    def settle(self, refusals: Iterable[Refusal], *, retried: Iterable[int] = ()) -> None:
        self._cleared += retried
        self._refusals += refusals

    def save(self) -> None:
        """If this fails, as on a full disk, the next call makes up for it."""
        if (self.cursor, self.error) == self._saved and not self._cleared and not self._refusals:
            return
        with self.store.transaction() as db:
            db.executemany(
                "DELETE FROM set_aside WHERE destination = ? AND record = ?",
                [(self._id, record) for record in self._cleared],
            )
            db.executemany(
                "INSERT OR REPLACE INTO set_aside (destination, record, reason, counted) VALUES (?, ?, ?, ?)",
                [(self._id, *refusal) for refusal in self._refusals],
            )
            update = "UPDATE destinations SET cursor = ?, last_error = ? WHERE id = ?"
            db.execute(update, (self.cursor, self.error, self._id))
        self._saved, self._cleared, self._refusals = (self.cursor, self.error), [], []

    def _batch(self, condition: str, parameters: Sequence[int], max_bytes: int) -> list[Row]:
        """A row that is larger than `max_bytes` comes alone."""
        query = f"SELECT * FROM {_ROWS[self._kind]} WHERE {condition} ORDER BY id LIMIT {BATCH_RECORDS}"
        rows: list[Row] = []
        with closing(self.store.db.execute(query, parameters)) as found:
            for row in map(self._with_lines, found):
                max_bytes -= len(row[1]) + len(row[2]) + 1
                if max_bytes < 0 and rows:
                    break
                rows.append(row)
        return rows

    def _with_lines(self, row: Row) -> Row:
        id_, opener, closer, *rest = row
        lines = dict(read_lines(self.store, filter(None, (opener, closer))))
        return id_, lines.get(opener, b""), lines.get(closer, b""), *rest
