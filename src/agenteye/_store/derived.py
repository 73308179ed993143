"""The tables that are derived from the lines, and the views of them that users may rely on.

Expressions here are over `session_rows s`, `turn_rows t`, `span_rows p` and `score_rows c`. In the tables, 0
and '' stand for nothing wherever that is common, since sqlite3 binds None slowly; the views give NULL.
"""

import sqlite3

from agenteye._store import statuses
from agenteye._store.bulk import AMONG, json_text, run_script
from agenteye._store.schema import iso

# Raise it with any change to these tables, to a checkpoint's fields or to what is derived from an event,
# findings included. Every session is then derived again from its lines.
RULES_VERSION = 7

# The columns of sessions and turns that add up their steps.
TOTALS = {
    "model_calls": "sum(p.kind = 'model')",
    "tool_calls": "sum(p.kind = 'tool')",
    "errors": "sum(p.counted)",
    "fresh_tokens": "ifnull(sum(p.fresh_tokens), 0)",
    "output_tokens": "ifnull(sum(p.output_tokens), 0)",
    "cache_read_tokens": "ifnull(sum(p.cache_read_tokens), 0)",
    "cache_write_tokens": "ifnull(sum(p.cache_write_tokens), 0)",
    "calls_with_usage": "sum(p.has_usage)",
    "priced_calls": "count(p.cost) - sum(p.partly_priced)",
    "cost": "total(round(p.cost * 1e12)) / 1e12",  # Whole numbers add up with no rounding error.
}


def _scores(condition: str) -> str:
    return f"""(SELECT json_group_object(name, mean) FROM (
        SELECT name, avg(value) AS mean FROM score_rows WHERE {condition} AND value IS NOT NULL GROUP BY name
    ))"""


def total_columns(row: str) -> str:
    return f"""{row}.model_calls, {row}.tool_calls, {row}.errors,
    {row}.fresh_tokens + {row}.cache_read_tokens + {row}.cache_write_tokens AS input_tokens,
    {row}.cache_read_tokens, {row}.cache_write_tokens, {row}.output_tokens,
    iif({row}.cost > 0 OR {row}.priced_calls = {row}.model_calls, {row}.cost, NULL) AS cost_usd,
    {row}.calls_with_usage - {row}.priced_calls AS calls_without_price,
    {row}.model_calls - {row}.calls_with_usage AS calls_without_usage"""


SPAN_DIED = statuses.died("p")
SPAN_STATUS, TURN_STATUS, SESSION_STATUS = statuses.of_span(), statuses.of_turn(), statuses.of_session()

SESSION_COLUMNS = f"""
    s.session_id, {SESSION_STATUS} AS status, s.environment, s.agent_id, s.goal,
    {iso("s.started_at")} AS started_at, {iso("s.last_at")} AS last_event_at,
    s.duration_ms, s.waiting_ms, {iso("s.waiting_since")} AS waiting_since,
    s.turns, s.failed_turns, s.events, {total_columns("s")}, s.fields,
    (SELECT outcome FROM span_rows WHERE id = s.latest_turn) AS outcome,
    {_scores("session = s.key")} AS scores"""

# A turn's agent, environment, fields and outcome are those of its root step.
TURN_TABLES = "turn_rows t JOIN span_rows p ON p.id = t.id JOIN session_rows s ON s.key = t.session"
TURN_COLUMNS = f"""
    t.id, s.session_id, t.span_id, p.agent_id, p.environment, {TURN_STATUS} AS status, p.outcome,
    {iso("t.started_at")} AS started_at, iif(t.status = 'running', NULL, {iso("t.last_at")}) AS ended_at,
    t.duration_ms, t.waiting_ms, t.input, t.output, {total_columns("t")},
    p.fields, {_scores("turn = t.id")} AS scores,
    nullif(t.input_event, 0) AS input_event_id, nullif(t.output_event, 0) AS output_event_id"""

# A step that `oversight` lists, and its time there. Both are also an index's, so they name no table.
_DENIALS = ("deny", "denied", "reject", "block", "refus", "declin", "disallow", "forbid", "veto")
_IS_DENIAL = " OR ".join(f"outcome LIKE '{word}%'" for word in _DENIALS)
_HUMAN_KINDS = "('human', 'human_input', 'pause', 'agent_resume', 'human_pause', 'human_interrupt')"
# SQLite builds that list anew for each row that it stores, so the common kinds are ruled out first.
IS_DECISION = f"""kind != 'model' AND kind != 'tool' AND kind != 'agent'
    AND (kind IN {_HUMAN_KINDS} OR (kind = 'hook' AND ({_IS_DENIAL})))"""
