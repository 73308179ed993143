"""One session: its graph and timeline. Only the rows near those on screen are sent."""

from collections.abc import Iterator
from typing import NamedTuple

from agenteye._dashboard.address import Address
from agenteye._dashboard.axis import Axis, Lengths
from agenteye._dashboard.graph import Graph, Line
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._dashboard.pages.step import find_step, one_liners, step_panel
from agenteye._store.database import Store
from agenteye._store.quantities import now
from agenteye._store.queries.events import all_events
from agenteye._store.queries.filters import Filters
from agenteye._store.queries.sessions import Row, find_session
from agenteye._store.queries.spans import session_tree
from agenteye._store.queries.stats import stats

CHUNK_LINES = 100
_SLIVER = 0.03  # If no call takes this share of the axis, bars show lengths alone.


class Chunk(NamedTuple):
    length: int
    lines: list[tuple[Line, str]]  # Each with its text. Empty if the chunk is out of sight.


def timeline(store: Store, address: Address, session_id: str) -> Page:
    session = _session(store, address, session_id)
    only = Filters(session=[session["session_id"]])
    tree = session_tree(store, session["session_id"])
    axis = Axis(tree, now())
    graph = Graph(tree, axis)
    lengths = Lengths(tree, axis)
    bars = address.get("bars") or ("length" if lengths.longest < _SLIVER * axis.worked else "time")
    selected = find_step(tree, address.number("step"))
    steps = [line.span for line in graph.lines if line.role == "step"]
    return Page(
        "session.html",
        session=session,
        axis=axis,
        graph=graph,
        bars=bars,
        scale=lengths if bars == "length" else axis,
        chunks=list(_chunks(store, graph.lines, address.all("chunk") or ["0"], selected)),
        errors=[span["id"] for span in steps if span["errors"]],
        matches=_matches(store, session, steps, address.get("search")),
        breakdown=stats(store, only, ["kind", "name"]),
    )


def panel(store: Store, address: Address, session_id: str) -> Page | None:
    if (step_id := address.number("step")) is None:
        return None
    tree = session_tree(store, _session(store, address, session_id)["session_id"])
    return step_panel(store, address, tree, step_id)


def _session(store: Store, address: Address, session_id: str) -> Row:
    session_id = session_id or address.get("id")
    if session := find_session(store, session_id):
        return session
    raise NotFound(f"There is no session {session_id!r} in {store.base_dir}.")


def _matches(store: Store, session: Row, steps: list[Row], text: str) -> dict[int, None]:
    """The ids of the steps that mention a text, in order."""
    if not text:
        return {}
    found = {event.id for event in all_events(store, Filters(session=[session["session_id"]], search=text))}
    return {span["id"]: None for span in steps if span["opener_id"] in found or span["closer_id"] in found}


def _chunks(store: Store, lines: list[Line], wanted: list[str], selected: Row | None) -> Iterator[Chunk]:
    for number, start in enumerate(range(0, len(lines), CHUNK_LINES)):
        some = lines[start : start + CHUNK_LINES]
        near = lines[max(0, start - CHUNK_LINES // 2) : start + CHUNK_LINES * 3 // 2]
        shown = str(number) in wanted or any(line.span is selected and not line.fold for line in near)
        texts = one_liners(store, [_shown_part(line) for line in some] if shown else [])
        yield Chunk(len(some), list(zip(some, texts, strict=False)))


def _shown_part(line: Line) -> Row:
    """An agent has two rows, one for each of its events."""
    if line.span["kind"] != "agent":
        return line.span
    return line.span | {"opener_id" if line.role == "end" else "closer_id": None}
