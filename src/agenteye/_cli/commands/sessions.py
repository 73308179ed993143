"""The commands about sessions, their turns and their waits."""

from typing import Annotated

from typer import Option

from agenteye._cli import output
from agenteye._cli.options import (
    DEFAULT_LIMIT,
    AsCsv,
    AsJson,
    Home,
    Limit,
    Reverse,
    Server,
    filtered,
)
from agenteye._cli.reading import print_list, reading
from agenteye._cli.views import tables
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
    server: Server = None,
) -> None:
    """List sessions, newest or largest first."""
    format_ = output.format_of(as_json, as_csv)
    with reading(home, server) as reader:
        rows = reader.iter_sessions(sort=sort, reverse=reverse, limit=output.one_more(limit), **filters)
        print_list(
            reader,
            rows,
            "sessions",
            filters,
            limit=limit,
            format_=format_,
            columns=tables.sessions(filters.get("tz"), reader.names.scores()),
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
    server: Server = None,
) -> None:
    """List turns, each with its user's message and final answer, newest or largest first."""
    format_ = output.format_of(as_json, as_csv)
    with reading(home, server) as reader:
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
            columns=tables.turns(filters.get("tz"), reader.names.scores()),
        )


@filtered
def waiting(
    filters: FilterKeywords,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """List open questions to people and pauses, oldest first, and then the expired ones."""
    format_ = output.format_of(as_json, as_csv)
    with reading(home, server) as reader:
        waits = reader.iter_waiting(limit=output.one_more(limit), **filters)
        print_list(reader, waits, "open waits", filters, limit=limit, format_=format_, columns=tables.WAITS)
