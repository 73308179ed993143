"""A session's events as they may be shared: masked or without content, by the recorder's own rules."""

import shutil
from collections.abc import Iterator

from agenteye._model.content import withhold_content
from agenteye._model.filters import Filters
from agenteye._model.lines import parse_event
from agenteye._model.session_masking import SessionMask
from agenteye._record.line import encode_line
from agenteye._store import prices
from agenteye._store.database import Store
from agenteye._store.derivation import writers
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.queries.events import event_ids
from agenteye._store.text import read_lines

SETTING = "--no-content"  # What `content_withheld` then says.


def shared_lines(store: Store, session_id: str, *, mask: bool, content: bool) -> Iterator[bytes]:
    """Oldest first, each with its line break."""
    ids = list(event_ids(store, Filters.parse(session=[session_id])))
    masked = SessionMask(parse_event(line)[1] for _, line in read_lines(store, ids)) if mask else None
    for _, line in read_lines(store, ids):
        if content and not mask:
            yield line + b"\n"
            continue
        _, event = parse_event(line)
        if not content:
            event = withhold_content(event, SETTING)
        yield encode_line(masked(event) if masked else event)


def copy_session(store: Store, session_id: str, copy: Store, *, mask: bool, content: bool) -> None:
    """Fill an empty store with those lines, and with the prices and deaths that they do not hold."""
    own_prices = store.base_dir / prices.FILE_NAME
    if own_prices.is_file():
        shutil.copy(own_prices, copy.base_dir)
    lines = shared_lines(store, session_id, mask=mask, content=content)
    Indexer(copy).add_imported([("export", ([line] for line in lines))])
    writers.copy_deaths(store, session_id, copy)
