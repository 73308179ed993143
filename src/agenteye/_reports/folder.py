"""For `status`."""

from typing import Any

from agenteye._explorer import Explorer
from agenteye._sources.asking import query
from agenteye._store.destinations import cursors
from agenteye._store.ingest import health


@query
def status(reader: Explorer, most_rejected: int | None) -> dict[str, Any]:
    return health.overview(reader._store) | {
        "rejected": health.rejected_lines(reader._store, limit=most_rejected or -1),
        "destinations": cursors.destinations(reader._store),
    }
