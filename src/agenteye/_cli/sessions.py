"""The commands about sessions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from agenteye._cli.options import DEFAULT_LIMIT, AsCsv, AsJson, Home, Limit, SessionName, filtered

if TYPE_CHECKING:
    from agenteye._store.queries.filters import Filters


@filtered
def sessions(
    filters: Filters,
    sort: Annotated[
        str,
        Option(
            metavar="KEY",
            help="started, active, duration, waiting, cost, tokens, errors, turns, events, goal, status"
            " or a custom field.",
        ),
    ] = "started",
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """List sessions, newest or largest first."""
    from agenteye._cli import output, tables
    from agenteye._cli.reading import note_nothing, reading
    from agenteye._store.queries.sessions import list_sessions

    format_ = output.format_of(as_json, as_csv)
    with reading(home) as store:
        rows = output.Limited(list_sessions(store, filters, sort=sort, limit=output.one_more(limit)), limit)
        if not output.print_rows(rows, format_, tables.SESSIONS):
            note_nothing(store, "sessions")
        rows.note("sessions")


def show(
    session: SessionName,
    transcript: Annotated[
        bool, Option("--transcript", help="Print what was said, each message once.")
    ] = False,
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """Show one session as a tree with timings, or as a transcript."""
    from agenteye._cli import output, session_view
    from agenteye._cli.reading import reading
    from agenteye._store.queries.sessions import named_session

    format_ = output.format_of(as_json, as_csv)
    with reading(home) as store:
        view = session_view.print_transcript if transcript else session_view.print_tree
        view(store, named_session(store, session), format_, limit)


@filtered
def waiting(
    filters: Filters,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """List open human waits, oldest first."""
    from agenteye._cli import output, tables
    from agenteye._cli.reading import note_nothing, reading
    from agenteye._store.queries.spans import list_waits

    format_ = output.format_of(as_json, as_csv)
    keys = "session_id", "agent_id", "environment", "started_at", "age_ms", "prompt", "options", "reason"
    with reading(home) as store:
        waits = output.Limited(list_waits(store, filters, limit=output.one_more(limit)), limit)
        rows = ({"input_id": wait["name"]} | {key: wait[key] for key in keys} for wait in waits)
        if not output.print_rows(rows, format_, tables.WAITS):
            note_nothing(store, "open waits")
        waits.note("waits")
