"""`agenteye oversight`."""

from agenteye._cli import output
from agenteye._cli.options import AsCsv, AsJson, Home, Limit, Server, filtered
from agenteye._cli.reading import print_list, reading
from agenteye._cli.views import tables
from agenteye.read import FilterKeywords


@filtered
def oversight(
    filters: FilterKeywords,
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    server: Server = None,
    home: Home = None,
) -> None:
    """List who decided what, newest first: questions, pauses, interrupts, and hooks that denied."""
    format_ = output.format_of(as_json, as_csv)
    with reading(home, server) as reader:
        rows = reader.iter_oversight(limit=output.one_more(limit), **filters)
        columns = tables.decisions(filters.get("tz"))
        print_list(reader, rows, "decisions", filters, limit=limit, format_=format_, columns=columns)
