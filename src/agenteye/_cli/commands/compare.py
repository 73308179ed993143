"""The `compare` command."""

from typing import Annotated

from typer import Argument, Exit, Option

from agenteye._analysis.comparison import FIGURES
from agenteye._analysis.comparison_row import ComparisonRow
from agenteye._analysis.comparison_text import amount_text, cause_text, change_text, interval_text, move_text
from agenteye._analysis.gates import breach, parse_gate
from agenteye._base.errors import UserError
from agenteye._base.wording import plural
from agenteye._cli import output
from agenteye._cli.options import AsCsv, AsJson, Home, filtered
from agenteye._cli.output import Column, Row, note, print_rows
from agenteye._cli.reading import reading
from agenteye._cli.text import printable
from agenteye._model.rows import as_dict
from agenteye.read import FilterKeywords

_FAIL_IF = (
    "Exit with 1 if a change is clear and passes this limit, like 'helpful<-5%' or 'cost_usd>+0.01'."
    " % is relative to A. Exit with 2 if the data cannot tell. May be repeated."
)
_CASES_SHOWN = 10


@filtered
def compare(
    filters: FilterKeywords,
    field: Annotated[
        str | None, Argument(metavar="[FIELD]", help="A custom field, environment, agent or model.")
    ] = None,
    a: Annotated[str | None, Argument(metavar="[A]", help="Its value on the old side.")] = None,
    b: Annotated[str | None, Argument(metavar="[B]", help="Its value on the new side.")] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="Compare before and after this time.")] = None,
    pair_by: Annotated[
        str | None, Option(metavar="FIELD", help="Both sides ran the same cases, which this field names.")
    ] = None,
    fail_if: Annotated[list[str] | None, Option(metavar="CONDITION", help=_FAIL_IF)] = None,
    min_sessions: Annotated[
        int, Option(min=0, metavar="N", help="The fewest sessions on a side for --fail-if to judge.")
    ] = 20,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
) -> None:
    """Tell whether B really differs from A, in scores, failures, cost, time, tokens and calls."""
    try:
        format_ = output.format_of(as_json, as_csv)
        gates = [parse_gate(text) for text in fail_if or ()]
        with reading(home) as reader:
            rows = reader.compare(field, a, b, at=at, pair_by=pair_by, **filters)
            if format_ == "table":
                _print_table(rows, a or "before", b or "after")
                _print_explanations(rows)
            else:
                output.print_rows(map(as_dict, rows), format_, [])
        _note_empty_sides(rows, field, a, b)
        breaches = [(gate, breach(gate, rows, min_sessions)) for gate in gates]
    except UserError as error:
        output.note(f"agenteye: {error}")
        raise Exit(2) from None  # So that 1 always means a change for the worse.
    for gate, row in breaches:
        output.note(f"Failed {gate}: the change is {change_text(row)}." if row else f"Passed {gate}.")
    if any(row for _, row in breaches):
        raise Exit(1)


def _note_empty_sides(rows: list[ComparisonRow], field: str | None, a: str | None, b: str | None) -> None:
    sides = (a, any(row.sessions_a for row in rows)), (b, any(row.sessions_b for row in rows))
    for value, has_turns in sides:
        if field and not has_turns:
            note(f"No finished turn with {field}={value} was compared. See `agenteye stats --by {field}`.")


def _print_table(rows: list[ComparisonRow], name_a: str, name_b: str) -> None:
    def shown(row: ComparisonRow) -> Row:
        return {
            "metric": row.metric,
            "a": amount_text(row.metric, row.a),
            "b": amount_text(row.metric, row.b),
            "change": change_text(row),
            "interval": interval_text(row),
            "verdict": row.verdict,
            "sessions": f"{row.sessions_a:,} / {row.sessions_b:,}",
        }

    def column(title: str, key: str, *, numeric: bool = True) -> Column:
        return Column(title, lambda row: str(row[key]), numeric=numeric)

    columns = [
        column("METRIC", "metric", numeric=False)._replace(least=12),
        column(name_a, "a")._replace(least=8),
        column(name_b, "b")._replace(least=8),
        column("CHANGE", "change"),
        column("95% INTERVAL", "interval"),
        column("VERDICT", "verdict", numeric=False),
        column("SESSIONS", "sessions")._replace(spare=True),
    ]
    print_rows(map(shown, rows), "table", columns)


def _print_explanations(rows: list[ComparisonRow]) -> None:
    def section(heading: str, lines: list[str]) -> None:
        if lines:
            print("", *map(printable, [heading, *(f"  {line}" for line in lines)]), sep="\n")

    causes = [
        f"{row.metric}: {cause_text(cause)}: {move_text(row.metric, cause['a'], cause['b'])}"
        for row in rows
        for cause in row.causes
    ]
    section("What accounts for most of the change, a turn:", causes)
    for row in rows:
        if row.metric not in FIGURES or row.metric == "failure_rate" or row.verdict == "higher":
            cases = [
                f"{case['case']}: {move_text(row.metric, case['a'], case['b'])}" for case in row.worse_cases
            ]
            more = ["… --json has more"] if len(cases) > _CASES_SHOWN else []
            section(f"Cases where {row.metric} got worse:", cases[:_CASES_SHOWN] + more)
    unknown = [
        f"{row.metric}: {plural(row.unknown_a, 'turn')} of A and {row.unknown_b:,} of B"
        for row in rows
        if row.unknown_a or row.unknown_b
    ]
    section("Left out, since the figure is unknown:", unknown)
