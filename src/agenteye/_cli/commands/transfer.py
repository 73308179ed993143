"""The commands that move events between a store and files."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Annotated

from typer import Argument, Option

from agenteye._base.errors import UserError
from agenteye._base.wording import one_line, plural
from agenteye._cli.fleet import ClickHouseUrl, reading_session
from agenteye._cli.options import Home, Server, SessionName
from agenteye._cli.output import note
from agenteye._cli.packages import require
from agenteye._cli.reading import opened_store, progress, report_problems
from agenteye._store.ingest.importing import Import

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
        from agenteye._reports.page import html_lines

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


def import_(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Events or spans, gzipped or not; - is standard input.")
    ],
    content: Annotated[bool, Option("--content", help="Keep the prompts and results in spans.")] = False,
    home: Home = None,
) -> None:
    """Add events from files. Importing twice changes nothing, and the collector never ships imports."""
    with opened_store(home, create=True) as store:
        job = Import(store, content=content)
        with progress("Importing", "MB") as advance:
            indexed = job.run(files, advance)
        report_problems(indexed)
        if read := len(files) - len(job.refused):
            repeated = indexed.parsed - indexed.events - indexed.erased
            already = f"; {repeated:,} already stored" if repeated else ""
            print(f"Imported {plural(indexed.events, 'event')} from {plural(read, 'file')}{already}.")
        if indexed.erased:
            print(f"Refused {plural(indexed.erased, 'event')} of erased sessions.")
        if unread := job.unread_spans:
            first = one_line(f"{unread[0].name!r} from {unread[0].library!r}", 200)
            print(f"Not understood: {plural(len(unread), 'span')} of model or tool work, such as {first}.")
        if malformed := job.malformed_spans:
            print(f"Skipped {plural(len(malformed), 'malformed span')}. The first: {malformed[0]}.")
        if job.withheld:
            note("The spans' prompts and results were left out. Import again with --content to add them.")
    for message in job.refused[:-1]:
        note(f"agenteye: {message}")
    if job.refused:
        raise UserError(job.refused[-1])
