"""For `show`."""

from collections.abc import Iterator
from itertools import islice, tee
from typing import Any

from agenteye._analysis import gist
from agenteye._analysis.transcript.entry import Entry, PlacedEvent
from agenteye._analysis.transcript.telling import transcript
from agenteye._base.encoding import text_of
from agenteye._explorer import Explorer
from agenteye._model.vocabulary import Event
from agenteye._sources.asking import query
from agenteye._store.queries import placing, spans

_MAX_DEPTH = 40  # Deeper steps are indented no further.


@query
def drawn_tree(reader: Explorer, session_id: str, limit: int | None) -> Iterator[dict[str, Any]]:
    """A line for each step. `withheld` names the settings that kept its content back."""
    rails: list[str] = []  # What each level above a step draws beside it.
    start = None
    tree, same_tree = tee(spans.session_tree(reader._store, session_id, limit=limit))
    for span, step in zip(tree, spans.with_events(reader._store, same_tree), strict=True):
        start = start or span.start
        del rails[span.depth :]
        branch = "".join(rails[:_MAX_DEPTH]) + ("└─ " if span.is_last_child else "├─ ") if rails else ""
        rails.append("" if not rails else "   " if span.is_last_child else "│  ")
        detail = gist.step_line(vars(span), step.events)
        if span.died:
            detail = f"{span.error} · {detail}".removesuffix(" · ")
        yield {
            "id": span.id,
            "offset_ms": (span.start - start) / 1000,
            "step": f"{branch}{span.kind} {span.name}"[:200],
            "detail": detail,
            "kind": span.kind,
            "status": span.status,
            "duration_ms": span.duration_ms,
            "withheld": list(filter(None, map(_withholding, step.events))),
        }


@query
def told(reader: Explorer, session_id: str, limit: int | None) -> Iterator[Entry | str]:
    """The transcript, with the name of each setting that kept content back, once that is known."""
    settings: list[str] = []

    def noted(placed: PlacedEvent) -> PlacedEvent:
        if setting := _withholding(placed.event):
            settings.append(setting)
        return placed

    for entry in islice(transcript(map(noted, placing.placed_events(reader._store, session_id))), limit):
        yield from set(settings)
        settings.clear()
        yield entry
    yield from set(settings)


def _withholding(event: Event) -> str:
    return text_of(event.get("content_withheld") or "")
