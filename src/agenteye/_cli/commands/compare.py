"""The `compare` command."""

from typing import Annotated

from typer import Argument, Exit, Option

from agenteye._analysis.comparison_row import ComparisonRow
from agenteye._analysis.gates import direct, parse_gate, rule_on
from agenteye._base.errors import UserError
from agenteye._cli import output
from agenteye._cli.options import AsCsv, AsJson, Home, Server, filtered
from agenteye._cli.output import note
from agenteye._cli.reading import reading
from agenteye._cli.views import comparison_view
from agenteye._model.rows import as_dict
from agenteye.read import FilterKeywords

_FAIL_IF = (
    "Exit with 1 if a change is clear and passes this limit, like 'helpful<-5%' or 'cost_usd>+0.01'."
    " % is relative to A. Exit with 2 if the data cannot tell. May be repeated."
)
_CHANGES = "Print only what changed in prompts, tools, models, parameters and findings."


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
    only_changes: Annotated[bool, Option("--changes", help=_CHANGES)] = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """Tell whether B really differs from A, in scores, failures, cost, time, tokens and calls."""
    try:
        format_ = output.format_of(as_json, as_csv)
        gates = [parse_gate(text) for text in fail_if or ()]
        if only_changes and gates:
            raise UserError("--changes prints no figures, so it cannot go with --fail-if.")
        with reading(home, server) as reader:
            rows = [] if only_changes else reader.compare(field, a, b, at=at, pair_by=pair_by, **filters)
            direct(gates, rows)
            changes = (
                reader.changes(field, a, b, at=at, **filters) if only_changes or format_ == "table" else []
            )
            if format_ != "table":
                output.print_rows(map(as_dict, [*rows, *changes]), format_, [])
            elif only_changes:
                comparison_view.print_changes(changes)
            else:
                comparison_view.print_table(rows, a or "before", b or "after")
                comparison_view.print_changes(changes)
                comparison_view.print_explanations(rows)
        if rows:
            _note_empty_sides(rows, field, a, b)
        elif not changes:
            note("No change was found.")
        rulings = [rule_on(gate, rows, min_sessions) for gate in gates]
    except UserError as error:
        note(f"agenteye: {error}")
        raise Exit(2) from None  # So that 1 always means a change for the worse.
    for ruling in rulings:
        note(ruling.text)
    outcomes = {ruling.outcome for ruling in rulings}
    raise Exit(1 if "failed" in outcomes else 2 if "unknown" in outcomes else 0)


def _note_empty_sides(rows: list[ComparisonRow], field: str | None, a: str | None, b: str | None) -> None:
    sides = (a, rows[0].turns_a), (b, rows[0].turns_b)
    for value, has_turns in sides:
        if field and not has_turns:
            note(f"No turn with {field}={value} was compared. See `agenteye stats --by {field}`.")
