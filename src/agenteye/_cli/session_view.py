"""Print one session."""

import textwrap
from collections.abc import Iterator

from agenteye._analysis import gist
from agenteye._analysis.transcript import Transcript
from agenteye._base import wording
from agenteye._base.encoding import text_of
from agenteye._cli import tables
from agenteye._cli.output import STATUS_COLOURS, Format, Limited, Row, note, paint, print_rows
from agenteye._cli.text import printable
from agenteye._model.vocabulary import Event
from agenteye._store.database import Store
from agenteye._store.queries.events import all_events
from agenteye._store.queries.filters import Filters
from agenteye._store.queries.sessions import waiting_ms
from agenteye._store.queries.spans import session_tree, with_events

_MAX_DEPTH = 40  # Deeper steps are indented no further.
_MAX_FIELDS_WIDTH = 400


def print_tree(store: Store, session: Row, format_: Format, limit: int) -> None:
    tree = session_tree(store, session["session_id"])
    spans = Limited(tree, limit)
    settings: set[str] = set()
    if format_ == "table":
        _print_heading(session)
        print_rows(_tree_rows(store, tree, list(spans), settings), format_, tables.TREE)
    else:
        print_rows(
            ({key: span[key] for key in span if key not in ("start", "end")} for span in spans), format_, []
        )
    _say_withheld(settings, format_)
    spans.note("steps")


def print_transcript(store: Store, session: Row, format_: Format, limit: int) -> None:
    settings: set[str] = set()
    transcript = Transcript()
    events = (
        _noting(stored.parse(), settings)
        for stored in all_events(store, Filters(session=[session["session_id"]]))
    )
    entries = Limited((entry for event in events for entry in transcript.add(event)), limit)
    if format_ == "table":
        _print_heading(session)
        agent_id = None
        for entry in entries:
            if entry.agent_id != agent_id:
                agent_id = entry.agent_id
                print(paint(f"[{printable(agent_id)}]", "blue"))
            text = textwrap.indent(printable(entry.text.strip(), keep="\n\t"), "  ").lstrip()
            print(paint(printable(entry.label) + ":", bold=True), text)
    else:
        print_rows((entry._asdict() for entry in entries), format_, [])
    _say_withheld(settings, format_)
    entries.note("entries")


def _print_heading(session: Row) -> None:
    status = paint(session["status"], STATUS_COLOURS[session["status"]])
    started = session["started_at"][:19].replace("T", " ")
    print(
        paint(printable(session["session_id"]), bold=True),
        status,
        printable(session["environment"]),
        f"{started} UTC",
        sep="  ",
    )
    facts = [
        wording.plural(session["turns"], "turn"),
        f"worked {wording.duration_text(session['duration_ms'])}",
    ]
    if waited := waiting_ms(session):
        facts.append(f"waited {wording.duration_text(waited)}")
    if session["model_calls"] > session["calls_without_usage"]:
        facts.append(f"tokens {wording.tokens_text(session['input_tokens'], session['output_tokens'])}")
    if session["model_calls"]:
        facts.append(wording.total_cost_text(session))
    if session["errors"]:
        facts.append(wording.plural(session["errors"], "error"))
    print(" · ".join(facts))
    if session["fields"]:
        print(printable(gist.in_brief(session["fields"], _MAX_FIELDS_WIDTH)))
    print()


def _tree_rows(store: Store, tree: list[Row], shown: list[Row], settings: set[str]) -> Iterator[Row]:
    last_children = {span["parent_id"]: span["id"] for span in tree}
    rails: list[str] = []
    for span in with_events(store, shown):
        is_last = last_children[span["parent_id"]] == span["id"]
        del rails[span["depth"] :]
        branch = "".join(rails[:_MAX_DEPTH]) + ("└─ " if is_last else "├─ ") if rails else ""
        rails.append("" if not rails else "   " if is_last else "│  ")
        events = [_noting(event, settings) for event in (span["opener"], span["closer"]) if event]
        yield {
            "offset_ms": (span["start"] - tree[0]["start"]) / 1000,
            "step": f"{branch}{span['kind']} {span['name']}"[:200],
            "detail": gist.step_line(span, events),
        } | {key: span[key] for key in ("kind", "status", "duration_ms")}


def _noting(event: Event, settings: set[str]) -> Event:
    if setting := event.get("content_withheld"):
        settings.add(text_of(setting))
    return event


def _say_withheld(settings: set[str], format_: Format) -> None:
    if settings:
        message = f"Content was withheld by this setting: {', '.join(sorted(settings))}."
        if format_ == "table":
            print(f"\n{printable(message)}")
        else:
            note(message)
