"""The `sql` command."""

from typing import Annotated

from typer import Argument

from agenteye._cli.options import AsCsv, AsJson, Home, Limit


def sql(
    query: Annotated[str, Argument(metavar="QUERY", help="One SELECT statement, in SQLite's dialect.")],
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """Run read-only SQL over the views `events`, `spans`, `turns`, `sessions` and `scores`."""
    from agenteye._cli import output, tables
    from agenteye._cli.reading import reading

    format_ = output.format_of(as_json, as_csv)
    with reading(home) as reader, reader.query(query) as (names, found):
        rows = output.Limited(found, limit)
        if not output.print_rows(rows, format_, tables.plain_columns(names)):
            output.note("No rows.")
        rows.note("rows")
