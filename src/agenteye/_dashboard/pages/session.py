"""One session, as a timeline or as a conversation. A long one has several pages of each."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from starlette.responses import PlainTextResponse, Response

from agenteye._base.clock import format_timestamp
from agenteye._dashboard import chat, timeline
from agenteye._dashboard.address import Address
from agenteye._dashboard.context_chart import ContextChart
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._dashboard.pages.step import step_panel
from agenteye._explorer import Explorer
from agenteye._model.vocabulary import DIFFERS, REPLAY_OF
from agenteye._replay import case as cases
from agenteye.read import Finding, ScoreRow, SessionRow, SpanRow, StatsRow

QUICKLY_ANALYSED_EVENTS = 2000  # Findings and the context chart read every event, so past this they wait.
_MOST_REMEMBERED = 16

Answer = TypeVar("Answer")

_answers: dict[str, Any] = {}


class Paging(NamedTuple):
    number: int
    last: int
    part: range  # The places of its events.


class Replayed(NamedTuple):
    """How a replay stands to its original."""

    original: str
    is_original_stored: bool
    step: SpanRow | None  # The first that differs.
    how: str | None


def session(reader: Explorer, address: Address, session_id: str) -> Page | Response:
    row = find_session(reader, address, session_id)
    selected = _selected(reader, address, row)
    if address.get("next"):
        return PlainTextResponse(_next_link(reader, address, row, selected))
    paging = _paging(reader, address, row, selected)
    address = _on_page(address, paging)
    is_analysed = row.events <= QUICKLY_ANALYSED_EVENTS or bool(address.get("analyse"))
    view: dict[str, Any]
    if address.get("view") == "conversation":
        view = {"chat": chat.Chat(reader, row.session_id, paging.part)}
    else:
        steps = timeline.Timeline(reader, row.session_id, paging.part, address.get("bars"))
        chunks = steps.chunks(address.all("chunk") or ["0"], selected.id if selected else None)
        view = {"timeline": steps, "chunks": list(chunks)}
    return Page(
        "session.html",
        **overview(reader, row, paging.part, is_analysed=is_analysed),
        **view,
        address=address,
        paging=paging,
        case_name=cases.file_name(row.session_id),
        matches=_matches(reader, row, address.get("search")),
    )


def panel(reader: Explorer, address: Address, session_id: str) -> Page | None:
    if (step_id := address.number("step")) is None:
        return None
    row = find_session(reader, address, session_id)
    # Closing the panel must not leave the page that its step is on.
    address = _on_page(address, _paging(reader, address, row, _selected(reader, address, row)))
    return step_panel(reader, address, row.session_id, step_id)


def find_session(reader: Explorer, address: Address, session_id: str) -> SessionRow:
    session_id = session_id or address.get("id")
    if row := reader.find.session(session_id):
        return row
    raise NotFound(f"There is no session {session_id!r} in {reader.home}.")


def overview(reader: Explorer, row: SessionRow, part: range, *, is_analysed: bool) -> dict[str, Any]:
    """What is shown around the steps, in either view and in an exported file."""
    session_id = row.session_id
    findings = reader.diagnose(session_id) if is_analysed else reader.findings.last_known(session_id)
    scores = reader.scores(session=[session_id])
    start = part.start - part.start % timeline.PAGE_EVENTS
    summed = range(start, start + timeline.PAGE_EVENTS)  # The timeline's page, also beside a conversation.
    return {
        "session": row,
        "title": reader.find.title(row),
        "is_analysed": is_analysed,
        "findings": findings,
        "step_findings": _by_step(findings),
        "scores": scores,
        "turn_scores": _by_turn(scores),
        "context_chart": _context_chart(reader, row, summed) if is_analysed else None,
        "breakdown": _breakdown(reader, session_id, summed),
        "summed": summed,
        "replay": _replay(reader, row) if REPLAY_OF in row.fields else None,
    }


def _replay(reader: Explorer, row: SessionRow) -> Replayed:
    """An error passes through the steps around it, so the first is the one that ended first."""

    def first_difference() -> list[SpanRow]:
        steps = reader.iter_spans(session=[row.session_id])
        differing = (it for it in steps if DIFFERS in it.fields or (it.error or "").startswith("Diverged"))
        return sorted(differing, key=lambda step: step.end or step.start)[:1]

    original = str(row.fields[REPLAY_OF])
    step = next(iter(_remembered("difference", reader, row, first_difference)), None)
    how = str(step.fields.get(DIFFERS) or step.error).removeprefix("Diverged: ") if step else None
    return Replayed(original, reader.find.session(original) is not None, step, how)


def _selected(reader: Explorer, address: Address, row: SessionRow) -> SpanRow | None:
    step_id = address.number("step")
    return None if step_id is None else reader.find.step(row.session_id, step_id)


def _paging(reader: Explorer, address: Address, row: SessionRow, selected: SpanRow | None) -> Paging:
    """The page that was asked for, or else that of the selected step."""
    size = chat.PAGE_EVENTS if address.get("view") == "conversation" else timeline.PAGE_EVENTS
    last = max(1, math.ceil(reader.timeline.count_events(row.session_id) / size))
    number = min(address.number("page") or 1, last)
    if selected and last > 1 and not address.get("page"):
        number = reader.timeline.place_of(row.session_id, selected.id) // size + 1
    return Paging(number, last, range((number - 1) * size, number * size))


def _on_page(address: Address, paging: Paging) -> Address:
    if paging.last == 1 or address.get("page"):
        return address
    return Address(address.path, [*address.query, ("page", str(paging.number))], address.zone)


def _next_link(reader: Explorer, address: Address, row: SessionRow, selected: SpanRow | None) -> str:
    """Where `next=error` or `next=match` leads from the selected step."""
    if address.get("next") == "error":
        ids = reader.timeline.failed_steps(row.session_id)
        place = ids.index(selected.id) + 1 if selected and selected.id in ids else 0
    else:
        ids, place = reader.timeline.matching_steps(row.session_id, address.get("search"), after=selected), 0
    step = reader.find.step(row.session_id, ids[place % len(ids)]) if ids else selected
    anywhere = Address(address.path, address.kept("next"), address.zone)
    return _on_page(anywhere, _paging(reader, anywhere, row, step)).at(step=step.id if step else None)


def _context_chart(reader: Explorer, row: SessionRow, part: range) -> ContextChart:
    return _remembered(
        f"context {part}",
        reader,
        row,
        lambda: ContextChart(reader.findings.context_of_part(row.session_id, part)),
    )


def _breakdown(reader: Explorer, session_id: str, part: range) -> list[StatsRow]:
    start, end = reader.timeline.period(session_id, part)
    period = [
        f"started_at{operator}{format_timestamp(at)}" for operator, at in ((">=", start), ("<", end)) if at
    ]
    return reader.figures.breakdown(("kind", "name"), session=[session_id], where=period).rows()


def _matches(reader: Explorer, row: SessionRow, text: str) -> set[int]:
    if not text:
        return set()
    return set(
        _remembered(
            f"search {text}", reader, row, lambda: reader.timeline.matching_steps(row.session_id, text)
        )
    )


def _remembered(name: str, reader: Explorer, row: SessionRow, make: Callable[[], Answer]) -> Answer:
    """What is slow to find is kept until the session changes, since each scroll and tick asks again."""
    key = repr((name, reader.home, row))
    answer: Answer | None = _answers.get(key)
    if answer is None:
        answer = make()
        if len(_answers) >= _MOST_REMEMBERED:
            _answers.clear()
        _answers[key] = answer
    return answer


def _by_step(findings: Iterable[Finding]) -> dict[int, list[Finding]]:
    grouped = defaultdict(list)
    for finding in findings:
        for step_id in finding.step_ids:
            grouped[step_id].append(finding)
    return dict(grouped)


def _by_turn(scores: Iterable[ScoreRow]) -> dict[int | None, list[ScoreRow]]:
    grouped = defaultdict(list)
    for score in scores:
        grouped[score.turn_id].append(score)
    return dict(grouped)
