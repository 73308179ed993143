"""Keep once the system prompt and tools with which several sessions begin.

They are stored as a line of their own, with a negative id, in a block that belongs to no session. A session's
first request is based on it, and it is erased with the last session that is.
"""

import hashlib
import sqlite3
from collections.abc import Collection

from agenteye._store.bulk import AMONG, insert, json_text
from agenteye._store.text import deltas
from agenteye._store.text.blocks import Blocks
from agenteye._store.text.deltas import Link
from agenteye._store.text.prompts import CutLine

TABLE = """
CREATE TABLE prompt_uses (
    digest BLOB,
    block INTEGER,  -- 0 for the first session to use a prompt, which keeps it in its own text.
    session INTEGER,
    PRIMARY KEY (digest, block, session)
) WITHOUT ROWID;
CREATE INDEX prompts_by_session ON prompt_uses (session);
"""

_MIN_BYTES = 2048


class SharedPrompts:
    def __init__(self, db: sqlite3.Connection, blocks: Blocks) -> None:
        self._db = db
        self._blocks = blocks

    def base_for(self, session: int, id_: int, line: CutLine) -> Link | None:
        """The base for a session's first request, if another session has had the same instructions."""
        prompt = CutLine(b"", b"", line.instructions())
        if prompt.size() < _MIN_BYTES:
            return None
        digest = hashlib.sha256(b"\0".join(prompt.parts)).digest()[:16]
        known = "SELECT min(block) FROM prompt_uses WHERE digest = ?"
        (block,) = self._db.execute(known, [digest]).fetchone()
        if block == 0:
            block = -id_
            record, _ = deltas.encode(block, prompt, prompt.size(), None)
            insert(self._db, "text_blocks", self._blocks.rows(block, {block: record}))
        self._db.execute("INSERT OR IGNORE INTO prompt_uses VALUES (?, ?, ?)", (digest, block or 0, session))
        return Link(block, prompt, cost=0) if block else None

    def release(self, sessions: list[int], still_used: Collection[int] = ()) -> None:
        """These sessions need no shared blocks any more, apart from some."""
        uses = f"FROM prompt_uses WHERE session {AMONG} AND block NOT {AMONG}"
        chosen = json_text(sessions), json_text(list(still_used))
        released = self._db.execute(f"SELECT digest, block {uses}", chosen).fetchall()
        self._db.execute(f"DELETE {uses}", chosen)
        erase = """DELETE FROM text_blocks WHERE first = ?2
            AND NOT EXISTS (SELECT 1 FROM prompt_uses WHERE digest = ?1 AND block = ?2)"""
        self._db.executemany(erase, set(released))
