"""Keep what was erased out of a batch."""

from agenteye._model.pricing import CostOf
from agenteye._store.database import Store
from agenteye._store.deletion import deleting, erasure, tombstones
from agenteye._store.ingest.batch import Batch


def drop_erased(store: Store, batch: Batch, cost_of: CostOf) -> None:
    """Each session's entries must be in order of time."""
    db, sessions = store.db, batch.sessions
    before = sum(map(len, sessions.values()))
    for session_id, tombstone in tombstones.find(db, sessions).items():
        entries, count = sessions[session_id], 0
        while count != len(entries):  # A later event may prove that an earlier one belongs.
            count, entries = len(entries), [each for each in entries if not tombstone.claims(*each[:2])]
        sessions[session_id] = [each for each in entries if not tombstone.refuses(*each[:2])]
        erasure.settle(store, tombstone, cost_of)
    while copies := _copies_of_erased(store, batch):
        erasure.erase_sessions(store, copies)
        deleting.finish_now(store)
        for session_id, tombstone in tombstones.find(db, copies).items():
            for at, event, *_ in sessions.pop(session_id):
                tombstone.learn(at, event)
            tombstone.save()
    batch.erased = before - sum(map(len, sessions.values()))
    tombstones.count_refused(db, batch.erased)

    named = [tombstones.session_named_in(rejection.line) for rejection in batch.rejected]
    erased = tombstones.find(db, filter(None, named))
    batch.rejected = [each for each, id_ in zip(batch.rejected, named, strict=True) if id_ not in erased]


def _copies_of_erased(store: Store, batch: Batch) -> list[str]:
    """The replays and judges of erased sessions. One of a new conversation under such an id is none."""
    originals = {
        (session_id, original): at
        for session_id, entries in batch.sessions.items()
        for at, event, *_ in reversed(entries)
        for original in erasure.originals_of(event)
    }
    erased = tombstones.find(store.db, (original for _, original in originals))
    copies = (id_ for (id_, of), at in originals.items() if of in erased and not erased[of].is_reopened(at))
    return list(dict.fromkeys(copies))
