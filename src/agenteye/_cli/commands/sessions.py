"""The commands about sessions, their turns and their waits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from agenteye._base.errors import UserError
from agenteye._cli.fleet import ClickHouseUrl, reading_session
from agenteye._cli.options import (
    DEFAULT_LIMIT,
    AsCsv,
    AsJson,
    Home,
    Limit,
    Reverse,
    SessionName,
    TimeZone,
    filtered,
)

if TYPE_CHECKING:
    from agenteye.read import FilterKeywords

_SESSION_SORTS = (
    "started, active, duration, waiting, cost, tokens, errors, turns, events, goal, status,"
    " a score or a custom field."
)
_TURN_SORTS = (
    "started, duration, waiting, cost, tokens, errors, model_calls, tool_calls, status,"
    " a score or a custom field."
)


@filtered
def sessions(
    filters: FilterKeywords,
    sort: Annotated[str, Option(metavar="KEY", help=_SESSION_SORTS)] = "started",
    reverse: Reverse = False,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """List sessions, newest or largest first."""
    from agenteye._cli import output
    from agenteye._cli.reading import print_list, reading
    from agenteye._cli.views import tables

    format_ = output.format_of(as_json, as_csv)
    with reading(home) as reader:
        rows = reader.iter_sessions(sort=sort, reverse=reverse, limit=output.one_more(limit), **filters)
        print_list(
            reader,
            rows,
            "sessions",
            filters,
            limit=limit,
            format_=format_,
            columns=tables.sessions(filters.get("tz"), reader.score_names()),
        )


@filtered
def turns(
    filters: FilterKeywords,
    sort: Annotated[str, Option(metavar="KEY", help=_TURN_SORTS)] = "started",
    reverse: Reverse = False,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """List turns, each with its user's message and final answer, newest or largest first."""
    from agenteye._cli import output
    from agenteye._cli.reading import print_list, reading
    from agenteye._cli.views import tables

    format_ = output.format_of(as_json, as_csv)
    with reading(home) as reader:
        rows = reader.iter_turns(
            sort=sort, reverse=reverse, whole_text=format_ != "table", limit=output.one_more(limit), **filters
        )
        print_list(
            reader,
            rows,
            "turns",
            filters,
            limit=limit,
            format_=format_,
            columns=tables.turns(filters.get("tz"), reader.score_names()),
        )


def show(
    session: SessionName,
    transcript: Annotated[
        bool, Option("--transcript", help="Print what was said, each message once.")
    ] = False,
    step: Annotated[
        str | None, Option(metavar="ID", help="Print one step in full, by its id or its span id.")
    ] = None,
    tz: TimeZone = None,
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    clickhouse: ClickHouseUrl = None,
    home: Home = None,
) -> None:
    """Show one session as a tree with timings or as a transcript, or one of its steps."""
    from agenteye._cli import output
    from agenteye._cli.views import session_view, step_view

    if transcript and step:
        raise UserError("Choose --transcript or --step, not both.")
    format_ = output.format_of(as_json, as_csv)
    with reading_session(session, home, clickhouse) as (reader, found):
        if step is not None:
            step_view.print_step(reader.step(found.session_id, step), format_, tz)
            return
        if format_ == "table":
            session_view.print_heading(found, tz)
        view = session_view.print_transcript if transcript else session_view.print_tree
        view(reader, found, format_, limit)


@filtered
def waiting(
    filters: FilterKeywords,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """List open questions to people and pauses, oldest first, and then the expired ones."""
    from agenteye._cli import output
    from agenteye._cli.reading import print_list, reading
    from agenteye._cli.views import tables

    format_ = output.format_of(as_json, as_csv)
    with reading(home) as reader:
        waits = reader.iter_waiting(limit=output.one_more(limit), **filters)
        print_list(reader, waits, "open waits", filters, limit=limit, format_=format_, columns=tables.WAITS)
