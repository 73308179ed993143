"""The tables that cannot be made again from the lines, and the `events` view. The rest is in `derived`.

Times are microseconds since the epoch. A span's id is that of its first event, and a session's key
that of the first event stored for it. Event ids rise and are never reused.
"""

from enum import IntEnum

APPLICATION_ID = int.from_bytes(b"aEye")
VERSION = 3
LOCK_OUT = "this_store_was_upgraded_to_3_so_restart_agenteye"  # A function that older releases lack.


class Origin(IntEnum):
    """Where an event is from. Destinations get only those that were recorded."""

    RECORDED = 0  # Here, or by a sender.
    IMPORTED = 1  # From a file that a user has named.
    PROVISIONAL = 2  # From a trace or log that may go on. It is withdrawn, and its final form gets a new id.


# Conditions on `event_rows`.
IS_RECORDED = f"origin = {Origin.RECORDED}"
IS_FINAL = f"origin != {Origin.PROVISIONAL}"

# Events of other types have an index and labels, since a scan would take long to find enough of them.
EVERYDAY_TYPES = ("model_request", "model_response", "tool_use", "tool_result", "agent_start", "agent_end")
IS_UNCOMMON = " AND ".join(f"type != '{type_}'" for type_ in EVERYDAY_TYPES)


def iso(micros: str) -> str:
    """An expression that writes a time as events do, and 0 as NULL."""
    seconds = f"strftime('%Y-%m-%dT%H:%M:%S', nullif({micros}, 0) / 1000000, 'unixepoch')"
    return f"{seconds} || printf('.%06dZ', {micros} % 1000000)"


EVENT_ROWS = f"""
CREATE TABLE event_rows (
    id INTEGER PRIMARY KEY, session INTEGER, at INTEGER, origin INTEGER,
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

# See `destinations/changes.py`.
CHANGES = """
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, view TEXT, row INTEGER, session INTEGER, at INTEGER,
    removed_from TEXT  -- If the row is gone, its session's id.
);

-- What trimming has taken from the totals of a session, or of one of its turns, as JSON. A copy keeps that.
CREATE TABLE trimmed_totals (
    session INTEGER, turn INTEGER, totals TEXT, PRIMARY KEY (session, turn)
) WITHOUT ROWID;
"""

HELD_SPANS = """
-- Spans as they came, content included, for as long as more of their trace may come.
CREATE TABLE held_spans (id INTEGER PRIMARY KEY, trace INTEGER, spans BLOB);
CREATE INDEX held_spans_by_trace ON held_spans (trace);
"""

TRACES = """
-- The columns are the fields of `Trace`. A row outlives its spans, so that a resend is still known as one.
CREATE TABLE traces (
    id INTEGER PRIMARY KEY, trace_id TEXT UNIQUE, state TEXT, has_root INTEGER, merged_into INTEGER,
    held_spans INTEGER, held_bytes INTEGER, shown_spans INTEGER, earlier_session TEXT,
    ended_at INTEGER, received_at INTEGER, rests_until INTEGER, wake_at INTEGER,
    span_keys BLOB, final_events BLOB
);
CREATE INDEX waking_traces ON traces (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX merged_traces ON traces (merged_into) WHERE merged_into IS NOT NULL;

-- The sessions in which a trace has events. `provisional` lists the marks of those that are not final.
CREATE TABLE trace_sessions (
    trace INTEGER, session_id TEXT, has_final INTEGER, provisional BLOB, PRIMARY KEY (trace, session_id)
) WITHOUT ROWID;
CREATE INDEX traces_by_session ON trace_sessions (session_id);

-- The model calls among the held spans, by which two traces are found to tell of one call.
CREATE TABLE held_calls (
    trace INTEGER, started_ns INTEGER, ended_ns INTEGER, library TEXT, is_root INTEGER, evidence BLOB,
    fit INTEGER,  -- How well it fits the twin that it has in another trace, or 0 without one.
    PRIMARY KEY (trace, started_ns, ended_ns)
) WITHOUT ROWID;
CREATE INDEX held_calls_by_end ON held_calls (ended_ns, library);
CREATE INDEX held_root_calls ON held_calls (ended_ns, library) WHERE is_root;
"""

# See the package `deletion`. A digest stands for an id, and does not give it back.
DELETIONS = """
CREATE TABLE deletions (
    digest INTEGER, last_event INTEGER, kind TEXT, at INTEGER, until INTEGER,
    PRIMARY KEY (digest, last_event, kind)
) WITHOUT ROWID;

CREATE TABLE tombstones (
    digest INTEGER PRIMARY KEY, erased_at INTEGER, knows_parts INTEGER, open_runs INTEGER, reopened_at INTEGER
);
CREATE TABLE erased_parts (digest INTEGER PRIMARY KEY);

-- What was taken from coding agents' logs, so that it is not taken again once it is deleted.
CREATE TABLE log_files (
    path INTEGER PRIMARY KEY, stamp TEXT, kept INTEGER, log INTEGER, parent INTEGER
);
CREATE TABLE log_steps (span INTEGER PRIMARY KEY, session INTEGER, stored INTEGER, with_content INTEGER);

-- How a session began, once its first events may have been trimmed. Derivation starts from this.
CREATE TABLE beginnings (
    session INTEGER PRIMARY KEY, environment TEXT, agent_id TEXT, started_at INTEGER, fields TEXT
);

-- See `derivation/backlog.py`.
CREATE TABLE backlog (
    session INTEGER PRIMARY KEY, derived_until INTEGER, last_sent INTEGER, held_until INTEGER,
    same_until INTEGER, unsent_changes TEXT
);
CREATE TRIGGER repeated_change BEFORE INSERT ON changes
WHEN NEW.view != 'events' AND (SELECT same_until FROM backlog WHERE session = NEW.session)
BEGIN SELECT RAISE(IGNORE); END;
"""

VIEWS = f"""
CREATE VIEW events AS
SELECT e.id, {iso("e.at")} AS timestamp, s.session_id, e.agent_id, e.type, e.environment,
    e.origin = {Origin.IMPORTED} AS imported, e.origin = {Origin.PROVISIONAL} AS provisional,
    agenteye_line(e.session, e.id) AS line
FROM event_rows e JOIN session_rows s ON s.key = e.session;
"""
