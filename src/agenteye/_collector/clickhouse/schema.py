"""The tables in ClickHouse.

Rows are only ever inserted. Of those with one sorting key, ReplacingMergeTree keeps the highest `version`,
or none if that is `removed`. It does so when it merges parts, and the views ask for the same with FINAL.
"""

from typing import NamedTuple

_ID = "UInt64 CODEC(Delta, ZSTD)"
_LINK = "Nullable(UInt64) CODEC(Delta, ZSTD)"
_TIME = "DateTime64(6, 'UTC') CODEC(Delta, ZSTD)"
_MAYBE_TIME = "Nullable(DateTime64(6, 'UTC')) CODEC(Delta, ZSTD)"
_TEXT = "String CODEC(ZSTD)"
_MAYBE_TEXT = "Nullable(String) CODEC(ZSTD)"
_WORD = "LowCardinality(String) CODEC(ZSTD)"
_MAYBE_WORD = "LowCardinality(Nullable(String)) CODEC(ZSTD)"
_COUNT = "Int64 CODEC(T64, ZSTD)"
_MAYBE_COUNT = "Nullable(Int64) CODEC(T64, ZSTD)"
_MAYBE_NUMBER = "Nullable(Float64) CODEC(ZSTD)"
_FLAG = "UInt8 CODEC(ZSTD)"

# Each request repeats its history. A session's lines lie together, so a block that holds many of them and
# a window that spans the block store the history once a block, and not once a line. For lines too long
# for that, see `histories`.
_BLOCK_BITS = 24
_LINE = f"""String CODEC(ZSTD(3, {_BLOCK_BITS}))
    SETTINGS (min_compress_block_size = {2**_BLOCK_BITS}, max_compress_block_size = {2**_BLOCK_BITS})"""

_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_TOTALS = {
    **dict.fromkeys(("model_calls", "tool_calls", "errors", *_TOKENS), _COUNT),
    "cost_usd": _MAYBE_NUMBER,
    **dict.fromkeys(("calls_without_price", "calls_without_usage"), _COUNT),
}
_VERSION = {"version": _ID, "removed": _FLAG}
_LAPSE = {"status_until": _MAYBE_TIME, "status_after": _WORD, "active_until": _MAYBE_TIME}


class Table(NamedTuple):
    name: str
    columns: dict[str, str]  # Those of its view, in order, with their types.
    hidden: dict[str, str]
    key: str
    time: str
    is_daily: bool = True  # It is partitioned by the day of its `time`.

    @property
    def types(self) -> dict[str, str]:
        return self.columns | self.hidden


TABLES = {
    "events": Table(
        name="event_rows",
        columns={
            "id": _ID,
            "timestamp": _TIME,
            "session_id": _TEXT,
            "agent_id": _WORD,
            "type": _WORD,
            "environment": _WORD,
            "imported": _FLAG,
            "provisional": _FLAG,
            "line": _LINE,
        },
        hidden={"held_parts": "Array(Tuple(UInt32, UInt32))"} | _VERSION,
        key="session_id, timestamp, id",
        time="timestamp",
    ),
    "spans": Table(
        name="span_rows",
        columns={
            "id": _ID,
            "parent_id": _LINK,
            "turn_id": _LINK,
            "session_id": _TEXT,
            **dict.fromkeys(("agent_id", "environment", "kind", "name", "status"), _WORD),
            "started_at": _TIME,
            "ended_at": _MAYBE_TIME,
            "duration_ms": _MAYBE_NUMBER,
            "error": _MAYBE_TEXT,
            "errors": _FLAG,
            **dict.fromkeys(_TOKENS, _MAYBE_COUNT),
            "cost_usd": _MAYBE_NUMBER,
            "opener_id": _LINK,
            "closer_id": _LINK,
            "span_id": _MAYBE_TEXT,
            "parent_span_id": _MAYBE_TEXT,
            "fields": _TEXT,
            **dict.fromkeys(("model", "stop_reason", "outcome"), _MAYBE_WORD),
            "approver": _MAYBE_TEXT,
            **dict.fromkeys(("died", "cache_reported", "partly_priced"), _FLAG),
            "earlier_fields": _MAYBE_TEXT,
            "retried": _FLAG,
            "retry_id": _LINK,
        },
        hidden=_LAPSE | _VERSION,
        key="session_id, started_at, id",
        time="started_at",
    ),
    "turns": Table(
        name="turn_rows",
        columns={
            "id": _ID,
            "session_id": _TEXT,
            "span_id": _TEXT,
            "agent_id": _WORD,
            "environment": _WORD,
            "status": _WORD,
            "outcome": _MAYBE_WORD,
            "started_at": _TIME,
            "ended_at": _MAYBE_TIME,
            "duration_ms": _MAYBE_NUMBER,
            "waiting_ms": _MAYBE_NUMBER,
            "input": _MAYBE_TEXT,
            "output": _MAYBE_TEXT,
            **_TOTALS,
            "fields": _TEXT,
            "scores": _TEXT,
            "input_event_id": _LINK,
            "output_event_id": _LINK,
        },
        hidden={"ended_to_wait": _FLAG} | _LAPSE | _VERSION,
        key="session_id, started_at, id",
        time="started_at",
    ),
    # A row is one store's part of a session. A late event can move its start, so it has no partition.
    "sessions": Table(
        name="session_rows",
        columns={
            "session_id": _TEXT,
            "status": _WORD,
            "environment": _WORD,
            "agent_id": _WORD,
            "goal": _MAYBE_TEXT,
            "started_at": _TIME,
            "last_event_at": _TIME,
            "duration_ms": _COUNT,
            "waiting_ms": _COUNT,
            "waiting_since": _MAYBE_TIME,
            **dict.fromkeys(("turns", "failed_turns", "events"), _COUNT),
            **_TOTALS,
            "fields": _TEXT,
            "outcome": _MAYBE_WORD,
        },
        hidden={"part": _ID, "score_totals": "Array(Tuple(String, Float64, UInt64))"} | _LAPSE | _VERSION,
        key="session_id, part",
        time="started_at",
        is_daily=False,
    ),
    "scores": Table(
        name="score_rows",
        columns={
            "id": _ID,
            "session_id": _TEXT,
            "span_id": _MAYBE_TEXT,
            "turn_id": _LINK,
            "step_id": _LINK,
            "name": _WORD,
            "value": _MAYBE_NUMBER,
            "category": _MAYBE_WORD,
            "source": _MAYBE_WORD,
            "comment": _MAYBE_TEXT,
            "timestamp": _TIME,
        },
        hidden=_VERSION,
        key="session_id, timestamp, id",
        time="timestamp",
    ),
}

# A second copy of the spans that are waits. They are few, so the open ones and their answers are soon found.
_OF_WAITS = (
    "id turn_id session_id agent_id environment kind name status started_at ended_at opener_id closer_id"
)
TABLES["waits"] = TABLES["spans"]._replace(
    name="wait_rows",
    columns={name: TABLES["spans"].columns[name] for name in _OF_WAITS.split()},
    hidden={"asked_again_at": _MAYBE_TIME} | _LAPSE | _VERSION,
    is_daily=False,
)

# What the first release's tables lack, besides `wait_rows`.
ADDED_COLUMNS = {
    "events": ["provisional"],
    "spans": ["retried", "retry_id", "active_until"],
    "turns": ["ended_to_wait", "active_until"],
    "sessions": ["active_until"],
}
