"""Keep the derived rows true when the rules, the prices or the writers change, rather than the events.

Every command asks this first and seldom finds anything, so `deriving` is imported only when it is needed.
"""

from collections.abc import Callable

from agenteye._base.errors import UserError
from agenteye._model.pricing import CostOf
from agenteye._store import derived
from agenteye._store.database import Store
from agenteye._store.derivation import backlog, repricing, writers
from agenteye._store.destinations import changes
from agenteye._store.pacing import Pacer
from agenteye._store.prices import Prices


def prepare(store: Store, prices: Prices) -> CostOf:
    """Begin each transaction that derives anything with this, so that it adds to current rows."""
    if _has_old_rules(store):
        changes.note_removal(store.db, ("spans", "turns"), "1")
        derived.rebuild(store.db)
        backlog.add_all(store.db)
        changes.resume(store.db)
    return repricing.prepare(store, prices)


def _has_old_rules(store: Store) -> bool:
    rules: int = store.value("SELECT value FROM meta WHERE name = 'rules'") or 0
    if rules > derived.RULES_VERSION:
        raise UserError(
            f"{store.path} was written by a newer agenteye and was left as it is. Upgrade to read it."
        )
    return rules < derived.RULES_VERSION


def catch_up(store: Store, prices: Prices, progress: Callable[[int, int], None] | None = None) -> None:
    """Apply what has changed apart from new events: the backlog, the prices, and which writers are alive.

    `progress` gets the sessions that are done, and all.
    """
    pacer = Pacer(store)
    while _has_old_rules(store) or backlog.is_due(store.db):
        from agenteye._store.derivation.deriving import derive_backlog

        pacer.transact(lambda rows: derive_backlog(store, prepare(store, prices), rows))
        if progress:
            total = store.value("SELECT count(*) FROM session_rows")
            progress(total - store.value("SELECT count(*) FROM backlog"), total)
    if prices.are_stale():
        with store.transaction():
            repricing.prepare(store, prices)
    writers.note_deaths(store)
