"""Which alert rules hold, and which notices have yet to be posted. This outlives a restart."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NotRequired, TypedDict

import orjson

from agenteye._store.database import Store


class RuleState(TypedDict):
    holds: bool  # As it was last told.
    differs_since: NotRequired[int]  # From when on it has been judged otherwise, without a break.
    unsent: list[dict[str, Any]]  # Oldest first.


def read_states(store: Store) -> dict[str, RuleState]:
    states: dict[str, RuleState] = orjson.loads(
        store.value("SELECT value FROM meta WHERE name = 'alerts'") or "{}"
    )
    return states


@contextmanager
def changing_states(store: Store) -> Iterator[dict[str, RuleState]]:
    with store.transaction() as db:
        states = read_states(store)
        yield states
        db.execute("INSERT OR REPLACE INTO meta VALUES ('alerts', ?)", [orjson.dumps(states).decode()])
