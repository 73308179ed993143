"""The command that writes sessions to files."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated

from typer import Argument, Option

from agenteye._base.errors import UserError
from agenteye._base.wording import plural
from agenteye._cli.fleet import ClickHouseUrl, reading_session
from agenteye._cli.options import Home, Server, filtered
from agenteye._cli.output import note
from agenteye._cli.packages import require
from agenteye._cli.reading import note_nothing, progress, reading
from agenteye._explorer import Explorer
from agenteye._model.filters import FilterKeywords
from agenteye._model.vocabulary import REPLAY_OF
from agenteye._replay import case as cases
from agenteye._reports.page import html_lines

_HTML = "Make one HTML file with the conversation and the timeline, which opens offline."
_MASK = "Mask credentials, as `redact=mask_secrets` does."
_NO_CONTENT = "Leave out prompts, results and other content, as `record_content=False` does."
_OUTPUT = "Write to this file. Default: standard output, or for HTML at a terminal, a new file here."
_SESSION = "A session's id, the start of a random one, or `last`. With --to, the filters may choose instead."
_TO = "Write each session to a file in this folder, with secrets masked, as a case for `agenteye replay`."


@filtered
def export(
    filters: FilterKeywords,
    name: Annotated[str | None, Argument(metavar="[SESSION]", help=_SESSION)] = None,
    to: Annotated[Path | None, Option("--to", metavar="DIR", help=_TO)] = None,
    html: Annotated[bool, Option("--html", help=_HTML)] = False,
    mask: Annotated[bool, Option("--mask", help=_MASK)] = False,
    no_content: Annotated[bool, Option("--no-content", help=_NO_CONTENT)] = False,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help=_OUTPUT)] = None,
    clickhouse: ClickHouseUrl = None,
    home: Home = None,
    server: Server = None,
) -> None:
    """Print a session's events as JSON lines, by default as recorded, or make a page or a test of it."""
    if name is not None and any(filters.values()):
        raise UserError("Give either a session or filters, not both.")
    if to is not None:
        if html or no_content or output:
            raise UserError("--to writes cases to replay, so it takes no --html, --no-content or --output.")
        _export_cases(to, name, filters, home, server, clickhouse)
        return
    if name is None:
        raise UserError("Name a session, or write those that the filters choose to a folder with --to DIR.")
    if html:
        require("agenteye export --html", {"jinja2": "jinja2", "starlette": "starlette"})
        from agenteye._dashboard.export import file_name

    with reading_session(name, home, server, clickhouse) as (reader, row):
        if html and output is None and sys.stdout.isatty():
            output = Path(file_name(row))
        with _written(output) as file:
            if html:
                file.writelines(
                    html_lines(reader, row.session_id, mask=mask, content=not no_content, tz="local")
                )
            else:
                file.writelines(reader.log.shared_lines(row.session_id, mask=mask, content=not no_content))
        if output is not None:
            note(f"Wrote {output}")


def _export_cases(
    folder: Path,
    name: str | None,
    filters: FilterKeywords,
    home: Path | None,
    server: str | None,
    clickhouse: str | None,
) -> None:
    if name is not None:
        with reading_session(name, home, server, clickhouse) as (reader, row):
            _write_cases(reader, [row.session_id], folder)
        return
    if clickhouse is not None:
        raise UserError("--clickhouse needs a session's id.")
    with reading(home, server) as reader:
        wants_replays = filters.get("environment") or filters.get("session")
        rows = reader.iter_sessions(**filters)
        if ids := [row.session_id for row in rows if wants_replays or REPLAY_OF not in row.fields]:
            _write_cases(reader, ids, folder)
        else:
            note_nothing(reader, "sessions", filters)


def _write_cases(reader: Explorer, session_ids: list[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with progress("Exporting", "sessions") as advance:
        for done, session_id in enumerate(session_ids, 1):
            with _written(path := folder / cases.file_name(session_id)) as file:
                file.writelines(cases.file_lines(reader, session_id))
            advance(done, len(session_ids))
    print(f"Wrote {plural(len(session_ids), 'case')} to {folder}." if session_ids[1:] else f"Wrote {path}.")
    note(cases.PRIVACY_NOTE)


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