DECIDED_AT = "max(started_at, ended_at)"

_COUNTS = ("p.fresh_tokens", "p.output_tokens", "p.cache_read_tokens", "p.cache_write_tokens")
_FRESH, _OUTPUT, _READ, _WRITE = (f"ifnull({count}, 0)" for count in _COUNTS)
_HAS_COUNTS = f"coalesce({', '.join(_COUNTS)}) IS NOT NULL"
# A call that failed has only the name that was asked for. If one model always answers to that, it is meant.
SPAN_MODEL = """iif(p.status = 'success' OR p.model IS NULL, p.model, ifnull(
    (SELECT min(answered) FROM model_names WHERE asked = p.model GROUP BY asked HAVING count(*) = 1),
    p.model))"""
SPAN_NAME = f"ifnull({SPAN_MODEL}, p.name)"  # By which calls are counted.
SPAN_COLUMNS = f"""
    p.id, nullif(p.parent, 0) AS parent_id, nullif(p.turn, 0) AS turn_id, s.session_id,
    p.agent_id, p.environment, p.kind, p.name, {SPAN_STATUS} AS status,
    {iso("p.started_at")} AS started_at, {iso("p.ended_at")} AS ended_at,
    nullif(p.duration_ms, -1) AS duration_ms,
    iif({SPAN_DIED}, 'the process died', p.error) AS error, p.counted AS errors,
    iif({_HAS_COUNTS}, {_FRESH} + {_READ} + {_WRITE}, NULL) AS input_tokens,
    iif({_HAS_COUNTS}, {_READ}, NULL) AS cache_read_tokens,
    iif({_HAS_COUNTS}, {_WRITE}, NULL) AS cache_write_tokens,
    iif({_HAS_COUNTS}, {_OUTPUT}, NULL) AS output_tokens, p.cost AS cost_usd,
    nullif(p.opener, 0) AS opener_id, nullif(p.closer, 0) AS closer_id,
    nullif(p.span_id, '') AS span_id, nullif(p.parent_span_id, '') AS parent_span_id, p.fields,
    {SPAN_MODEL} AS model, nullif(p.stop_reason, '') AS stop_reason,
    p.outcome, p.approver, {SPAN_DIED} AS died,
    coalesce(p.cache_read_tokens, p.cache_write_tokens) IS NOT NULL AS cache_reported,
    p.partly_priced, p.earlier_fields, p.retry IS NOT NULL AS retried, p.retry AS retry_id"""

SCORE_COLUMNS = f"""
    c.id, s.session_id, nullif(c.span_id, '') AS span_id, nullif(c.turn, 0) AS turn_id,
    nullif(c.span, 0) AS step_id, c.name, c.value, c.category, nullif(c.source, '') AS source, c.comment,
    {iso("c.at")} AS timestamp"""

_TOTAL_DEFINITIONS = ", ".join(
    f"{name} {'REAL' if name == 'cost' else 'INTEGER'} DEFAULT 0" for name in TOTALS
)

