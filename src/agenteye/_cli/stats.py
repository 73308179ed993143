"""The `stats` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from agenteye._cli.options import AsCsv, AsJson, Home, Limit, filtered

if TYPE_CHECKING:
    from agenteye._cli.output import Row
    from agenteye._store.queries.filters import Filters

_BY = (
    "Group by model, tool, hook, agent, environment, session, hour, day or any custom field."
    " The default is a row for each model, tool and hook."
)


@filtered
def stats(
    filters: Filters,
    by: Annotated[list[str] | None, Option(metavar="LIST", help=_BY)] = None,
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """Sum up calls: failures, latency, tokens and cost. With --type agent_end, agent runs instead."""
    from agenteye._base.wording import plural, total_cost_text
    from agenteye._cli import output
    from agenteye._cli.reading import note_nothing, reading
    from agenteye._store.queries.filters import comma_list
    from agenteye._store.queries.stats import Breakdown, dimension

    format_ = output.format_of(as_json, as_csv)
    keys = list(dict.fromkeys(map(dimension, comma_list(",".join(by or ()))))) or ["kind", "name"]
    with reading(home) as store:
        breakdown = Breakdown(store, filters, keys)
        groups = output.Limited(breakdown.rows(), limit)
        if not (rows := list(groups)):
            note_nothing(store, "calls")
        elif format_ != "table":
            output.print_rows(rows, format_, [])
        else:
            _print_tables(rows, keys)
            (total,) = breakdown.rows(by=[])
            cost = f", {total_cost_text(total)}" if total["model_calls"] else ""
            print(f"\nIn all: {plural(total['calls'], 'call')}, {total['failures']:,} failed{cost}")
        groups.note("groups")


def _print_tables(rows: list[Row], keys: list[str]) -> None:
    """In a narrow terminal, tokens and cost get a table of their own."""
    from agenteye._cli.output import print_rows, table_fits
    from agenteye._cli.tables import CALLS, USAGE, group_column

    groups = list(map(group_column, keys))
    with_models = [row for row in rows if row["model_calls"]]
    if not with_models or table_fits(rows, groups + CALLS + USAGE):
        print_rows(rows, "table", groups + CALLS + USAGE)
    else:
        print_rows(rows, "table", groups + CALLS)
        print()
        print_rows(with_models, "table", groups + USAGE)
