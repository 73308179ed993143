"""Keep the derived rows true when the rules, the prices or the writers change, rather than the events.

Every command asks this first and seldom finds anything, so `deriving` is imported only when it is needed.
"""

from collections.abc import Callable

from agenteye._base.errors import UserError
from agenteye._model.pricing import CostOf
from agenteye._store import derived
from agenteye._store.database import Store
from agenteye._store.derivation import repricing, writers
from agenteye._store.prices import Prices


def prepare(store: Store, prices: Prices) -> CostOf:
    """Begin each transaction that stores events with this, so that they are added to current rows."""
    while _is_behind(store):
        from agenteye._store.derivation.deriving import derive_for_a_while

        derive_for_a_while(store, prices)
    return repricing.prepare(store, prices)


def _is_behind(store: Store) -> bool:
    """Whether the stored rows are those of other rules, or are still being derived again."""
    state = dict(store.db.execute("SELECT name, value FROM meta WHERE name IN ('rules', 'derive_from')"))
    if state.get("rules", 0) > derived.RULES_VERSION:
        raise UserError(
            f"{store.path} was written by a newer agenteye and was left as it is. Upgrade to read it."
        )
    return state != {"rules": derived.RULES_VERSION}


def catch_up(store: Store, prices: Prices, progress: Callable[[int, int], None] | None = None) -> None:
    """Apply what has changed apart from events: the rules, the prices, and which writers are alive.

    After a change of rules every session is derived again, and `progress` gets the sessions done and in all.
    Any process goes on where another stopped. Nothing enters the outbox, since all that was whole entered it
    when it arrived.
    """
    while _is_behind(store):
        from agenteye._store.derivation.deriving import derive_for_a_while

        with store.transaction():
            if not _is_behind(store):
                break  # Another process has just finished.
            key = derive_for_a_while(store, prices)
        if progress:
            counts = "SELECT count(*) FILTER (WHERE key < ?), count(*) FROM session_rows"
            progress(*store.db.execute(counts, [key]).fetchone())
    if prices.are_stale():
        with store.transaction():
            repricing.prepare(store, prices)
    writers.note_deaths(store)
