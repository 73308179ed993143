"""Look for deleted text in a folder. It is compressed, so searching for its words could never find it."""

import sqlite3
from contextlib import closing


def fingerprints(home, session_id):
    """Samples of the bytes in which a session's text is stored now."""
    query = "SELECT data FROM text_blocks JOIN session_rows ON key = session WHERE session_id = ?"
    with closing(sqlite3.connect(home / "store.db")) as db:
        blocks = [data for (data,) in db.execute(query, [session_id])]
    return {data[start : start + 48] for data in blocks for start in range(len(data) - 48, 0, -1000)}


def traces(home, samples):
    """Those of the samples that are anywhere in the store's files."""
    files = [path.read_bytes() for path in home.glob("store.db*")]
    return {sample for sample in samples if any(sample in data for data in files)}
