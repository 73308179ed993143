"""The names and values that occur in a store: of custom fields, scores, agents and environments."""

from collections.abc import Sequence

from agenteye._model.filters import comma_list
from agenteye._store.database import Store

_NOT_FIELDS = ("environment", "agent_id", "type")


def label_values(store: Store, name: str, *, limit: int = 100) -> list[str]:
    """The values of `environment`, `agent_id` or a custom field; for `type`, only the uncommon ones."""
    return _distinct(store, "SELECT min(value) FROM labels WHERE name = ?1 AND value > {}", limit, name)


def values_by_age(store: Store, name: str, *, limit: int) -> list[str]:
    """The newest values of a label, by when the first session that has each began. The oldest comes first."""
    query = """SELECT value FROM labels JOIN session_rows s ON s.key = session WHERE name = ? AND s.events > 0
        GROUP BY value ORDER BY min(s.started_at) DESC, min(s.last_at) DESC, value DESC LIMIT ?"""
    return [value for (value,) in store.db.execute(query, (name, limit))][::-1]


def field_names(store: Store, *, limit: int = 1000) -> list[str]:
    """The names of custom fields."""
    names = _distinct(store, "SELECT min(name) FROM labels WHERE name > {}", limit + len(_NOT_FIELDS))
    return [name for name in names if name not in _NOT_FIELDS][:limit]


def is_field(store: Store, name: str) -> bool:
    return name not in _NOT_FIELDS and bool(store.value("SELECT 1 FROM labels WHERE name = ?", name))


def is_score(store: Store, name: str) -> bool:
    return bool(store.value("SELECT 1 FROM score_rows WHERE name = ?", name))


def score_names(store: Store, *, limit: int = 1000) -> list[str]:
    return _distinct(store, "SELECT min(name) FROM score_rows WHERE name > {}", limit)


def is_empty(store: Store) -> bool:
    return not store.value("SELECT 1 FROM session_rows WHERE events > 0")


def agent_ids(store: Store, texts: Sequence[str] | None) -> list[str] | None:
    return _whole_or_split(store, "SELECT 1 FROM labels WHERE name = 'agent_id' AND value = ?", texts)


def session_ids(store: Store, texts: Sequence[str] | None) -> list[str] | None:
    return _whole_or_split(store, "SELECT 1 FROM session_rows WHERE session_id = ?", texts)


def _whole_or_split(store: Store, exists: str, texts: Sequence[str] | None) -> list[str] | None:
    """A text that is a stored id means that id, even with a comma in it. Any other is a list."""
    if texts is None:
        return None
    ids = []
    for text in texts:
        parts = comma_list(text)
        ids += [text] if parts == [text] or store.value(exists, text) else parts
    return ids


def _distinct(store: Store, least_above: str, limit: int, *parameters: str) -> list[str]:
    """Hop through an index from each value to the next, however many rows share them."""
    query = f"""
        WITH RECURSIVE hops(found) AS (
            SELECT ({least_above.format("''")})
            UNION ALL SELECT ({least_above.format("found")}) FROM hops WHERE found IS NOT NULL LIMIT {limit:d}
        ) SELECT found FROM hops WHERE found IS NOT NULL"""
    return [value for (value,) in store.db.execute(query, parameters)]
