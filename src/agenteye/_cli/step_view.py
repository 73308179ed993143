"""Print one step in full."""

import json
import textwrap

from agenteye._base import wording
from agenteye._base.encoding import text_of
from agenteye._cli.output import STATUS_COLOURS, Format, paint, print_rows
from agenteye._cli.tables import Clock
from agenteye._cli.text import printable
from agenteye._model.rows import SpanRow, StepEvents, as_dict
from agenteye._model.vocabulary import ENVELOPE


def print_step(step: StepEvents, format_: Format, tz: str | None) -> None:
    """With --json, its row of the `spans` view, and its events as `opener` and `closer`."""
    span = step.span
    if format_ != "table":
        print_rows([as_dict(span) | {"opener": step.opener, "closer": step.closer}], format_, [])
        return
    clock = Clock(tz)
    print(
        paint(printable(f"{span.kind} {span.name}".strip()), bold=True),
        paint(span.status, STATUS_COLOURS.get(span.status)),
        printable(span.agent_id),
        clock.full(span.started_at),
        sep="  ",
    )
    print(printable(" · ".join(_facts(span))))
    for event in step.events:
        print(f"\n{paint(printable(event['type']), bold=True)}")
        for name, value in event.items():
            if name not in ENVELOPE:
                text = printable(f"{name}: {_in_full(value)}", keep="\n\t")
                print("  " + textwrap.indent(text, "    ").lstrip(" "))


def _facts(span: SpanRow) -> list[str]:
    facts = [f"step {span.id}", wording.duration_text(span.duration_ms)]
    if span.input_tokens is not None:
        facts.append(f"tokens {wording.usage_text(as_dict(span))}")
    if span.kind == "model":
        facts.append(f"cost {wording.cost_text(as_dict(span))}")
    return [fact for fact in (*facts, span.error) if fact]


def _in_full(value: object) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, indent=2, ensure_ascii=False)
    return text_of(value)
