"""The tables in ClickHouse, and the views that give one current row of each thing.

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
_LAPSE = {"status_until": _MAYBE_TIME, "status_after": _WORD}
_STATUS_NOW = "if(r.status_until <= now64(6), r.status_after, r.status)"


class Table(NamedTuple):
    name: str
    columns: dict[str, str]  # Those of its view, in order, with their types.
    hidden: dict[str, str]
    key: str
    time: str | None  # The column by whose day it is partitioned.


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
        hidden=_LAPSE | _VERSION,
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
        time=None,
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


def _of_first(value: str) -> str:
    return f"argMinIf({value}, r.started_at, r.events > 0)"


def _of_latest(value: str) -> str:
    return f"argMaxIf(tuple({value}), r.last_event_at, r.events > 0).1"  # Alone, a NULL would be skipped.


# How a session's columns follow from its parts'. The others are sums. A part with no events has only scores.
_FROM_PARTS = {
    "session_id": "r.session_id",
    "status": _of_latest(_STATUS_NOW),
    **{name: _of_first(f"r.{name}") for name in ("environment", "agent_id", "goal", "fields")},
    **{name: _of_latest(f"r.{name}") for name in ("waiting_since", "outcome")},
    "started_at": "minIf(r.started_at, r.events > 0)",
    "last_event_at": "maxIf(r.last_event_at, r.events > 0)",
    "cost_usd": "if(sum(r.cost_usd) > 0 OR count(r.cost_usd) = count(), sum(r.cost_usd), NULL)",
}
_SCORE_SUMS = "sumMap(r.score_totals.1, r.score_totals.2, r.score_totals.3)"
_MEAN_SCORES = (
    f"toJSONString(mapFromArrays({_SCORE_SUMS}.1, arrayMap(divide, {_SCORE_SUMS}.2, {_SCORE_SUMS}.3)))"
)


class TableLayout(NamedTuple):
    """Where the tables are, and the statements that depend on that."""

    database: str
    cluster: str | None = None

    def path(self, name: str) -> str:
        return f"{identifier(self.database)}.{name}"

    def creation(self) -> list[str]:
        """Each may be run again, also by many hosts at once."""
        statements = [f"CREATE DATABASE IF NOT EXISTS {identifier(self.database)}{self._on_cluster}"]
        for view, table in TABLES.items():
            statements.append(self._create_table(table))
            if self.cluster:
                statements.append(self._create_distributed(table))
            select = _select(view, self.path(table.name))
            statements.append(f"CREATE VIEW IF NOT EXISTS {self.path(view)}{self._on_cluster} AS {select}")
        return statements

    def existence(self) -> str:
        """Whether `creation` has been run to its end."""
        return f"EXISTS TABLE {self.path(list(TABLES)[-1])}"

    def insertion(self, view: str) -> str:
        return f"INSERT INTO {self.path(TABLES[view].name)} FORMAT JSONEachRow"

    def erasure(self, digests: list[bytes]) -> list[str]:
        """These rewrite the parts that hold the sessions, where DELETE FROM would only hide their rows."""
        chosen = (
            f"reinterpretAsInt64(substring(SHA256(session_id), 1, 8)) IN ({b', '.join(digests).decode()})"
        )
        return [
            f"ALTER TABLE {self.path(self._holder(table))}{self._on_cluster} DELETE WHERE {chosen}"
            for table in TABLES.values()
        ]

    def unfinished_erasures(self) -> str:
        ours = f"system.mutations WHERE database = {literal(self.database)}"
        return f"SELECT count() > 0 FROM {ours} AND NOT is_done"

    @property
    def _on_cluster(self) -> str:
        return f" ON CLUSTER {literal(self.cluster)}" if self.cluster else ""

    def _holder(self, table: Table) -> str:
        """The table that holds the rows. On a cluster, that is one for each shard."""
        return f"{table.name}_shard" if self.cluster else table.name

    def _create_table(self, table: Table) -> str:
        columns = ", ".join(f"{name} {type_}" for name, type_ in (table.columns | table.hidden).items())
        engine = "ReplacingMergeTree(version, removed)"
        if self.cluster:
            in_keeper = literal(f"/clickhouse/tables/{{shard}}/{self.database}/{table.name}")
            engine = f"ReplicatedReplacingMergeTree({in_keeper}, '{{replica}}', version, removed)"
        partition = f"PARTITION BY toDate32({table.time})" if table.time else ""
        return f"""CREATE TABLE IF NOT EXISTS {self.path(self._holder(table))}{self._on_cluster} ({columns})
            ENGINE = {engine} {partition} ORDER BY ({table.key})"""

    def _create_distributed(self, table: Table) -> str:
        """Every version of a row reaches one shard, which is what lets FINAL find the current one."""
        shards = ", ".join(map(literal, (self.cluster or "", self.database, self._holder(table))))
        return f"""CREATE TABLE IF NOT EXISTS {self.path(table.name)}{self._on_cluster}
            AS {self.path(self._holder(table))} ENGINE = Distributed({shards}, cityHash64(session_id))"""


def _select(view: str, path: str) -> str:
    names, rows = TABLES[view].columns, f"{path} AS r FINAL"
    if view == "sessions":
        values = {name: _FROM_PARTS.get(name, f"sum(r.{name})") for name in names} | {"scores": _MEAN_SCORES}
        rows += " GROUP BY r.session_id HAVING sum(r.events) > 0"
    else:
        values = {name: _STATUS_NOW if name == "status" else f"r.{name}" for name in names}
    if view == "scores":  # A later score, perhaps from another store, replaces an earlier one.
        rows += (
            " ORDER BY r.timestamp DESC, r.version DESC LIMIT 1 BY r.session_id, r.span_id, r.name, r.source"
        )
    return f"SELECT {', '.join(f'{value} AS {name}' for name, value in values.items())} FROM {rows}"


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def identifier(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
