"""The tables that cannot be made again from the lines, and the `events` view. The rest is in `derived`.

Times are microseconds since the epoch. A span's id is that of its first event, and a session's key
that of the first event stored for it. Event ids rise and are never reused.
"""

APPLICATION_ID = int.from_bytes(b"aEye")
VERSION = 2
LOCK_OUT = "this_store_was_upgraded_so_restart_agenteye"  # A function that store 1's code lacks.

# Events of other types have an index and labels, since a scan would take long to find enough of them.
EVERYDAY_TYPES = ("model_request", "model_response", "tool_use", "tool_result", "agent_start", "agent_end")
IS_UNCOMMON = " AND ".join(f"type != '{type_}'" for type_ in EVERYDAY_TYPES)


def iso(micros: str) -> str:
    """An expression that writes a time as events do, and 0 as NULL."""
    seconds = f"strftime('%Y-%m-%dT%H:%M:%S', nullif({micros}, 0) / 1000000, 'unixepoch')"
    return f"{seconds} || printf('.%06dZ', {micros} % 1000000)"


EVENT_ROWS = f"""
CREATE TABLE event_rows (
    id INTEGER PRIMARY KEY, session INTEGER, at INTEGER, imported INTEGER,
    type TEXT, agent_id TEXT, environment TEXT,
    writer INTEGER,  -- The process that recorded it, or 0 if that is not known.
    size INTEGER  -- Of the line, in bytes. The line itself is kept by the `text` package.
);
CREATE INDEX events_by_session ON event_rows (session, at);
CREATE INDEX events_by_time ON event_rows (at);
CREATE INDEX uncommon_events ON event_rows (at, type) WHERE {IS_UNCOMMON};
"""

TABLES = f"""
CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES ('last_event', 0), ('prices', '');

-- Spool files that are indexed and still there, with their size and time of change.
-- Of a file that may grow, the rest describes the whole lines that were read.
CREATE TABLE files (
    name TEXT PRIMARY KEY, stamp TEXT NOT NULL, size INTEGER, lines INTEGER, checksum INTEGER
) WITHOUT ROWID;

CREATE TABLE rejected_lines (
    source TEXT, line_number INTEGER, checksum INTEGER, reason TEXT, seen_at INTEGER, line BLOB,
    UNIQUE (source, line_number, checksum)
);

{EVENT_ROWS}

-- Spans in the order in which they finished, as event ids. 0 means none.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, span INTEGER, opener INTEGER, closer INTEGER,
    parent INTEGER, turn INTEGER, started_at INTEGER, ended_at INTEGER,
    UNIQUE (closer, opener)
);
"""

DESTINATIONS = """
CREATE TABLE destinations (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, fingerprint TEXT,
    name TEXT,  -- Its URL, without anything that may be a key.
    cursor INTEGER DEFAULT 0, last_error TEXT,
    in_use INTEGER DEFAULT 1,  -- The latest collector was given it.
    UNIQUE (kind, fingerprint)
);

-- If a destination rejects some of a batch without saying which, all are kept and that many are counted.
CREATE TABLE set_aside (
    destination INTEGER, record INTEGER, counted INTEGER, reason TEXT, PRIMARY KEY (destination, record)
) WITHOUT ROWID;
"""

VIEWS = f"""
CREATE VIEW events AS
SELECT e.id, {iso("e.at")} AS timestamp, s.session_id, e.agent_id, e.type, e.environment, e.imported,
    agenteye_line(e.session, e.id) AS line
FROM event_rows e JOIN session_rows s ON s.key = e.session;
"""
