"""Look through the spool's own lines for sessions that the store no longer has, or never had."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agenteye._model.lines import BadLine, parse_event
from agenteye._model.vocabulary import Event
from agenteye._record.spool.folder import BUFFERS
from agenteye._store.database import Store
from agenteye._store.deletion import records
from agenteye._store.ingest.indexing import spool_files
from agenteye._store.ingest.spool_file import open_to_read

_CACHED_SESSIONS = 50_000
_PRUNING = (records.Kind.PRUNE, records.Kind.TRIM)


def published_files(store: Store) -> list[Path]:
    """Oldest first."""
    return [store.events_dir / name for name in sorted(spool_files(store))]


def unpublished_files(store: Store) -> list[Path]:
    return sorted((store.events_dir / BUFFERS).glob("*"))


def event_of(line: bytes) -> tuple[int, Event] | None:
    try:
        return parse_event(line.strip().removeprefix(b"\xef\xbb\xbf"))
    except BadLine:
        return None


def events_in(path: Path) -> Iterator[tuple[int, Event]]:
    """A file that is gone, or cannot be read, has none."""
    with suppress(OSError), open_to_read(path) as file:
        yield from filter(None, map(event_of, file))


def files_with_pruned_events(store: Store) -> int:
    deletions_of = lru_cache(_CACHED_SESSIONS)(lambda id_: records.own(store.db, records.digest(id_)))

    def is_pruned(at: int, event: Event) -> bool:
        return any(at <= each.until and each.kind in _PRUNING for each in deletions_of(event["session_id"]))

    return sum(any(is_pruned(*each) for each in events_in(path)) for path in published_files(store))
