"""Keep each session's records in compressed blocks, in the order of their events' ids.

No block holds text of two sessions. Records that arrive a few at a time get small blocks of their own,
which are packed into one when a turn ends or there are enough of them.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import accumulate, takewhile
from operator import sub

import orjson
import zstandard

from agenteye._store.bulk import AMONG, Row, json_text

TABLE = """
CREATE TABLE text_blocks (
    first INTEGER PRIMARY KEY,  -- The id of its first record's event.
    session INTEGER,  -- For a shared prompt, the same as `first`.
    size INTEGER,  -- Before compression.
    data BLOB
);
CREATE INDEX blocks_by_session ON text_blocks (session);
"""

BLOCK_BYTES = 256 * 1024
MAX_UNPACKED = 8
_SMALL_BYTES = 1536  # In less text, entropy coding doubles the time and saves a few hundred bytes at most.
_MEDIUM_BYTES = 16 * 1024  # In less, a more thorough search finds no more.
DIVIDER = b"\0"
_AROUND = "SELECT first, data FROM text_blocks WHERE session = ? AND first <= ? ORDER BY first DESC LIMIT 1"

Records = dict[int, bytes]  # By event id, rising.


class Blocks:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._small, self._medium, self._large = (
            zstandard.ZstdCompressor(level=level, write_checksum=True) for level in (-1, 1, 3)
        )
        self._decompress = zstandard.ZstdDecompressor().decompress

    def around(self, session: int, id_: int) -> Records:
        """The records of the block in which this one belongs."""
        row = self._db.execute(_AROUND, (session, id_)).fetchone()
        return self._unpack(*row) if row else {}

    def text_around(self, session: int, id_: int) -> tuple[Iterable[int], bytes]:
        """The same, as their ids and one text, which is quicker to rule out in a search."""
        row = self._db.execute(_AROUND, (session, id_)).fetchone()
        return self._open(*row) if row else ((), b"")

    def texts(self) -> Iterator[tuple[int, Iterable[int], bytes]]:
        """Every block's session, ids and text, newest first."""
        query = "SELECT session, first, data FROM text_blocks ORDER BY first DESC"
        for session, first, data in self._db.execute(query):
            yield session, *self._open(first, data)

    def starts(self, session: int) -> list[int]:
        query = "SELECT first FROM text_blocks WHERE session = ? ORDER BY first"
        return [first for (first,) in self._db.execute(query, [session])]

    def size(self, session: int | None = None) -> int:
        """The compressed bytes of one session's text, or of all."""
        query = "SELECT total(length(data)) FROM text_blocks"
        found = (
            self._db.execute(f"{query} WHERE session = ?", [session]) if session else self._db.execute(query)
        )
        return int(found.fetchone()[0])

    def verify(self) -> None:
        for first, data in self._db.execute("SELECT first, data FROM text_blocks"):
            self._unpack(first, data)

    def take_unpacked(self, session: int, arriving: int, *, turn_ended: bool) -> Records:
        """If it is time to pack the session's small blocks, delete them and return their records."""
        newest = "SELECT first, size FROM text_blocks WHERE session = ? ORDER BY first DESC LIMIT ?"
        rows = self._db.execute(newest, (session, MAX_UNPACKED)).fetchall()
        small = list(takewhile(lambda row: row[1] < BLOCK_BYTES, rows))
        is_full = len(small) == MAX_UNPACKED or arriving + sum(size for _, size in small) >= BLOCK_BYTES
        records: Records = {}
        if small and (turn_ended or is_full):
            taken, since = "FROM text_blocks WHERE session = ? AND first >= ?", (session, small[-1][0])
            for first, data in self._db.execute(f"SELECT first, data {taken} ORDER BY first", since):
                records |= self._unpack(first, data)
            self._db.execute(f"DELETE {taken}", since)
        return records

    def rows(self, session: int, records: Records) -> list[Row]:
        """New rows for the table. All but the last are full."""
        if sum(map(len, records.values())) <= BLOCK_BYTES:
            return [self._pack(session, records)]
        rows = []
        block: Records = {}
        size = 0
        for id_, record in records.items():
            block[id_] = record
            size += len(record)
            if size >= BLOCK_BYTES:
                rows.append(self._pack(session, block))
                block, size = {}, 0
        return [*rows, self._pack(session, block)] if block else rows

    def delete_some(self, sessions: list[int], most_bytes: int) -> bool:
        """Delete about so many compressed bytes of some sessions' text. Return whether more may be left."""
        query = f"SELECT first, length(data) FROM text_blocks WHERE session {AMONG}"
        doomed = []
        with closing(self._db.execute(query, [json_text(sessions)])) as blocks:
            for first, size in blocks:
                doomed.append(first)
                most_bytes -= size
                if most_bytes <= 0:
                    break
        self._db.execute(f"DELETE FROM text_blocks WHERE first {AMONG}", [json_text(doomed)])
        return most_bytes <= 0

    def rewrite(self, session: int, first: int, records: Records) -> None:
        self._db.execute("DELETE FROM text_blocks WHERE first = ?", [first])
        if records:
            self._db.execute("INSERT INTO text_blocks VALUES (?, ?, ?, ?)", self._pack(session, records))

    def _pack(self, session: int, records: Records) -> Row:
        ids = list(records)
        gaps = orjson.dumps(list(map(sub, ids[1:], ids)))
        text = DIVIDER.join([gaps, *records.values()])
        size = len(text)
        zstd = self._small if size < _SMALL_BYTES else self._medium if size < _MEDIUM_BYTES else self._large
        return ids[0], session, size, bytearray(zstd.compress(text))  # sqlite3 binds it faster than bytes.

    def _unpack(self, first: int, data: bytes) -> Records:
        ids, text = self._open(first, data)
        return dict(zip(ids, text.split(DIVIDER), strict=True))

    def _open(self, first: int, data: bytes) -> tuple[Iterable[int], bytes]:
        try:
            gaps, _, text = self._decompress(data).partition(DIVIDER)
        except (zstandard.ZstdError, TypeError):
            raise sqlite3.DatabaseError(f"the text of event {first} fails its checksum") from None
        return accumulate(orjson.loads(gaps), initial=first), text
