"""The commands that look after a folder."""

import sys
from typing import Annotated

import typer
from typer import Option

from agenteye._base.errors import UserError
from agenteye._base.quantities import parse_size, parse_time
from agenteye._cli import output
from agenteye._cli.options import AsJson, Home, Limit, Server
from agenteye._cli.output import note
from agenteye._cli.reading import reading, store_to_delete_from
from agenteye._cli.views import prune_view
from agenteye._cli.views.status_view import print_status
from agenteye._reports import folder
from agenteye._store.retention import pruning

Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]


def status(limit: Limit = 10, as_json: AsJson = False, home: Home = None, server: Server = None) -> None:
    """Show the folder, its backlog and store, rejected lines, and each destination's lag."""
    format_ = output.format_of(as_json, False)
    with reading(home, server) as reader:
        report = folder.status(reader, output.one_more(limit))
        rejected = output.Limited(report["rejected"], limit)
        report["rejected"] = list(rejected)
        if format_ == "json":
            output.print_rows([report], format_, [])
        else:
            print_status(report)
        rejected.note("rejected lines")


def prune(
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="What is older than this, like 30d, or than this time.")
    ] = None,
    max_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="The oldest sessions, until the store is this small, like 2GB."),
    ] = None,
    session: Annotated[list[str] | None, Option(metavar="LIST", help="These sessions.")] = None,
    force: Annotated[
        bool, Option("--force", help="Also those with open waits or undelivered events.")
    ] = False,
    yes: Yes = False,
    home: Home = None,
) -> None:
    """Delete sessions, and the old steps of long ones, from the store, and free the disk."""
    if not (older_than or max_size or session):
        raise UserError("Say what to prune: --older-than, --max-size or --session.")
    before, size = parse_time(older_than) if older_than else None, parse_size(max_size) if max_size else None
    with store_to_delete_from(home) as store:
        named = pruning.look_up(store, session or [])
        for id_ in named.unknown:
            missing = f"There is no session {id_!r} in {store.base_dir}."
            if not (named.stored or older_than or max_size):
                raise UserError(missing)
            note(missing)
        for id_ in named.deleted:
            note(f"The session {id_!r} has been deleted already.")
        criteria = pruning.Criteria(before, size, named.stored, force)
        if not yes:
            plan = pruning.preview(store, criteria)
            if plan.sessions or plan.trimmed:
                confirm(prune_view.question(plan, is_a_guess=size is not None), "deleted")
        size_before = store.size()
        prune_view.report(store, pruning.prune(store, criteria), size_before, size)
        spared = pruning.look_up(store, named.stored).stored
    if spared or named.unknown:
        raise typer.Exit(1)


def confirm(question: str, done: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError(f"Nothing was {done}. Answer y, or pass --yes.")
