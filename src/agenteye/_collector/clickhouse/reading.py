"""Query the fleet, and fetch one session's lines."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from agenteye._base.coercion import unused_key
from agenteye._base.errors import UserError
from agenteye._collector.clickhouse.connection import connect
from agenteye._collector.clickhouse.histories import restore
from agenteye._collector.clickhouse.layout import literal
from agenteye._collector.clickhouse.schema import TABLES
from agenteye._model.rows import SqlRow
from agenteye._model.sessions.naming import only_meant

_FORMAT = "JSONCompactEachRowWithNamesAndTypes"
_plain_type = re.compile(r"(?:LowCardinality\(|Nullable\()*(.*)", re.DOTALL).sub


class Fleet:
    """Every request is a GET, which ClickHouse runs as read-only whatever its user may do."""

    def __init__(self, url: str) -> None:
        self._endpoint, self._database, _ = connect(url, {})

    def query(self, sql: str) -> tuple[list[str], Iterator[SqlRow]]:
        """The names of the result's columns, and its rows."""
        lists = self._lists(sql)
        names: list[str] = []
        for name in next(lists, []):
            names.append(unused_key(name, names, 2))
        readers = [_reader_of(type_) for type_ in next(lists, [])]

        def row_of(values: list[Any]) -> SqlRow:
            cells = zip(names, readers, values, strict=True)
            return SqlRow((name, None if value is None else read(value)) for name, read, value in cells)

        return names, map(row_of, lists)

    def session_id(self, name: str) -> str:
        """A session by its id, by the start of a random id, or as `last`."""
        starting = f"SELECT session_id FROM sessions WHERE startsWith(session_id, {literal(name)})"
        found = self._column(f"{starting} ORDER BY session_id LIMIT 2") if name else []
        if name in found:
            return name
        if name == "last":
            found = self._column("SELECT session_id FROM sessions ORDER BY started_at DESC LIMIT 1")
            if found:
                return found[0]
        return only_meant(name, found, self._endpoint.address.name)

    def lines(self, session_id: str) -> Iterator[bytes]:
        """From every host, each in the order in which it stored them."""
        chosen = f"{TABLES['events'].name} FINAL WHERE session_id = {literal(session_id)}"
        _, rows = self.query(f"SELECT line, held_parts FROM {chosen} ORDER BY id")
        return restore((row["line"].encode(), row["held_parts"]) for row in rows)

    def _column(self, sql: str) -> list[str]:
        (name,), rows = self.query(sql)
        return [row[name] for row in rows]

    def _lists(self, sql: str) -> Iterator[list[Any]]:
        """Each line of a result. None of these parameters is a setting, which a user may be denied."""
        parameters = {"database": self._database, "default_format": _FORMAT, "wait_end_of_query": "1"}
        lines = self._endpoint.get_lines(parameters | {"query": sql})
        width = None
        for line in lines:
            try:
                values = orjson.loads(line.decode(errors="replace"))  # A String may hold any bytes.
            except orjson.JSONDecodeError:
                values = None
            if not isinstance(values, list) or width not in (None, len(values)):
                raise self._no_row(line + b"".join(each for each, _ in zip(lines, range(9), strict=False)))
            width = len(values)
            yield values

    def _no_row(self, text: bytes) -> UserError:
        """An error can follow status 200, and even some rows."""
        error = re.search(r"Code: \d+\. .*", text.decode(errors="replace"))
        cause = error[0] if error else "the reply is not ClickHouse's rows. Check the URL, and give no FORMAT"
        return self._endpoint.failure(cause)


def _reader_of(type_: str) -> Callable[[Any], Any]:
    """What gives a column's values as the store's views would."""
    type_ = _plain_type(r"\1", type_)
    if type_.startswith(("Int", "UInt")) and not type_.startswith("Interval"):
        return int  # Some versions quote those of 64 bits.
    if type_.startswith("DateTime") and "'UTC'" in type_:
        return lambda time: time.replace(" ", "T") + "Z"
    return lambda value: value
