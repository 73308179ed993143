"""Read lines and events by their ids."""

from collections.abc import Iterable, Iterator

from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store


def read_lines(store: Store, ids: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    """Each event's id and line, in the order asked for. Ids that are not stored are left out."""
    for id_ in ids:
        line = store.value("SELECT CAST(line AS BLOB) FROM event_rows WHERE id = ?", id_)
        if line is not None:
            yield id_, line


def read_events(store: Store, ids: Iterable[int]) -> Iterator[tuple[int, int, Event]]:
    """Like `read_lines`, but each event's id, time and fields.

    What a request repeats of an earlier one may be the same objects, so never change an event.
    """
    for id_, line in read_lines(store, ids):
        yield id_, *parse_event(line)
