"""The `sql` command."""

from itertools import chain, islice
from typing import Annotated

from typer import Argument

from agenteye._cli import output
from agenteye._cli.fleet import ClickHouseUrl, querying
from agenteye._cli.options import AsCsv, AsJson, Home, Limit, Server
from agenteye._cli.views import tables


def sql(
    query: Annotated[str, Argument(metavar="QUERY", help="One SELECT statement, in the engine's dialect.")],
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    clickhouse: ClickHouseUrl = None,
    home: Home = None,
    server: Server = None,
) -> None:
    """Run read-only SQL over the views `events`, `spans`, `turns`, `sessions` and `scores`."""
    format_ = output.format_of(as_json, as_csv)
    with querying(query, output.one_more(limit), home, server, clickhouse) as found:
        first = list(islice(found, 1))
        rows = output.Limited(chain(first, found), limit)
        if not (first and output.print_rows(rows, format_, tables.plain_columns(list(first[0])))):
            output.note("No rows.")
        rows.note("rows")
