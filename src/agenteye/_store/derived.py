"""The tables that are derived from the lines, and the views of them that users may rely on."""

from agenteye._store.schema import iso

SILENCE_LIMIT = 3600 * 10**6  # An open session or call that is silent for longer is unfinished.
WAIT_LIMIT = 30 * 86400 * 10**6  # An open wait that is older has expired.

_NOW = "(strftime('%s', 'now') * 1000000)"

# Expressions over `session_rows s` and `span_rows p`.
SESSION_STATUS = f"""CASE
    WHEN s.waiting_since > {_NOW} - {WAIT_LIMIT} THEN 'waiting'
    WHEN s.status = 'running' AND s.last_at < {_NOW} - {SILENCE_LIMIT} THEN 'unfinished'
    ELSE s.status END"""
SPAN_STATUS = f"""CASE
    WHEN p.status != 'open' THEN p.status
    WHEN p.kind IN ('human', 'pause') THEN iif(p.started_at > {_NOW} - {WAIT_LIMIT}, 'waiting', 'unfinished')
    WHEN p.kind = 'agent' AND {SESSION_STATUS} = 'waiting' THEN 'waiting'
    ELSE iif(s.last_at < {_NOW} - {SILENCE_LIMIT}, 'unfinished', 'running') END"""

SESSION_COLUMNS = f"""
    s.session_id, {SESSION_STATUS} AS status, s.environment, s.agent_id, s.goal,
    {iso("s.started_at")} AS started_at, {iso("s.last_at")} AS last_event_at,
    s.duration_ms, s.waiting_ms, {iso("s.waiting_since")} AS waiting_since,
    s.turns, s.failed_turns, s.events, s.model_calls, s.tool_calls, s.errors,
    s.fresh_tokens + s.cache_read_tokens + s.cache_write_tokens AS input_tokens,
    s.cache_read_tokens, s.cache_write_tokens, s.output_tokens,
    iif(s.priced_calls OR NOT s.model_calls, round(s.cost, 12), NULL) AS cost_usd,
    s.calls_with_usage - s.priced_calls AS calls_without_price,
    s.model_calls - s.calls_with_usage AS calls_without_usage,
    s.fields"""
SPAN_COLUMNS = f"""
    p.id, nullif(p.parent, 0) AS parent_id, nullif(p.turn, 0) AS turn_id, s.session_id,
    p.agent_id, p.environment, p.kind, p.name, {SPAN_STATUS} AS status,
    {iso("p.started_at")} AS started_at, {iso("p.ended_at")} AS ended_at,
    nullif(p.duration_ms, -1) AS duration_ms, nullif(p.error, '') AS error, p.counted AS errors,
    p.fresh_tokens + p.cache_read_tokens + p.cache_write_tokens AS input_tokens,
    p.cache_read_tokens, p.cache_write_tokens, p.output_tokens, round(p.cost, 12) AS cost_usd,
    nullif(p.opener, 0) AS opener_id, nullif(p.closer, 0) AS closer_id,
    nullif(p.span_id, '') AS span_id, nullif(p.parent_span_id, '') AS parent_span_id, p.fields"""

TABLES = """
CREATE TABLE span_rows (
    id INTEGER PRIMARY KEY, session INTEGER, kind TEXT, name TEXT, agent_id TEXT, environment TEXT,
    parent INTEGER, turn INTEGER, opener INTEGER, closer INTEGER,
    started_at INTEGER, ended_at INTEGER, duration_ms NUMERIC, status TEXT, error TEXT, counted INTEGER,
    span_id TEXT, parent_span_id TEXT, fields TEXT,
    pending INTEGER DEFAULT 0,  -- Lacks its opener or its closer, and is not in the outbox yet.
    provider TEXT, fresh_tokens INTEGER, output_tokens INTEGER,
    cache_read_tokens INTEGER, cache_write_tokens INTEGER, cost REAL
);
CREATE INDEX pending_spans ON span_rows (started_at) WHERE pending;
CREATE INDEX failures ON span_rows (started_at) WHERE counted;
CREATE INDEX waits ON span_rows (closer = 0, started_at) WHERE kind = 'human';

CREATE TABLE session_rows (
    key INTEGER PRIMARY KEY, session_id TEXT UNIQUE, status TEXT, waiting_since INTEGER,
    duration_ms INTEGER, waiting_ms INTEGER, fields TEXT, environment TEXT, agent_id TEXT, goal TEXT,
    started_at INTEGER, last_at INTEGER, events INTEGER, turns INTEGER, failed_turns INTEGER,
    model_calls INTEGER, tool_calls INTEGER, errors INTEGER,
    fresh_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    calls_with_usage INTEGER, priced_calls INTEGER, cost REAL
);
CREATE INDEX sessions_by_start ON session_rows (started_at);

-- Which sessions hold each environment, agent_id, uncommon event type and custom field value.
CREATE TABLE labels (
    name TEXT, value TEXT, session INTEGER, PRIMARY KEY (name, value, session)
) WITHOUT ROWID;

-- The rest are caches, which may be emptied at any time.
CREATE TABLE checkpoints (
    session INTEGER, stretch INTEGER, at INTEGER, state BLOB, PRIMARY KEY (session, stretch)
);
CREATE TABLE tariffs (
    model TEXT, provider TEXT, since INTEGER, until INTEGER, tiers TEXT, PRIMARY KEY (model, provider, since)
) WITHOUT ROWID;
"""

VIEWS = f"""
CREATE VIEW spans AS SELECT {SPAN_COLUMNS} FROM span_rows p JOIN session_rows s ON s.key = p.session;

CREATE VIEW sessions AS SELECT {SESSION_COLUMNS} FROM session_rows s;
"""
