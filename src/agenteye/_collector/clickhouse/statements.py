"""Run statements on a server, and tell a fault of the rows from one of the server."""

import re

import zstandard

from agenteye._collector.endpoint import Endpoint
from agenteye._collector.reply import Outcome, Reply

HEADERS = {"content-encoding": "zstd"}
ACCESS_DENIED = 497

_TIMEOUT_EXCEEDED = 159
_WINDOW_BITS = 23  # Of the compression, which must reach back to the request that a request repeats.

# Statements name their database, since a request fails if it names one that does not exist yet.
_EVERY_REQUEST = {"database": None, "wait_end_of_query": "1"}
_ANY_INSERT = {
    "max_partitions_per_insert_block": "0",  # A store's history may span any number of days.
    "distributed_foreground_insert": "1",
}
_INSERT_SETTINGS = _ANY_INSERT | {
    "date_time_input_format": "best_effort",  # For ISO 8601.
    "input_format_skip_unknown_fields": "1",
    # The server gathers many hosts' inserts into one part, and answers once that is written on its shard.
    "async_insert": "1",
    "wait_for_async_insert": "1",
}
# The reply is then no table of results, but still any host's error.
_ON_CLUSTER_SETTINGS = {"distributed_ddl_output_mode": "none", "distributed_ddl_task_timeout": "5"}

# Errors that come of a table's or the server's state, though they have status 500 and may spare some
# tables. Their rows must wait, and not be set aside.
_NO_FAULT_OF_ROWS = {
    164: "READONLY",
    201: "QUOTA_EXCEEDED",
    202: "TOO_MANY_SIMULTANEOUS_QUERIES",
    242: "TABLE_IS_READ_ONLY",
    243: "NOT_ENOUGH_SPACE",
    252: "TOO_MANY_PARTS",
    279: "ALL_CONNECTION_TRIES_FAILED",
    319: "UNKNOWN_STATUS_OF_INSERT",
    ACCESS_DENIED: "ACCESS_DENIED",
    999: "KEEPER_EXCEPTION",
}
_find_error = re.compile(r"Code: (\d+)\. DB::\w*Exception.*", re.DOTALL).search


class Failed(Exception):
    """`code` is ClickHouse's own, if it was ClickHouse that answered."""

    def __init__(self, reply: Reply, *, may_blame_rows: bool = False) -> None:
        error = _find_error(reply.reason)
        self.code = int(error[1]) if error else None
        if not may_blame_rows or self.code in _NO_FAULT_OF_ROWS:
            reply = reply._replace(outcome=Outcome.UNAVAILABLE)
        # ClickHouse's statuses follow its codes, so the usual advice for a status would mislead.
        self.reply = reply._replace(reason=error[0]) if error else reply


class Statements:
    """Each method raises `Failed`."""

    def __init__(self, endpoint: Endpoint, *, is_cluster: bool) -> None:
        self._endpoint = endpoint
        self._is_cluster = is_cluster
        tuning = zstandard.ZstdCompressionParameters.from_level(1, window_log=_WINDOW_BITS, enable_ldm=True)
        self._compress = zstandard.ZstdCompressor(compression_params=tuning).compress

    def insert(self, statement: str, rows: list[bytes]) -> None:
        reply = self._post(b"\n".join(rows), query=statement, **_INSERT_SETTINGS)
        if reply.outcome is not Outcome.ACCEPTED:
            raise Failed(reply, may_blame_rows=True)

    def run(self, statement: str) -> None:
        """A cluster keeps a statement for the servers that did not answer in time, so that is no failure."""
        is_kept = self._is_cluster and not statement.startswith("INSERT")
        settings = _ON_CLUSTER_SETTINGS if is_kept else _ANY_INSERT
        reply = self._post(statement.encode(), mutations_sync="0", **settings)
        if reply.outcome is not Outcome.ACCEPTED:
            failure = Failed(reply)
            if not (is_kept and failure.code == _TIMEOUT_EXCEEDED):
                raise failure

    def ask(self, question: str) -> tuple[bool, str]:
        """For a query that gives 0 or 1, perhaps with a remark in a second column."""
        answer = b""

        def read(body: bytes) -> Reply | None:
            nonlocal answer
            answer = body.strip()
            is_answer = re.fullmatch(rb"[01](\t.*)?", answer)
            return Reply(Outcome.ACCEPTED) if is_answer else _late_error(body)

        body = self._compress(f"{question} FORMAT TabSeparated".encode())
        reply = self._endpoint.post(body, read, _EVERY_REQUEST | {"skip_unavailable_shards": "0"})
        if reply.outcome is not Outcome.ACCEPTED:
            raise Failed(reply)
        return answer.startswith(b"1"), answer[2:].decode(errors="replace")

    def _post(self, body: bytes, **parameters: str) -> Reply:
        return self._endpoint.post(self._compress(body), _read_reply, _EVERY_REQUEST | parameters)


def _read_reply(body: bytes) -> Reply | None:
    return _late_error(body) if body.strip() else Reply(Outcome.ACCEPTED)


def _late_error(body: bytes) -> Reply | None:
    """Once ClickHouse has sent status 200, it can only put an error in the body."""
    error = _find_error(body.decode(errors="replace"))
    return Reply(Outcome.SERVER_ERROR, error[0]) if error else None
