"""A comparison in the terminal: its table, and below it what explains and what qualifies the figures."""

from collections.abc import Callable, Sequence
from itertools import groupby

from agenteye._analysis.comparison import FIGURES
from agenteye._analysis.comparison_text import (
    amount_text,
    cause_text,
    change_line,
    change_text,
    interval_text,
    left_out_lines,
    move_text,
    verdict_text,
)
from agenteye._base.inert import printable
from agenteye._cli.output import Column, print_rows
from agenteye.read import ChangeRow, ComparisonRow

_CASES_SHOWN = 10
_CHANGES_SHOWN = 30  # Of one agent and kind.


def print_table(rows: list[ComparisonRow], name_a: str, name_b: str) -> None:
    def column(title: str, text_of: Callable[[ComparisonRow], str], *, numeric: bool = True) -> Column:
        return Column(title, lambda shown: text_of(shown["row"]), numeric=numeric)

    columns = [
        column("METRIC", lambda row: row.metric, numeric=False)._replace(least=12),
        column(name_a, lambda row: amount_text(row.metric, row.a))._replace(least=8),
        column(name_b, lambda row: amount_text(row.metric, row.b))._replace(least=8),
        column("CHANGE", change_text),
        column("95% INTERVAL", interval_text),
        column("VERDICT", verdict_text, numeric=False),
        column("SESSIONS", lambda row: f"{row.sessions_a:,} / {row.sessions_b:,}")._replace(spare=True),
    ]
    print_rows(({"row": row} for row in rows), "table", columns)


def print_changes(changes: Sequence[ChangeRow]) -> None:
    for agent_id, of_agent in groupby(changes, lambda row: row.agent_id):
        lines = []
        for _, of_kind in groupby(of_agent, lambda row: row.kind):
            lines += _first(list(map(change_line, of_kind)), _CHANGES_SHOWN, "--changes --json")
        _print_section(f"What changed in {agent_id}:", lines)


def print_explanations(rows: Sequence[ComparisonRow]) -> None:
    causes = [
        f"{row.metric}: {cause_text(cause)}: {move_text(row.metric, cause['a'], cause['b'])}"
        for row in rows
        for cause in row.causes
    ]
    _print_section("What accounts for most of the change, a turn:", causes)
    for row in rows:
        if row.metric not in FIGURES or row.metric == "failure_rate" or row.verdict == "higher":
            _print_cases(row)
    _print_section("Left out:", left_out_lines(rows))


def _print_cases(row: ComparisonRow) -> None:
    ways = (
        {"got worse": row.worse_cases} if row.better else {"fell": row.fallen_cases, "rose": row.risen_cases}
    )
    for way, cases in ways.items():
        lines = [f"{case['case']}: {move_text(row.metric, case['a'], case['b'])}" for case in cases]
        _print_section(f"Cases where {row.metric} {way}:", _first(lines, _CASES_SHOWN, "--json"))


def _first(lines: list[str], most: int, option: str) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"… {option} has more"]


def _print_section(heading: str, lines: list[str]) -> None:
    if lines:
        print("", *map(printable, [heading, *(f"  {line}" for line in lines)]), sep="\n")
