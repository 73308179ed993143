"""`--clickhouse` on the commands that read: they ask the fleet's copy, and not this machine's store."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from agenteye._base.errors import UserError
from agenteye._cli.packages import require
from agenteye._cli.reading import explained_output, reading
from agenteye._explorer import Explorer
from agenteye._model.rows import SessionRow, SqlRow
from agenteye._record.settings import resolve_base_dir
from agenteye._store import prices

if TYPE_CHECKING:
    from agenteye._collector.clickhouse.reading import Fleet

ClickHouseUrl = Annotated[
    str | None, Option("--clickhouse", metavar="URL", help="Read from this ClickHouse, and not the store.")
]


@contextmanager
def querying(
    query: str, limit: int | None, home: Path | None, server: str | None, url: str | None
) -> Iterator[Iterator[SqlRow]]:
    """A query's rows: from the store, or from ClickHouse."""
    if url is None:
        with reading(home, server) as reader:
            yield reader.iter_sql(query, limit=limit)
    else:
        with explained_output():
            yield _fleet(url, server).query(query)[1]


@contextmanager
def reading_session(
    name: str, home: Path | None, server: str | None, url: str | None
) -> Iterator[tuple[Explorer, SessionRow]]:
    """A reader that has a session: of the store, or of a scratch one that is filled from ClickHouse."""
    source = nullcontext((home, name)) if url is None else _fetched(_fleet(url, server), home, name)
    with source as (folder, session), reading(folder, server) as reader:
        yield reader, reader.session(session)


@contextmanager
def _fetched(fleet: "Fleet", home: Path | None, name: str) -> Iterator[tuple[Path | None, str]]:
    """A folder whose spool holds one session, with this machine's prices; and the session's id."""

    session_id = fleet.session_id(name)
    with explained_output(), tempfile.TemporaryDirectory(prefix="agenteye-") as scratch:
        spool = Path(scratch, "events")
        spool.mkdir()
        with suppress(FileNotFoundError):
            shutil.copy(resolve_base_dir(home) / prices.FILE_NAME, scratch)
        with (spool / "clickhouse.jsonl").open("wb") as file:
            file.writelines(line + b"\n" for line in fleet.lines(session_id))
        yield Path(scratch), session_id


def _fleet(url: str, server: str | None) -> "Fleet":
    if server is not None:
        raise UserError("Choose --server or --clickhouse, not both.")
    require("--clickhouse", {"urllib3": "urllib3"})
    from agenteye._collector.clickhouse.reading import Fleet

    return Fleet(url)
