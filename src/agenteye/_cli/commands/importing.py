"""The command that adds files to a store."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agenteye._base.errors import UserError
from agenteye._base.wording import one_line, plural
from agenteye._cli.options import Home
from agenteye._cli.output import note
from agenteye._cli.reading import opened_store, progress, report_problems
from agenteye._store.ingest.importing import Import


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
