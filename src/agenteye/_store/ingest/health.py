"""How the folder and the store are doing."""

from contextlib import suppress
from typing import Any

from agenteye._store.database import Store
from agenteye._store.ingest.indexing import spool_files
from agenteye._store.schema import iso


def overview(store: Store) -> dict[str, Any]:
    """The backlog is what waits in the spool for a collector."""
    files, size = spool_files(store), 0
    for name in files:
        with suppress(OSError):
            size += (store.events_dir / name).stat().st_size
    counts = store.rows(f"""
        SELECT count(*) AS sessions, ifnull(sum(events), 0) AS events,
            {iso("min(started_at)")} AS first_event_at, {iso("max(last_at)")} AS last_event_at
        FROM session_rows""")
    return {
        "folder": str(store.base_dir),
        "backlog_files": len(files),
        "backlog_bytes": size,
        "store_bytes": store.size(),
        **next(counts),
        "rejected_lines": rejected_count(store),
        "refused_as_erased": store.value("SELECT value FROM meta WHERE name = 'refused'") or 0,
    }


def rejected_count(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM rejected_lines"))


def rejected_lines(
    store: Store, *, limit: int = -1, offset: int = 0, most_bytes: int = 2**30
) -> list[dict[str, Any]]:
    """The lines that are no events, newest first."""
    query = f"""
        SELECT source, line_number, reason, {iso("seen_at")} AS seen_at, substr(line, 1, ?) AS line
        FROM rejected_lines ORDER BY rowid DESC LIMIT ? OFFSET ?"""
    rows = store.rows(query, most_bytes, limit, offset)
    return [row | {"line": (row["line"] or b"").decode(errors="backslashreplace")} for row in rows]
