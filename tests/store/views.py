"""Read the SQL views as any SQLite client does, without agenteye's own connection."""

import json
import sqlite3
from contextlib import closing

from tests.kit import indexed

_JSON = ("fields", "earlier_fields", "scores")


def view(home, name, *files):
    """The rows of a view, oldest first, after indexing each list of events as a file of its own."""
    indexed(home, *files).close()
    with closing(sqlite3.connect(home / "store.db")) as db:
        db.row_factory = sqlite3.Row
        order = "timestamp" if name == "scores" else "started_at"
        rows = [dict(row) for row in db.execute(f"SELECT * FROM {name} ORDER BY {order}")]
    return [row | {name: json.loads(row[name]) for name in _JSON if row.get(name)} for row in rows]