TABLES = f"""
CREATE TABLE span_rows (
    id INTEGER PRIMARY KEY, session INTEGER, position INTEGER, kind TEXT, name TEXT,
    agent_id TEXT, environment TEXT, parent INTEGER, turn INTEGER, opener INTEGER, closer INTEGER,
    started_at INTEGER, ended_at INTEGER, duration_ms NUMERIC, status TEXT, counted INTEGER DEFAULT 0,
    span_id TEXT, parent_span_id TEXT, fields TEXT,
    pending INTEGER,  -- Lacks its opener or its closer, and is not in the outbox yet.
    model TEXT, provider TEXT, stop_reason TEXT, has_usage INTEGER DEFAULT 0,
    fresh_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    usage_details TEXT, cost REAL, partly_priced INTEGER DEFAULT 0, bill INTEGER,
    error TEXT, error_key INTEGER, outcome TEXT, approver TEXT, earlier_fields TEXT, retry INTEGER
);
CREATE INDEX spans_by_parent ON span_rows (session, parent, started_at);
CREATE INDEX spans_by_end ON span_rows (ended_at);
-- Four digits of an id narrow a session down to a few rows, and take a quarter of the room.
CREATE INDEX spans_by_span_id ON span_rows (session, substr(span_id, -4)) WHERE span_id != '';
CREATE INDEX bills ON span_rows (session, bill) WHERE bill IS NOT NULL;
CREATE INDEX open_spans ON span_rows (session, turn) WHERE status = 'open';
CREATE INDEX pending_spans ON span_rows (started_at) WHERE pending;
CREATE INDEX decisions ON span_rows ({DECIDED_AT}) WHERE {IS_DECISION};
CREATE INDEX failures ON span_rows (ended_at) WHERE counted;
CREATE INDEX waits ON span_rows (ended_at, started_at) WHERE kind IN {statuses.WAITS};

CREATE TABLE turn_rows (
    id INTEGER PRIMARY KEY, session INTEGER, span_id TEXT, status TEXT, started_at INTEGER, last_at INTEGER,
    duration_ms NUMERIC, waiting_ms NUMERIC, {_TOTAL_DEFINITIONS},
    input_event INTEGER, output_event INTEGER, input TEXT, output TEXT,
    is_final INTEGER, is_answered INTEGER, waits TEXT  -- What else work that resumes it needs to know.
);
CREATE INDEX turns_by_start ON turn_rows (started_at);
CREATE INDEX turns_by_activity ON turn_rows (last_at);
CREATE INDEX turns_by_session ON turn_rows (session, span_id);

-- A session that has only scores, or has yet to be derived, has a row with 0 events and is in no list.
CREATE TABLE session_rows (
    key INTEGER PRIMARY KEY, session_id TEXT UNIQUE, started_at INTEGER, last_at INTEGER,
    revision INTEGER DEFAULT 0,  -- Rises across the store, whenever anything derived of this session changes.
    status TEXT DEFAULT '', waiting_since INTEGER DEFAULT 0, paused_at INTEGER DEFAULT 0,
    latest_turn INTEGER DEFAULT 0, duration_ms INTEGER DEFAULT 0, waiting_ms INTEGER DEFAULT 0,
    events INTEGER DEFAULT 0, turns INTEGER DEFAULT 0, failed_turns INTEGER DEFAULT 0, {_TOTAL_DEFINITIONS},
    environment TEXT, agent_id TEXT, fields TEXT DEFAULT '{{}}', goal TEXT
);
CREATE INDEX sessions_by_start ON session_rows (started_at);
CREATE INDEX sessions_by_activity ON session_rows (last_at);
CREATE INDEX waiting_sessions ON session_rows (waiting_since) WHERE waiting_since;

-- The latest score of each target, name and source. `span` and `turn` are 0 until the target has arrived.
CREATE TABLE score_rows (
    id INTEGER PRIMARY KEY, session INTEGER, span_id TEXT, name TEXT, source TEXT, at INTEGER,
    value REAL, category TEXT, comment TEXT, span INTEGER DEFAULT 0, turn INTEGER DEFAULT 0,
    better TEXT, given_in TEXT,
    UNIQUE (session, span_id, name, source)
);
CREATE INDEX scores_by_name ON score_rows (name, at);
CREATE INDEX directed_scores ON score_rows (name, at) WHERE better IS NOT NULL;
CREATE INDEX scores_by_turn ON score_rows (turn, session);
-- When a score was last taken back. It is kept, since the score itself may arrive later.
CREATE TABLE score_withdrawals (
    session INTEGER, span_id TEXT, name TEXT, source TEXT, at INTEGER, UNIQUE (session, span_id, name, source)
);

-- Which sessions hold each environment, agent_id, approver, uncommon event type and custom field value.
CREATE TABLE labels (
    name TEXT, value TEXT, session INTEGER, PRIMARY KEY (name, value, session)
) WITHOUT ROWID;
CREATE INDEX labels_by_session ON labels (session);  -- `serve` deletes a session when it learns its real id.

CREATE TABLE checkpoints (
    session INTEGER, number INTEGER, at INTEGER, state BLOB, is_kept INTEGER, PRIMARY KEY (session, number)
);
-- Turns as they were before later work resumed them, for a replay that goes back to `since` or further.
CREATE TABLE turn_history (
    session INTEGER, since INTEGER, turn INTEGER, state TEXT, PRIMARY KEY (session, since, turn)
) WITHOUT ROWID;

-- What `diagnose` found, as JSON. A cache, which holds while the session keeps this revision.
CREATE TABLE finding_rows (session INTEGER PRIMARY KEY, revision INTEGER, findings TEXT);

-- Which models have answered to each name that was asked for. All names are canonical.
CREATE TABLE model_names (asked TEXT, answered TEXT, PRIMARY KEY (asked, answered)) WITHOUT ROWID;

-- The prices by which the stored calls were priced.
CREATE TABLE model_prices (
    model TEXT NOT NULL, provider TEXT NOT NULL, billed_by TEXT NOT NULL, prices TEXT,
    PRIMARY KEY (model, provider, billed_by)
) WITHOUT ROWID;

INSERT OR REPLACE INTO meta VALUES ('rules', {RULES_VERSION}), ('prices', '');
INSERT OR IGNORE INTO meta VALUES ('revision', 0);

-- The processes that wrote events. A death cannot be derived again, so `rebuild` keeps this table.
CREATE TABLE IF NOT EXISTS writers (id INTEGER PRIMARY KEY, name TEXT UNIQUE, died INTEGER);
"""

