"""The command that adds files to a store."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agenteye._base.errors import UserError
from agenteye._base.inert import printable
from agenteye._base.wording import LIST_PRICES, one_line, plural
from agenteye._cli.options import Home
from agenteye._cli.output import note
from agenteye._cli.reading import opened_store, progress, report_problems
from agenteye._store.database import Store
from agenteye._store.ingest.log_import import LogImport, LogsImported

_PATHS = "Files or folders of events, spans, or Claude Code's or Codex's logs; - is standard input."
_CONTENT = "Keep prompts and results. Default: those in logs, but not those in spans."
_POLL_SECONDS = 1
_MOST_BUSY = 0.1  # The share of its time that following may spend on a long log that keeps growing.


def import_(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help=_PATHS)],
    content: Annotated[bool | None, Option("--content/--no-content", help=_CONTENT)] = None,
    mask: Annotated[bool, Option("--mask", help="Mask credentials in logs.")] = False,
    follow: Annotated[bool, Option("--follow", help="Go on importing logs as they grow.")] = False,
    home: Home = None,
) -> None:
    """Add events, spans, or coding agents' logs. Importing twice changes nothing, and nothing is shipped."""
    with opened_store(home, create=True) as store:
        job = LogImport(store, content=content is not False, mask=mask)
        with progress("Importing", "MB") as advance:
            imported = job.run(paths, advance)
        refused = imported.refused
        _report_logs(imported)
        if imported.others and (mask or content is False):
            why = "it is no coding agent's log, and --mask and --no-content are only for those"
            refused += [f"Cannot import {path}: {why}." for path in imported.others]
        elif imported.others:
            refused += _import_events_and_spans(store, imported.others, content=bool(content))
        elif not (imported.logs or refused or follow):
            refused.append(f"Found no logs, events or spans in {', '.join(map(str, paths))}.")
        if follow and (imported.logs or any(path.is_dir() for path in paths)):
            _note_all(refused)
            with suppress(KeyboardInterrupt):
                _follow(job, paths, known={*refused, *imported.unread})
            return
    if follow and not refused:
        refused.append("Nothing to follow: --follow is for coding agents' logs, and their folders.")
    _note_all(refused[:-1])
    if refused:
        raise UserError(refused[-1])


def _report_logs(imported: LogsImported) -> None:
    if imported.logs:
        print(f"Imported {plural(imported.events, 'new event')} from {plural(imported.logs, 'log')}.")
    if imported.erased:
        print(f"Refused {plural(imported.erased, 'event')} of erased sessions.")
    _report_unread(imported.unread)
    for path in imported.cut_off:
        print(printable(f"The last line of {path} is cut off, and is left out until it is whole."))
    if skipped := imported.skipped:
        print(printable(f"Skipped {plural(len(skipped), 'file')} with no known work, such as {skipped[0]}."))
    if count := imported.less_private:
        note(f"An earlier import kept more of {plural(count, 'log')}, and that stays. See `agenteye erase`.")
    if imported.events:
        note(LIST_PRICES)


def _report_unread(places: list[str]) -> None:
    if places:
        print(printable(f"Not understood: {plural(len(places), 'line')} of logs, such as {places[0]}."))


def _follow(job: LogImport, paths: list[Path], known: set[str]) -> None:
    """`known` has the problems that were reported already."""
    pause: float = _POLL_SECONDS
    while True:
        sys.stdout.flush()
        time.sleep(pause)
        started = time.process_time()
        imported = job.run(paths)
        pause = max(_POLL_SECONDS, (time.process_time() - started) / _MOST_BUSY)
        if imported.events:
            print(f"Imported {plural(imported.events, 'new event')}.")
        _report_unread([place for place in imported.unread if place not in known])
        _note_all([message for message in imported.refused if message not in known])
        known.update(imported.unread, imported.refused)


def _note_all(problems: list[str]) -> None:
    for message in problems:
        note(f"agenteye: {message}")


def _import_events_and_spans(store: Store, files: list[Path], *, content: bool) -> list[str]:
    """Return why each file was refused that was."""
    from agenteye._store.ingest.importing import Import  # The dialects of spans are slow to import.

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
    return job.refused
