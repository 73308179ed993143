"""Build a WHERE clause, and run queries so that no read stays open while a caller takes its time."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar, get_type_hints

import orjson

from agenteye._base.encoding import text_of
from agenteye._model.rows import Fields
from agenteye._store.database import Store

Row = TypeVar("Row")

_MOST_PARAMETERS = 100  # A longer list is bound as one JSON array.
ROWS_AT_ONCE = 200


class Where:
    """A WHERE clause under construction. Its values are bound by name, never written into the text."""

    def __init__(self, store: Store, outer: "Where | None" = None) -> None:
        """For a subquery, `outer` is the clause whose values its own are bound along with."""
        self.store = store
        self.values: dict[str, object] = outer.values if outer else {}
        self._terms: list[str] = []

    def __str__(self) -> str:
        return all_of(self._terms)

    def add(self, term: str) -> None:
        self._terms.append(term)

    def bind(self, value: object) -> str:
        """The parameter that stands for a value."""
        name = f"v{len(self.values)}"
        self.values[name] = value
        return f":{name}"

    def bind_all(self, values: Iterable[object]) -> str:
        """What stands for some values after IN."""
        values = list(values)
        if len(values) > _MOST_PARAMETERS:
            return f"(SELECT value FROM json_each({self.bind(text_of(values))}))"
        return f"({', '.join(map(self.bind, values))})"

    def bound(self, term: str, *values: object) -> str:
        """A term that was written with a `?` for each value."""
        parameters = map(self.bind, values)
        return "(" + re.sub(r"\?", lambda _: next(parameters), term) + ")"

    def among(self, expression: str, values: Iterable[object] | None) -> None:
        """None is no condition."""
        if values is not None:
            self.add(f"{expression} IN {self.bind_all(values)}")

    def within(self, time: str, since: int | None, until: int | None) -> None:
        if since is not None:
            self.add(f"{time} >= {since:d}")
        if until is not None:
            self.add(f"{time} < {until:d}")

    def fetch(self, query: str) -> Iterator[Any]:
        return self.store.db.execute(query, self.values)

    def ids(self, query: str, limit: int | None = None, offset: int = 0) -> Sequence[int]:
        """Sort ids, not rows: they take eight bytes each, and the rows can be read a few at a time."""
        if offset < 0 or (limit or 0) < 0:
            raise ValueError("limit and offset cannot be negative.")
        most = -1 if limit is None else min(limit, 2**62)
        # If SQLite sees a limit of 1 or 2, it scans the table rather than use the index of the order.
        window = f"LIMIT (SELECT {most:d}) OFFSET {min(offset, 2**62):d}"
        return array("q", chain.from_iterable(self.fetch(f"{query} {window}")))


def all_of(terms: Iterable[str]) -> str:
    return " AND ".join(f"({term})" for term in terms) or "1"


def any_of(terms: Iterable[str]) -> str:
    return "(" + (" OR ".join(f"({term})" for term in terms) or "0") + ")"


def as_keys(expressions: Iterable[str]) -> str:
    """The start of a SELECT list, with the columns `key0`, `key1` and so on."""
    return "".join(f"{expression} AS key{place}, " for place, expression in enumerate(expressions))


def select_by_id(store: Store, columns: Iterable[str], source: str, ids: Sequence[int]) -> Iterator[Any]:
    """Some columns of a view or subquery, in the order of the ids. Rows deleted since are left out."""
    selected = ", ".join(f'found."{name}"' for name in columns)
    query = f"SELECT {selected} FROM json_each(?) wanted CROSS JOIN {source} found ON found.id = wanted.value"
    for start in range(0, len(ids), ROWS_AT_ONCE):
        yield from store.db.execute(query, [text_of(list(ids[start : start + ROWS_AT_ONCE]))]).fetchall()


def row_maker(row_type: type[Row]) -> Callable[[Sequence[Any]], Row]:
    """Makes a row from the values of its columns. Fields and scores come as JSON."""
    types = get_type_hints(row_type)
    in_json = [place for place, type_ in enumerate(types.values()) if type_ is Fields]

    def make(values: Sequence[Any]) -> Row:
        values = list(values)
        for place in in_json:
            values[place] = orjson.loads(values[place] or "{}")
        return row_type(*values)

    return make
