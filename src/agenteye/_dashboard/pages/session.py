"""One session: its graph and timeline. Only the rows near those on screen are sent."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from agenteye._base.quantities import now
from agenteye._dashboard.address import Address
from agenteye._dashboard.axis import Axis, Lengths
from agenteye._dashboard.graph import Graph, Line
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._dashboard.pages.step import find_step, one_liners, step_panel
from agenteye.read import Explorer, SessionRow, TreeRow

CHUNK_LINES = 100
_SLIVER = 0.03  # If no call takes this share of the axis, bars show lengths alone.


class Chunk(NamedTuple):
    length: int
    lines: list[tuple[Line, str]]  # Each with its text. Empty if the chunk is out of sight.


def timeline(reader: Explorer, address: Address, session_id: str) -> Page:
    session = _session(reader, address, session_id)
    tree = reader.tree(session.session_id)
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
        chunks=list(_chunks(reader, graph.lines, address.all("chunk") or ["0"], selected)),
        errors=[span.id for span in steps if span.errors],
        matches=_matches(reader, session, steps, address.get("search")),
        breakdown=reader.stats(session=session.session_id),
    )


def panel(reader: Explorer, address: Address, session_id: str) -> Page | None:
    if (step_id := address.number("step")) is None:
        return None
    tree = reader.tree(_session(reader, address, session_id).session_id)
    return step_panel(reader, address, tree, step_id)


def _session(reader: Explorer, address: Address, session_id: str) -> SessionRow:
    session_id = session_id or address.get("id")
    if session := reader.find_session(session_id):
        return session
    raise NotFound(f"There is no session {session_id!r} in {reader.home}.")


def _matches(reader: Explorer, session: SessionRow, steps: list[TreeRow], text: str) -> dict[int, None]:
    """The ids of the steps that mention a text, in order."""
    if not text:
        return {}
    found = set(reader.event_ids(session=session.session_id, search=text))
    return {span.id: None for span in steps if span.opener_id in found or span.closer_id in found}


def _chunks(
    reader: Explorer, lines: list[Line], wanted: list[str], selected: TreeRow | None
) -> Iterator[Chunk]:
    for number, start in enumerate(range(0, len(lines), CHUNK_LINES)):
        some = lines[start : start + CHUNK_LINES]
        near = lines[max(0, start - CHUNK_LINES // 2) : start + CHUNK_LINES * 3 // 2]
        shown = str(number) in wanted or any(line.span is selected and not line.fold for line in near)
        texts = one_liners(reader, [_shown_part(line) for line in some] if shown else [])
        yield Chunk(len(some), list(zip(some, texts, strict=False)))


def _shown_part(line: Line) -> TreeRow:
    """An agent has two rows, one for each of its events."""
    if line.span.kind != "agent":
        return line.span
    return replace(line.span, opener_id=None) if line.role == "end" else replace(line.span, closer_id=None)
