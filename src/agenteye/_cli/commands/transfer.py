"""The command that writes a session to a file."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated

from typer import Option

from agenteye._base.errors import UserError
from agenteye._cli.fleet import ClickHouseUrl, reading_session
from agenteye._cli.options import Home, Server, SessionName
from agenteye._cli.output import note
from agenteye._cli.packages import require
from agenteye._reports.page import html_lines

_HTML = "Make one HTML file with the conversation and the timeline, which opens offline."
_MASK = "Mask credentials, as `redact=mask_secrets` does."
_NO_CONTENT = "Leave out prompts, results and other content, as `record_content=False` does."
_OUTPUT = "Write to this file. Default: standard output, or for HTML at a terminal, a new file here."


def export(
    session: SessionName,
    html: Annotated[bool, Option("--html", help=_HTML)] = False,
    mask: Annotated[bool, Option("--mask", help=_MASK)] = False,
    no_content: Annotated[bool, Option("--no-content", help=_NO_CONTENT)] = False,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help=_OUTPUT)] = None,
    clickhouse: ClickHouseUrl = None,
    home: Home = None,
    server: Server = None,
) -> None:
    """Print a session's events as JSON lines, by default exactly as recorded, or make a page of it."""
    if html:
        require("agenteye export --html", {"jinja2": "jinja2", "starlette": "starlette"})
        from agenteye._dashboard.export import file_name

    with reading_session(session, home, server, clickhouse) as (reader, row):
        if html and output is None and sys.stdout.isatty():
            output = Path(file_name(row))
        with _written(output) as file:
            if html:
                file.writelines(
                    html_lines(reader, row.session_id, mask=mask, content=not no_content, tz="local")
                )
            else:
                file.writelines(reader.log.shared_lines(row.session_id, mask=mask, content=not no_content))


@contextmanager
def _written(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that is touched only once the export has succeeded."""

    if path is None:
        yield sys.stdout.buffer
        return
    try:
        with TemporaryFile() as draft:
            yield draft
            draft.seek(0)
            with path.open("wb") as file:
                shutil.copyfileobj(draft, file)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    note(f"Wrote {path}")
