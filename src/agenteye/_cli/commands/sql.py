"""The `sql` command."""

from typing import Annotated

from typer import Argument

from agenteye._cli import output
from agenteye._cli.fleet import ClickHouseUrl, querying
from agenteye._cli.options import AsCsv, AsJson, Home, Limit
from agenteye._cli.views import tables


def sql(
    query: Annotated[str, Argument(metavar="QUERY", help="One SELECT statement, in the engine's dialect.")],
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    clickhouse: ClickHouseUrl = None,
    home: Home = None,
) -> None:
    """Run read-only SQL over the views `events`, `spans`, `turns`, `sessions` and `scores`."""
    format_ = output.format_of(as_json, as_csv)
    with querying(query, home, clickhouse) as (names, found):
        rows = output.Limited(found, limit)
        if not output.print_rows(rows, format_, tables.plain_columns(names)):
            output.note("No rows.")
        rows.note("rows")
