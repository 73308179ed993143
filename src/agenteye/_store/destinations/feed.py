"""Read a destination's records, and note how far it has got."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from agenteye._store.database import Store
from agenteye._store.destinations import changes, cursors

Row = tuple[Any, ...]  # A record's id, its size, and the other columns of its kind of feed.


class Refusal(NamedTuple):
    record: int
    reason: str
    counted: bool = True


class Feed:
    """One destination's place among the records. It moves in memory, and on disk at each `save`."""

    def __init__(self, store: Store, destination: int) -> None:
        self.store = store
        self._id = destination
        state = f"SELECT kind, cursor, last_error, {changes.FOLLOWED_UP} FROM destinations d WHERE id = ?"
        # The last is a number by which `Destination.follow_up` knows how far it has got.
        kind, self.cursor, self.error, self.followed_up = store.db.execute(state, [destination]).fetchone()
        self.kind = cursors.FEEDS[kind]
        self._select = f"SELECT {', '.join(['id', 'size', *self.kind.columns])} FROM {self.kind.records}"
        self._set_aside = cursors.set_aside(kind)
        self._saved = self.cursor, self.error, self.followed_up
        self._cleared: list[int] = []
        self._refusals: list[Refusal] = []
        store.db.execute("PRAGMA synchronous = NORMAL")  # A save that a power cut undoes costs only a resend.

    def newest(self) -> int:
        return int(self.store.value(f"SELECT ifnull(max(id), 0) FROM {self.kind.table}"))

    def next_batch(self, max_bytes: int, max_rows: int) -> tuple[list[Row], int]:
        """The rows after the cursor, and where the cursor will be once they are settled."""
        newest = max(self.cursor, self.newest())
        rows = self._batch("id > ? AND id <= ?", (self.cursor, newest), max_bytes, max_rows)
        return rows, rows[-1][0] if rows else newest

    def set_aside_batch(self, after: int, max_bytes: int, max_rows: int) -> list[Row]:
        chosen = f"""id IN (
            SELECT record FROM {self._set_aside} AND record > ? ORDER BY record LIMIT ?)"""
        return self._batch(chosen, (self._id, after, max_rows), max_bytes, max_rows)

    def nearest(self, record: int) -> list[Row]:
        """The last row up to this id that has not been set aside, if there is one."""
        query = f"""
            {self._select} WHERE id <= ?
            AND NOT EXISTS (SELECT 1 FROM set_aside WHERE destination = ? AND record = id)
            ORDER BY id DESC LIMIT 1"""
        return self.store.db.execute(query, (record, self._id)).fetchall()

    def settle(self, refusals: Iterable[Refusal], *, retried: Iterable[int] = ()) -> None:
        self._cleared += retried
        self._refusals += refusals

    def save(self) -> None:
        """If this fails, as on a full disk, the next call makes up for it."""
        state = self.cursor, self.error, self.followed_up
        if state == self._saved and not self._cleared and not self._refusals:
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
            db.execute("REPLACE INTO meta VALUES (?, ?)", (f"followed up by {self._id}", self.followed_up))
        self._saved, self._cleared, self._refusals = state, [], []

    def _batch(self, condition: str, parameters: Sequence[int], max_bytes: int, max_rows: int) -> list[Row]:
        """A row that is larger than `max_bytes` comes alone."""
        query = f"{self._select} WHERE {condition} ORDER BY id LIMIT {max_rows}"
        rows: list[Row] = []
        with closing(self.store.db.execute(query, parameters)) as found:
            for row in found:
                max_bytes -= row[1] + 1
                if max_bytes < 0 and rows:
                    break
                rows.append(row)
        return rows
