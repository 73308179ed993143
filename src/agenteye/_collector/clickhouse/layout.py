"""Where the tables are, and the statements that depend on that."""

from collections.abc import Sequence
from typing import NamedTuple

from agenteye._collector.clickhouse import views
from agenteye._collector.clickhouse.schema import ADDED_COLUMNS, TABLES, Table
from agenteye._store.destinations.changes import Erasure
from agenteye._store.statuses import WAITS


class TableLayout(NamedTuple):
    database: str
    cluster: str | None = None

    def path(self, name: str) -> str:
        return f"{identifier(self.database)}.{name}"

    def creation(self) -> list[str]:
        """Each may be run again, also by many hosts at once. The last makes the view `waits`."""
        return [
            f"CREATE DATABASE IF NOT EXISTS {identifier(self.database)}{self._on_cluster}",
            *self._create_tables(),
            *self._create_views("CREATE VIEW IF NOT EXISTS"),
        ]

    def upgrade(self) -> list[str]:
        """The same, for the first release's tables. On some servers, that could make only a part of them."""
        statements = self._create_tables()
        for view, names in ADDED_COLUMNS.items():
            table = TABLES[view]
            additions = ", ".join(f"ADD COLUMN IF NOT EXISTS {name} {table.types[name]}" for name in names)
            for altered in dict.fromkeys([self._holder(table), table.name]):
                statements.append(f"ALTER TABLE {self.path(altered)}{self._on_cluster} {additions}")
        spans, waits = TABLES["spans"], TABLES["waits"]
        columns = ", ".join(name for name in waits.types if name in spans.types)
        earlier = f"SELECT {columns} FROM {self.path(spans.name)} WHERE kind IN {WAITS} OR removed"
        statements.append(f"INSERT INTO {self.path(waits.name)} ({columns}) {earlier}")
        return statements + self._create_views("CREATE OR REPLACE VIEW")

    def insertion(self, view: str) -> str:
        return f"INSERT INTO {self.path(TABLES[view].name)} FORMAT JSONEachRow"

    def deletion(self, table: Table, erasures: Sequence[Erasure]) -> str:
        """This rewrites the parts that hold the sessions, where DELETE FROM would only hide their rows."""
        holder = self.path(self._holder(table))
        return f"ALTER TABLE {holder}{self._on_cluster} DELETE WHERE {_is_erased(table, erasures)}"

    def unfinished_deletion(self, erasure: Erasure) -> str:
        """Whether there is one, and why it last failed."""
        ours = f"database = {literal(self.database)} AND position(command, '{erasure.digest}')"
        mutations = self._on_all_replicas("system.mutations")
        return f"SELECT count() > 0, max(latest_fail_reason) FROM {mutations} WHERE {ours} AND NOT is_done"

    def absence(self, table: Table, erasures: Sequence[Erasure]) -> str:
        rows = self._on_all_replicas(self.path(self._holder(table)))
        return f"SELECT count() = 0 FROM (SELECT 1 FROM {rows} WHERE {_is_erased(table, erasures)} LIMIT 1)"

    def _on_all_replicas(self, path: str) -> str:
        return f"clusterAllReplicas({literal(self.cluster)}, {path})" if self.cluster else path

    @property
    def _on_cluster(self) -> str:
        return f" ON CLUSTER {literal(self.cluster)}" if self.cluster else ""

    def _holder(self, table: Table) -> str:
        """The table that holds the rows. On a cluster, that is one for each shard."""
        return f"{table.name}_shard" if self.cluster else table.name

    def _create_views(self, verb: str) -> list[str]:
        return [
            f"{verb} {self.path(name)}{self._on_cluster} AS {views.select(name, self.path)}"
            for name in (views.OPEN_WAITS, *TABLES)
        ]

    def _create_tables(self) -> list[str]:
        steps = [self._create_table, self._create_distributed] if self.cluster else [self._create_table]
        return [create(table) for table in TABLES.values() for create in steps]

    def _create_table(self, table: Table) -> str:
        columns = ", ".join(f"{name} {type_}" for name, type_ in table.types.items())
        engine = "ReplacingMergeTree(version, removed)"
        if self.cluster:
            in_keeper = literal(f"/clickhouse/tables/{{shard}}/{self.database}/{table.name}")
            engine = f"ReplicatedReplacingMergeTree({in_keeper}, '{{replica}}', version, removed)"
        partition = f"PARTITION BY toDate32({table.time})" if table.is_daily else ""
        return f"""CREATE TABLE IF NOT EXISTS {self.path(self._holder(table))}{self._on_cluster} ({columns})
            ENGINE = {engine} {partition} ORDER BY ({table.key})"""

    def _create_distributed(self, table: Table) -> str:
        """Every version of a row reaches one shard, which is what lets FINAL find the current one."""
        shards = ", ".join(map(literal, (self.cluster or "", self.database, self._holder(table))))
        return f"""CREATE TABLE IF NOT EXISTS {self.path(table.name)}{self._on_cluster}
            AS {self.path(self._holder(table))} ENGINE = Distributed({shards}, cityHash64(session_id))"""


def _is_erased(table: Table, erasures: Sequence[Erasure]) -> str:
    """It spares a new run with an erased id, however late or often it is carried out."""
    times = {erasure.digest: erasure.at for erasure in erasures}
    digests, ats = (f"CAST('{list(values)}', 'Array(Int64)')" for values in (times, times.values()))
    digest = "reinterpretAsInt64(substring(SHA256(session_id), 1, 8))"
    erased_at = f"transform({digest}, {digests}, {ats}, toInt64({-(2**62)}))"
    return f"least(toInt64(version), toUnixTimestamp64Micro({table.time})) <= {erased_at}"


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def identifier(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
