"""The `show` command."""

from typing import Annotated

from typer import Option

from agenteye._base.errors import UserError
from agenteye._cli import output
from agenteye._cli.fleet import ClickHouseUrl, reading_session
from agenteye._cli.options import (
    AsCsv,
    AsJson,
    Home,
    Limit,
    Server,
    SessionName,
    TimeZone,
)
from agenteye._cli.views import session_view, step_view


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
    server: Server = None,
) -> None:
    """Show one session as a tree with timings or as a transcript, or one of its steps."""
    if transcript and step:
        raise UserError("Choose --transcript or --step, not both.")
    format_ = output.format_of(as_json, as_csv)
    with reading_session(session, home, server, clickhouse) as (reader, found):
        if step is not None:
            step_view.print_step(reader.step(found.session_id, step), format_, tz)
            return
        if format_ == "table":
            session_view.print_heading(found, tz)
        view = session_view.print_transcript if transcript else session_view.print_tree
        view(reader, found, format_, limit)
