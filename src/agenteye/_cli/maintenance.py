"""The commands that look after a folder."""

import sys
from typing import Annotated

import typer
from typer import Option

from agenteye._base.errors import UserError
from agenteye._cli.options import AsJson, Home, Limit


def status(limit: Limit = 10, as_json: AsJson = False, home: Home = None) -> None:
    """Show the folder, its backlog and store, rejected lines, and each destination's lag."""
    from agenteye._cli import output
    from agenteye._cli.reading import opened_store
    from agenteye._cli.status_view import print_status
    from agenteye._store import delivery, health

    format_ = output.format_of(as_json, False)
    with opened_store(home) as store:
        rejected = output.Limited(health.rejected_lines(store, limit=output.one_more(limit) or -1), limit)
        report = health.overview(store) | {
            "rejected": list(rejected),
            "destinations": delivery.destinations(store),
        }
        if format_ == "json":
            output.print_rows([report], format_, [])
        else:
            print_status(report)
        rejected.note("rejected lines")


def prune(
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="Sessions silent for this long, like 30d, or since this time.")
    ] = None,
    max_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="The oldest sessions, until the store is this small, like 2GB."),
    ] = None,
    session: Annotated[list[str] | None, Option(metavar="LIST", help="These sessions.")] = None,
    force: Annotated[
        bool, Option("--force", help="Also those with open waits or undelivered events.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    home: Home = None,
) -> None:
    """Delete whole sessions from the store, and free the disk."""
    from agenteye._base.quantities import parse_size, parse_time
    from agenteye._cli import prune_view
    from agenteye._cli.reading import opened_store
    from agenteye._store import pruning
    from agenteye._store.queries.labels import session_ids
    from agenteye._store.queries.sessions import find_session

    if not (older_than or max_size or session):
        raise UserError("Say what to prune: --older-than, --max-size or --session.")
    before, size = parse_time(older_than) if older_than else None, parse_size(max_size) if max_size else None
    with opened_store(home) as store:
        ids = session_ids(store, session) or []
        for id_ in ids:
            if not find_session(store, id_):
                raise UserError(f"There is no session {id_!r} in {store.base_dir}.")
        criteria = pruning.Criteria(before, size, ids, force)
        if not yes and (plan := pruning.select(store, criteria)).sessions:
            question = f"Delete {'about ' if max_size else ''}{prune_view.amount(plan)}? [y/N] "
            print(question, end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise UserError("Nothing was deleted. Answer y, or pass --yes.")
        size_before = store.size()
        done = pruning.prune(store, criteria)
        prune_view.report(store, done, size_before)
    if set(ids) - set(done.sessions.values()):
        raise typer.Exit(1)
