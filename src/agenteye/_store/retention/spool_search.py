"""Look through the spool's own lines for sessions that the store no longer has, or never had."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agenteye._model.lines import BadLine, parse_event
from agenteye._model.vocabulary import Event
from agenteye._record.spool.folder import BUFFERS
from agenteye._store import tombstones
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import spool_files

_CACHED_SESSIONS = 50_000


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
    with suppress(OSError), path.open("rb") as file:
        yield from filter(None, map(event_of, file))


def tombstone_finder(store: Store) -> Callable[[str], tombstones.Tombstone | None]:
    return lru_cache(_CACHED_SESSIONS)(lambda id_: tombstones.find(store.db, [id_]).get(id_))


def files_with_pruned_events(store: Store) -> int:
    tombstone_of = tombstone_finder(store)

    def is_pruned(at: int, event: Event) -> bool:
        tombstone = tombstone_of(event["session_id"])
        return tombstone is not None and at <= tombstone.pruned_until

    return sum(any(is_pruned(*each) for each in events_in(path)) for path in published_files(store))