VIEWS = f"""
CREATE VIEW spans AS SELECT {SPAN_COLUMNS} FROM span_rows p JOIN session_rows s ON s.key = p.session;

CREATE VIEW turns AS SELECT {TURN_COLUMNS} FROM {TURN_TABLES};

CREATE VIEW sessions AS SELECT {SESSION_COLUMNS} FROM session_rows s WHERE s.events > 0;

CREATE VIEW scores AS SELECT {SCORE_COLUMNS} FROM score_rows c JOIN session_rows s ON s.key = c.session;
"""

# The tables with a column `session`, and the key of each. None refers to one that comes before it.
BY_SESSION = {
    "finding_rows": "rowid",
    "checkpoints": "rowid",
    "turn_history": "session, since, turn",
    "score_rows": "rowid",
    "score_withdrawals": "rowid",
    "turn_rows": "rowid",
    "span_rows": "rowid",
    "labels": "name, value, session",
}


def has_span_id(span_id: str) -> str:
    """A condition on `p` that, with one on its session, lets SQLite use the index of span ids."""
    # Without the unary plus, SQLite puts the given id in place of the column, and then misses the index.
    return f"p.span_id != '' AND substr(p.span_id, -4) = substr({span_id}, -4) AND +p.span_id = {span_id}"


def delete_some(db: sqlite3.Connection, table: str, sessions: list[int], most: int) -> int:
    """Delete some of the sessions' rows in a table of `BY_SESSION`, and return how many."""
    key = BY_SESSION[table]
    some = f"SELECT {key} FROM {table} WHERE session {AMONG} LIMIT ?"
    return db.execute(f"DELETE FROM {table} WHERE ({key}) IN ({some})", (json_text(sessions), most)).rowcount


def next_revision(db: sqlite3.Connection) -> int:
    db.execute("UPDATE meta SET value = value + 1 WHERE name = 'revision'")
    return int(db.execute("SELECT value FROM meta WHERE name = 'revision'").fetchone()[0])


def mark_changed(db: sqlite3.Connection, keys: str, *parameters: object) -> None:
    """Give a new revision to the sessions whose keys a query selects."""
    db.execute(
        f"UPDATE session_rows SET revision = ? WHERE key IN ({keys})", (next_revision(db), *parameters)
    )


def rebuild(db: sqlite3.Connection) -> None:
    """In a transaction, replace the tables of older rules by empty ones, for `upkeep.catch_up` to fill."""
    db.execute("CREATE TABLE kept_sessions AS SELECT key, session_id, started_at, last_at FROM session_rows")
    for view in "spans", "turns", "sessions", "scores":
        db.execute(f"DROP VIEW IF EXISTS {view}")
    prices_of_store_1 = "tariffs"
    for table in (*BY_SESSION, "session_rows", "model_names", "model_prices", prices_of_store_1):
        db.execute(f"DROP TABLE IF EXISTS {table}")
    run_script(db, TABLES + VIEWS)
    db.execute("INSERT INTO session_rows (key, session_id, started_at, last_at) SELECT * FROM kept_sessions")
    db.execute("DROP TABLE kept_sessions")
