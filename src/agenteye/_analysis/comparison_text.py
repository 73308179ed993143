"""A comparison in words, the same in the terminal and on its page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agenteye._analysis.comparison import FIGURES
from agenteye._analysis.comparison_row import Cause, ChangeRow, ComparisonRow
from agenteye._base import wording
from agenteye._model.messages.once import common_length

_CASES_NAMED = 20
_EXCERPT = 80
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_UNITS = {"failure_rate": "%", "duration_ms": "ms", "cost_usd": "$"}


def amount_text(metric: str, amount: float | None, *, signed: bool = False) -> str:
    """A metric's value, or a difference between two, in its own unit."""
    if amount is None:
        return ""
    text = wording.amount_text(abs(amount), _UNITS.get(metric, ""))
    return ("-" if amount < 0 else "+" if signed and amount > 0 else "") + text


def change_text(row: ComparisonRow, change: float | None = None) -> str:
    """The difference, or an end of its interval, and its size relative to A."""
    change = row.difference if change is None else change
    text = amount_text(row.metric, change, signed=True)
    return f"{text} ({change / abs(row.a):+.0%})" if row.a and change else text


def verdict_text(row: ComparisonRow) -> str:
    """A score that has no direction merely rose or fell."""
    if row.better is None and row.verdict in ("higher", "lower"):
        return "rose" if row.verdict == "higher" else "fell"
    return row.verdict or "no verdict"


def interval_text(row: ComparisonRow) -> str:
    if row.low is None:
        return "too few"
    return " to ".join(amount_text(row.metric, end, signed=True) for end in (row.low, row.high))


def left_out_lines(rows: Sequence[ComparisonRow]) -> list[str]:
    """All that a comparison did not count, and why a row has no verdict. Alike rows share a line."""
    metrics: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        for text in left_out_of(row):
            metrics[text].append(row.metric)
    return [
        f"{'all rows' if len(names) == len(rows) else ', '.join(names)}: {text}"
        for text, names in metrics.items()
    ]


def left_out_of(row: ComparisonRow) -> Iterator[str]:
    if row.no_verdict:
        yield f"no verdict, since {row.no_verdict}"
    for a, b, why in (
        (row.running_a, row.running_b, "still running"),
        (row.unpaired_a, row.unpaired_b, "without a case"),
        (row.unknown_a, row.unknown_b, "unknown" if row.metric in FIGURES else "not scored"),
    ):
        if a or b:
            yield f"{why}: {a:,} of {wording.plural(row.turns_a, 'turn')} in A, {b:,} of {row.turns_b:,} in B"
    for side, cases in ("A", row.missing_a), ("B", row.missing_b):
        if cases:
            yield f"{wording.plural(len(cases), 'case')} missing from {side}: {cases_text(cases)}"


def cases_text(cases: Sequence[str]) -> str:
    named = ", ".join(wording.one_line(case, 60) for case in cases[:_CASES_NAMED])
    return named if len(cases) <= _CASES_NAMED else f"{named} and {len(cases) - _CASES_NAMED:,} more"


def shortened_change(row: ChangeRow) -> ChangeRow:
    """Long values, such as a tool's definitions, cut down to where they first differ."""
    if row.a is None or row.b is None or max(len(row.a), len(row.b)) <= _EXCERPT:
        return row
    start = max(0, common_length(list(row.a), list(row.b)) - _EXCERPT // 3)
    a, b = (wording.one_line("…" * bool(start) + text[start:], _EXCERPT) for text in (row.a, row.b))
    return replace(row, a=a, b=b)


def change_line(row: ChangeRow) -> str:
    """Like `- prompt: Never refund gift cards.` or `~ model: gpt-4o → gpt-4o-mini`."""
    row = shortened_change(row)
    what = f"{_SIGNS[row.change]} {row.kind} {row.name}".rstrip()
    if row.kind == "tool" and row.change != "changed":
        return what
    values = " → ".join(value for value in (row.a, row.b) if value is not None)
    where = (
        f" ({row.seen:,} of {wording.plural(row.sampled, 'session')} read)" if row.kind == "finding" else ""
    )
    return f"{what}: {values}{where}"


def move_text(metric: str, a: float, b: float) -> str:
    return f"{amount_text(metric, a)} → {amount_text(metric, b)}"


def cause_text(cause: Cause) -> str:
    return (
        f"error {cause['name']} ({cause['error']})" if cause["error"] else f"{cause['kind']} {cause['name']}"
    )
