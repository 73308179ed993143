"""Print findings, and what filled a session's context."""

import shlex
from collections.abc import Iterable

import typer

from agenteye._analysis.findings import gate
from agenteye._analysis.findings.context_rows import ContextShare
from agenteye._analysis.findings.finding import CauseGroup, Finding, by_cause
from agenteye._base.errors import UserError
from agenteye._base.inert import printable
from agenteye._base.wording import cost_text, count_text, plural
from agenteye._cli.output import Column, Limited, note, paint, print_rows
from agenteye._model.conditions import Condition
from agenteye._model.rows import as_dict


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


_CONTEXT = [
    Column("WHAT FILLED THE CONTEXT", lambda row: row["source"], least=20),
    Column("INPUT TOKENS", lambda row: count_text(row["input_tokens"]), numeric=True),
    Column("SHARE", lambda row: _percent(row["token_share"]), numeric=True),
    Column("COST", cost_text, numeric=True),
    Column("SHARE", lambda row: _percent(row["cost_share"]), numeric=True),
]


def print_causes(findings: Iterable[Finding], sessions: int, limit: int) -> None:
    """Each cause with its costliest finding, its fix, and the command that opens that finding."""
    causes = Limited(by_cause(findings), limit)
    shown = [(cause, _waste(cause), plural(cause.sessions, "session")) for cause in causes]
    if not shown:
        print(f"No findings in {plural(sessions, 'session')}.")
        return
    waste_width = max(len(waste) for _, waste, _ in shown)
    kind_width = max(len(cause.kind) for cause, _, _ in shown)
    count_width = max(len(count) for _, _, count in shown)
    indent = " " * (waste_width + 2)
    for cause, waste, count in shown:
        example = cause.example
        print(
            paint(waste.rjust(waste_width), bold=True),
            paint(cause.kind.ljust(kind_width), "yellow"),
            count.rjust(count_width),
            printable(example.summary),
            sep="  ",
        )
        print(f"{indent}fix: {printable(example.fix)}")
        command = f"agenteye show {shlex.quote(example.session_id)} --step {example.step_id}"
        print(f"{indent}see: {printable(command)}")
    causes.note("causes")


def print_context(shares: list[ContextShare]) -> None:
    if shares:
        print()
        print_rows(map(as_dict, shares), "table", _CONTEXT)


def parse_gates(texts: list[str]) -> list[Condition]:
    try:
        return [gate.parse_gate(text) for text in texts]
    except UserError as error:
        raise _cannot_judge(str(error)) from error


def report_gates(conditions: list[Condition], findings: Iterable[Finding], sessions: int) -> bool:
    """Name each condition that holds, and return whether any does. Too little data is an error."""
    if conditions and not sessions:
        raise _cannot_judge("No session matches, so there is nothing to judge.")
    figures = {condition: gate.measure(condition, findings, sessions) for condition in conditions}
    failed = [condition for condition, figure in figures.items() if gate.holds(condition, figure)]
    for condition in failed:
        note(f"Failed: {condition} holds, at {figures[condition]:,.4g}.")
    passes_on_cost = not failed and any(condition.name == "wasted_usd" for condition in conditions)
    if passes_on_cost and any(finding.calls_without_price for finding in findings):
        raise _cannot_judge("wasted_usd is unknown, as some wasteful calls have no price in prices.toml.")
    return bool(failed)


def _cannot_judge(reason: str) -> typer.BadParameter:
    """Exit with 2, since 1 means that a condition holds."""
    return typer.BadParameter(reason, param_hint="--fail-if")


def _waste(cause: CauseGroup) -> str:
    return cost_text({"cost_usd": cause.wasted_usd, "calls_without_price": cause.calls_without_price})
