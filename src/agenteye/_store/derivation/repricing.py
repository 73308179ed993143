"""Price stored calls, when they arrive and again when their model's prices change."""

import sqlite3

from agenteye._model.pricing import Cost, CostOf
from agenteye._model.usage import Usage
from agenteye._store import derived
from agenteye._store.bulk import AMONG, json_text
from agenteye._store.database import Store
from agenteye._store.derivation import totals
from agenteye._store.prices import Prices

_CALLS_AT_ONCE = 5_000
_NEXT_CALLS = f"""
    SELECT id, name, provider, started_at, cost, partly_priced,
        fresh_tokens, output_tokens, cache_read_tokens, cache_write_tokens, usage_details
    FROM span_rows WHERE id > ? AND has_usage AND (name, provider) IN (
        SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?))
    ORDER BY id LIMIT {_CALLS_AT_ONCE}"""


def cost_columns(cost: Cost | None) -> tuple[float | None, int]:
    """The values of `cost` and `partly_priced`."""
    return (None, 0) if cost is None else (totals.rounded(cost.usd), int(cost.partial))


def prepare(store: Store, prices: Prices) -> CostOf:
    """Begin each transaction that prices calls with this. It applies any change of prices to stored calls."""
    _reprice(store.db, prices.prepare(), prices.cost)
    return prices.cost


def _reprice(db: sqlite3.Connection, chosen: list[tuple[str, str]], cost_of: CostOf) -> None:
    """Price the calls of some models and providers again. No event is read, and no checkpoint dropped."""
    if not chosen:
        return
    after = 0
    while calls := db.execute(_NEXT_CALLS, (after, json_text(chosen))).fetchall():
        after = calls[-1][0]
        changes = []
        for id_, model, provider, started_at, cost, partly_priced, *usage in calls:
            new = cost_columns(cost_of(model, provider, started_at, Usage.from_row(tuple(usage))))
            if new != (cost, partly_priced):
                changes.append((*new, id_))
        if changes:
            ids = json_text([change[-1] for change in changes])
            totals.subtract(db, f"p.id {AMONG}", ids)
            db.executemany("UPDATE span_rows SET cost = ?, partly_priced = ? WHERE id = ?", changes)
            totals.add(db, f"p.id {AMONG}", ids)
            derived.mark_changed(db, f"SELECT session FROM span_rows WHERE id {AMONG}", ids)
