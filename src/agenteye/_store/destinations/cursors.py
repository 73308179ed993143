"""What each destination has had, and what it still needs.

A destination follows a feed of records by cursor. Everything up to the cursor was either
delivered or set aside.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from agenteye._base.quantities import now
from agenteye._base.wording import plural
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.destinations import changes
from agenteye._store.schema import IS_RECORDED

if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Sequence

    from agenteye._store.database import Store


class FeedKind(NamedTuple):
    """The records that one kind of destination follows."""

    unit: str  # What users call a record.
    table: str  # Its ids rise, and are the records' ids.
    # A subquery with each record's `id`, its `session`'s key, the time `at` which it could first be sent,
    # its `size` in bytes, and any other `columns` that the destination needs to encode it.
    records: str
    columns: tuple[str, ...] = ()


FEEDS = {
    "forward": FeedKind(
        unit="event",
        table="event_rows",
        records=f"(SELECT id, session, at, size FROM event_rows WHERE {IS_RECORDED})",
    ),
    "otlp": FeedKind(
        unit="span",
        table="outbox",
        records="""(
            SELECT o.*, e.session, max(o.started_at, o.ended_at) AS at,
                e.size + ifnull((SELECT size FROM event_rows WHERE id = o.opener AND o.closer), 0) AS size
            FROM outbox o CROSS JOIN event_rows e ON e.id = iif(o.closer, o.closer, o.opener))""",
        columns=("opener", "closer", "span", "parent", "turn", "started_at", "ended_at"),
    ),
    changes.KIND: FeedKind(
        unit="change",
        table="changes",
        records="""(
            SELECT *, iif(view = 'events', ifnull((SELECT size FROM event_rows WHERE id = row), 0), 0) AS size
            FROM changes)""",
        columns=("view", "row", "at", "removed_from"),
    ),
}

NOT_IN_USE = "no longer given to the collector; `agenteye collect --forget NAME` retires it"

# The spans `p` that are not in the outbox yet, apart from open waits.
_UNFINISHED = f"""span_rows p CROSS JOIN event_rows e ON e.id = p.id
    WHERE p.pending AND e.{IS_RECORDED} AND (p.ended_at OR p.kind NOT IN ('human', 'pause'))"""
_PROVISIONAL = """traces CROSS JOIN trace_sessions ON trace = id CROSS JOIN session_rows USING (session_id)
    WHERE wake_at IS NOT NULL AND provisional IS NOT NULL"""


def register(store: Store, wanted: Sequence[tuple[str, str, str]]) -> list[int]:
    """Make these the destinations in use, each a kind, a fingerprint and a name, and return their ids."""
    upsert = """
        INSERT INTO destinations (kind, fingerprint, name) VALUES (?, ?, ?)
        ON CONFLICT (kind, fingerprint) DO UPDATE SET name = excluded.name, in_use = 1"""
    find = "SELECT id FROM destinations WHERE kind = ? AND fingerprint = ?"
    with store.transaction() as db:
        db.execute("UPDATE destinations SET in_use = 0")
        followers = changes.followers(db)
        db.executemany(upsert, wanted)
        changes.resume(db)
        if changes.followers(db) > followers:
            changes.note_every_row(db)
        return [store.value(find, kind, fingerprint) for kind, fingerprint, _ in wanted]


def forget(store: Store, destination: int) -> None:
    with store.transaction() as db:
        db.execute("DELETE FROM set_aside WHERE destination = ?", [destination])
        db.execute("DELETE FROM destinations WHERE id = ?", [destination])
        db.execute("DELETE FROM meta WHERE name = ?", [f"followed up by {destination}"])
        changes.stop_unless_followed(db)


def known(store: Store) -> list[dict[str, Any]]:
    return list(store.rows("SELECT * FROM destinations ORDER BY id"))


def destinations(store: Store) -> list[dict[str, Any]]:
    """Each destination, with how many records it is behind, and by how long."""
    return [progress(store, row) for row in known(store)]


def progress(store: Store, row: dict[str, Any]) -> dict[str, Any]:
    ahead = f"FROM {FEEDS[row['kind']].records} WHERE id > ?"
    oldest = store.value(f"SELECT at {ahead} ORDER BY id", row["cursor"])
    return {
        "name": row["name"],
        "kind": row["kind"],
        "behind": store.value(f"SELECT count(*) {ahead}", row["cursor"]),
        "lag_ms": None if oldest is None else max(0, now() - oldest) // 1000,
        "set_aside": int(store.value(f"SELECT total(counted) FROM {set_aside(row['kind'])}", row["id"])),
        "pending_erasures": _pending_erasures(store, row) if row["kind"] == changes.KIND else 0,
        "last_error": _last_error(store, row),
    }


def unfinished_count(store: Store) -> int:
    return int(store.value(f"SELECT count(*) FROM {_UNFINISHED}"))


def undelivered_since(store: Store) -> dict[int, int]:
    """By key, the sessions of which a destination has yet to get a part, and since when it could have.

    A record that was refused is not waited for.
    """
    queries: list[tuple[str, list[int]]] = []
    for row in known(store):
        queries.append(
            (f"SELECT session, at FROM {FEEDS[row['kind']].records} WHERE id > ?", [row["cursor"]])
        )
        if row["kind"] == "otlp":
            queries.append((f"SELECT p.session, iif(p.ended_at, p.ended_at, ?) FROM {_UNFINISHED}", [now()]))
    if not queries:
        return {}
    queries.append((f"SELECT key, ? FROM {_PROVISIONAL}", [now()]))
    # One statement, so that a record cannot slip from one part to another between two of them.
    union = " UNION ALL ".join(query for query, _ in queries)
    parameters = [value for _, values in queries for value in values]
    return dict(store.db.execute(f"SELECT session, min(at) FROM ({union}) GROUP BY session", parameters))


def recipients(store: Store, sessions: list[int]) -> list[str]:
    """The names of the destinations that have been sent a part of these sessions."""
    return [
        row["name"]
        for row in known(store)
        if store.value(
            f"SELECT 1 FROM {FEEDS[row['kind']].records} WHERE id <= ? AND session {AMONG}",
            row["cursor"],
            json_text(sessions),
        )
    ]


def forget_refusals(db: sqlite3.Connection, deleted: dict[str, list[int]]) -> None:
    """These records, by table, are gone. Count those that were set aside as lost, for `take_losses`."""
    destinations = "SELECT id, kind FROM destinations WHERE id IN (SELECT destination FROM set_aside)"
    for id_, kind in db.execute(destinations).fetchall():
        gone = f"FROM set_aside WHERE destination = ? AND record {AMONG}"
        chosen = id_, json_text(deleted.get(FEEDS[kind].table, []))
        if lost := db.execute(f"SELECT sum(counted) {gone}", chosen).fetchone()[0]:
            count = "INSERT INTO meta VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = value + ?2"
            db.execute(count, (f"lost by {id_}", lost))
        db.execute(f"DELETE {gone}", chosen)


def take_losses(store: Store) -> list[str]:
    """A sentence for each destination whose refused records have been deleted since the last call."""
    sentences = []
    for row in known(store):
        name = f"lost by {row['id']}"
        if lost := store.value("SELECT value FROM meta WHERE name = ?", name):
            store.db.execute("UPDATE meta SET value = value - ? WHERE name = ?", (lost, name))
            records = plural(lost, FEEDS[row["kind"]].unit)
            sentences.append(f"Deleted {records} that {row['name']} had refused, and now never gets.")
    return sentences


def set_aside(kind: str) -> str:
    """A destination's set-aside records, apart from any that were deleted while they were being sent."""
    return f"set_aside CROSS JOIN {FEEDS[kind].records} r ON r.id = record WHERE destination = ?"


def _pending_erasures(store: Store, row: dict[str, Any]) -> int:
    mark = f"SELECT {changes.FOLLOWED_UP} FROM destinations d WHERE d.id = ?"
    query = f"SELECT count(*) FROM changes WHERE id > ({mark}) AND view = '{changes.ERASURE}'"
    return int(store.value(query, row["id"]))


def _last_error(store: Store, row: dict[str, Any]) -> str | None:
    if not row["in_use"]:
        return NOT_IN_USE
    refusal = f"SELECT reason FROM {set_aside(row['kind'])} ORDER BY record DESC"
    error: str | None = row["last_error"] or store.value(refusal, row["id"])
    return error
