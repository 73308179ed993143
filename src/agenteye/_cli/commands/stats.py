"""The `stats` command."""

from collections.abc import Iterable
from typing import Annotated

from typer import Option

from agenteye._base.inert import printable
from agenteye._base.wording import LIST_PRICES, plural, total_cost_text
from agenteye._cli import output
from agenteye._cli.options import AsCsv, AsJson, Home, Limit, Server, filtered
from agenteye._cli.output import Row, print_rows, table_fits, table_parts
from agenteye._cli.reading import note_nothing, reading
from agenteye._cli.views.tables import CALLS, USAGE, group_column, score_summary, score_text
from agenteye._explorer import dimension
from agenteye._model.filters import split_names
from agenteye._model.rows import as_dict
from agenteye._model.vocabulary import CODING_AGENT
from agenteye._reports import stats as report
from agenteye.read import FilterKeywords

_BY = (
    "Group by model, tool, hook, agent, environment, session, hour, day, week, month or any custom field."
    " The default is a row for each model, tool and hook."
)


@filtered
def stats(
    filters: FilterKeywords,
    by: Annotated[list[str] | None, Option(metavar="LIST", help=_BY)] = None,
    limit: Limit = 0,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """Sum up calls: failures, latency, tokens, cost and scores. With --type agent_end, agent runs."""
    format_ = output.format_of(as_json, as_csv)
    with reading(home, server) as reader:
        names, is_table = split_names(by) or ["kind", "name"], format_ == "table"
        rows = map(
            as_dict,
            report.groups(reader, names, limit=output.one_more(limit), with_total=is_table, **filters),
        )
        groups = output.Limited(rows, limit)
        if is_table:
            count = _print_report(next(rows, {}), groups, list(dict.fromkeys(map(dimension, names))))
        else:
            count = output.print_rows(groups, format_, [])
        groups.note("groups")
        if not count:
            note_nothing(reader, "calls", filters)
        elif is_table and reader.spans(limit=1, **_from_logs(filters)):
            print(LIST_PRICES)


def _from_logs(filters: FilterKeywords) -> FilterKeywords:
    return filters | {"where": [*(filters.get("where") or ()), f"{CODING_AGENT}!=none"]}


def _print_report(total: Row, groups: Iterable[Row], keys: list[str]) -> int:
    """Return how many groups there were."""
    count = 0
    for rows in table_parts(groups):
        _print_tables(rows, keys)
        count += len(rows)
    if count:
        cost = f", {total_cost_text(total)}" if total["model_calls"] else ""
        print(f"\nIn all: {plural(total['calls'], 'call')}, {total['failures']:,} failed{cost}")
        for name in total["score_counts"]:
            print(printable(f"  {name}: {score_text(total, name)}"))
    return count


def _print_tables(rows: list[Row], keys: list[str]) -> None:
    """In a narrow terminal, tokens and cost get a table of their own. Scores always do."""
    groups = list(map(group_column, keys))
    with_models = [row for row in rows if row["model_calls"]]
    if not with_models or table_fits(rows, groups + CALLS + USAGE):
        print_rows(rows, "table", groups + CALLS + USAGE)
    else:
        print_rows(rows, "table", groups + CALLS)
        print()
        print_rows(with_models, "table", groups + USAGE)
    if scored := [row for row in rows if row["score_counts"]]:
        print()
        print_rows(scored, "table", groups + score_summary(scored))
