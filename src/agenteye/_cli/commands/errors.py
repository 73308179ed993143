"""The `errors` command."""

from typing import Annotated

from typer import Argument

from agenteye._cli import output
from agenteye._cli.options import DEFAULT_LIMIT, AsCsv, AsJson, Home, Limit, Server, filtered
from agenteye._cli.reading import print_list, reading
from agenteye._cli.views import tables
from agenteye.read import FilterKeywords


@filtered
def errors(
    filters: FilterKeywords,
    group: Annotated[
        str | None, Argument(metavar="[GROUP]", help="List the failures of this group, newest first.")
    ] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """Group failures by their cause, largest group first."""
    format_, tz = output.format_of(as_json, as_csv), filters.get("tz")
    with reading(home, server) as reader:
        if group is None:
            print_list(
                reader,
                reader.errors(**filters),
                "errors",
                filters,
                limit=limit,
                format_=format_,
                columns=tables.error_groups(tz),
            )
        else:
            steps = reader.iter_spans(
                error_group=group, sort="started", limit=output.one_more(limit), **filters
            )
            print_list(
                reader, steps, "failures", filters, limit=limit, format_=format_, columns=tables.failures(tz)
            )
