"""The `stats` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from agenteye._cli.options import AsCsv, AsJson, Home, Limit, filtered

if TYPE_CHECKING:
    from agenteye._store.filters import Filters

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
    from agenteye._cli import output, tables
    from agenteye._cli.reading import note_nothing, reading
    from agenteye._model.display import plural, total_cost_text
    from agenteye._store.filters import comma_list
    from agenteye._store.stats import Breakdown

    format_ = output.format_of(as_json, as_csv)
    keys = list(dict.fromkeys(comma_list(",".join(by or ())))) or ["kind", "name"]
    with reading(home) as store:
        breakdown = Breakdown(store, filters, keys)
        rows = output.Limited(breakdown.rows(), limit)
        if not output.print_rows(rows, format_, tables.stats_columns(keys)):
            note_nothing(store, "calls")
        elif format_ == "table":
            (total,) = breakdown.rows(by=[])
            cost = f", {total_cost_text(total)}" if total["model_calls"] else ""
            print(f"\nIn all: {plural(total['calls'], 'call')}, {total['failures']:,} failed{cost}")
        rows.note("groups")
