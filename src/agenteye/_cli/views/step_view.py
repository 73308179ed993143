"""Print one step in full."""

from collections.abc import Iterator
from typing import Any

from agenteye._base import wording
from agenteye._base.encoding import text_of
from agenteye._base.inert import printable
from agenteye._cli.output import STATUS_COLOURS, Format, paint, print_rows
from agenteye._cli.views.tables import Clock
from agenteye._model.rows import SpanRow, StepEvents, as_dict
from agenteye._model.vocabulary import ENVELOPE

_MAX_DEPTH = 20  # Anything deeper is printed as JSON.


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
        fields = {name: value for name, value in event.items() if name not in ENVELOPE}
        for line in _outline(fields, depth=1):
            print(printable(line, keep="\t"))


def _facts(span: SpanRow) -> list[str]:
    facts = [f"step {span.id}", wording.duration_text(span.duration_ms)]
    if span.input_tokens is not None:
        facts.append(f"tokens {wording.usage_text(as_dict(span))}")
    if span.kind == "model":
        facts.append(f"cost {wording.cost_text(as_dict(span))}")
    return [fact for fact in (*facts, span.error) if fact]


def _outline(container: dict[str, Any] | list[Any], depth: int) -> Iterator[str]:
    """Indented like YAML, so that a prompt keeps its lines."""
    indent = "  " * depth
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for name, value in items:
        if isinstance(value, dict | list) and value and depth < _MAX_DEPTH:
            yield f"{indent}{name}:"
            yield from _outline(value, depth + 1)
        else:
            first, *rest = wording.readable(text_of(value)).split("\n")
            yield f"{indent}{name}: {first}"
            yield from (f"{indent}  {line}" for line in rest)
