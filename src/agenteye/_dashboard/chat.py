"""A part of a session as a chat: its transcript turn by turn, with each result folded into its call."""

from dataclasses import dataclass, field, replace

from agenteye._analysis.transcript.entry import PlacedEvent
from agenteye._analysis.transcript.telling import Transcript
from agenteye._base.encoding import text_of
from agenteye._dashboard.retries import attempts_by_call
from agenteye._explorer import Explorer
from agenteye._model.failure import is_failure, whole_failure_text
from agenteye._model.vocabulary import Event
from agenteye.read import Entry, SpanRow, TurnRow

PAGE_EVENTS = 1000
PAGE_PAYLOAD = 3_000_000  # Characters of results and attachments. Past that, only a step's panel has them.
_LEAD_EVENTS = 400  # Read before the steps that a part goes on from, so that side calls hide none of them.
_MOST_LEAD_EVENTS = 20_000
_MOST_PAGES_TO_RESULT = 5  # A result that comes later still is shown where it came.


@dataclass
class Remark:
    entry: Entry
    run: tuple[int, ...] = ()  # The runs of agents that it is in, below its turn's, from the outside in.
    replies: list[Entry] = field(default_factory=list)  # A call's result, or a wait's answers.
    attempts: list[Entry] = field(default_factory=list)  # If it tells of a model call's failed ones.
    step: SpanRow | None = None  # That ran a call.
    failure: str = ""  # Whole, where an entry's text is one line.
    traceback: str = ""
    is_left_out: bool = False  # Its payload is not on the page.
    is_row: bool = False  # It is the first that leads to its step, so keys stop at it.

    @property
    def step_id(self) -> int | None:
        """A call leads to the step that ran it, rather than to the model call that asked for it."""
        return self.step.id if self.step else (self.replies[0] if self.replies else self.entry).step_id


@dataclass
class ChatTurn:
    row: TurnRow | None  # None for what was said outside any agent.
    remarks: list[Remark] = field(default_factory=list)
    silent_calls: int = 0  # Model calls whose content is missing, though no setting withheld it.


class Chat:
    def __init__(self, reader: Explorer, session_id: str, part: range, payload: float = PAGE_PAYLOAD) -> None:
        self.turns: list[ChatTurn] = []
        self.withheld_by: set[str] = set()  # The settings that kept content from being recorded.
        self._reader = reader
        self._part = part
        self._payload_left = payload
        self._steps = {step.id: step for step in reader.timeline.tree(session_id, part)}
        self._retried_as = {
            attempt.id: call
            for call, some in attempts_by_call(self._steps.values()).items()
            for attempt in some
        }
        self._retries: dict[int, Remark] = {}  # By the call that they led to.
        self._transcript = Transcript()
        self._turns_by_id: dict[int, ChatTurn] = {}
        self._remarks: dict[int | None, Remark] = {}  # By the number of their entry.
        # By number, the calls that await a result, each with its page's place and its turn.
        self._awaited: dict[int | None, tuple[int, int]] = {}
        self._read(session_id)
        for turn in self.turns:
            turn.remarks = _run_by_run(turn.remarks)
        self._mark_rows()

    def _read(self, session_id: str) -> None:
        """From early enough that no request tells its history again, until the part's calls have results."""
        timeline, part = self._reader.timeline, self._part
        start = max(
            0, timeline.start_of_past(session_id, part) - _LEAD_EVENTS, part.start - _MOST_LEAD_EVENTS
        )
        for place, placed in enumerate(timeline.events(session_id, range(start, part.stop)), start):
            self._take(place, placed)
        if timeline.count_events(session_id) <= part.stop:
            for entry in self._transcript.finish():
                self._add(entry, {})
            return
        for page in range(_MOST_PAGES_TO_RESULT):
            if self._awaited.keys().isdisjoint(self._remarks):
                return
            start = part.stop + page * len(part)
            for place, placed in enumerate(
                timeline.events(session_id, range(start, start + len(part))), start
            ):
                self._take(place, placed)

    def _take(self, place: int, placed: PlacedEvent) -> None:
        """Every page that reads a result decides alike on which page it is shown."""
        event, page = placed.event, place // len(self._part)
        if place in self._part:
            self._note(placed)
        for entry in self._transcript.add(placed):
            shown_on = page
            if entry.kind == "call":
                self._awaited[entry.number] = page, placed.turn_id
            elif entry.kind == "result" and entry.answers in self._awaited:
                asked_on, _ = self._awaited.pop(entry.answers)
                shown_on = asked_on if page - asked_on <= _MOST_PAGES_TO_RESULT else page
            # A later score may have replaced one, so turns show the current ones.
            if shown_on * len(self._part) in self._part and entry.kind != "score":
                self._add(entry, event)
        if event["type"] == "tool_use":
            if remark := self._remarks.get(self._transcript.call_number(placed.step_id)):
                remark.step = self._step(event["session_id"], placed.step_id)
        elif event["type"] == "agent_end" and placed.step_id == placed.turn_id:
            self._awaited = {key: call for key, call in self._awaited.items() if call[1] != placed.turn_id}

    def _note(self, placed: PlacedEvent) -> None:
        event = placed.event
        if event["type"] == "score":
            return
        turn = self._turn(placed.turn_id)  # A turn in which nothing was said is shown too.
        if "content_withheld" in event:
            self.withheld_by.add(text_of(event["content_withheld"]))
        elif event["type"] == "model_response" and "content" not in event and not is_failure(event):
            turn.silent_calls += 1

    def _add(self, entry: Entry, event: Event) -> None:
        remark = self._remarks.get(entry.answers) or Remark(entry, self._run_of(entry))
        if entry.is_error and is_failure(event):
            remark.failure, remark.traceback = (
                whole_failure_text(event),
                text_of(event.get("traceback") or ""),
            )
        if entry.kind in ("result", "attachment"):
            self._payload_left -= len(text_of(entry.value))
            if self._payload_left < 0:
                entry, remark.is_left_out = replace(entry, value=None, text=entry.text[:200]), True
        if entry.kind == "event" and entry.step_id in self._retried_as:
            remark = self._retries.setdefault(self._retried_as[entry.step_id], remark)
            remark.attempts.append(entry)
            if remark.attempts[1:]:
                return
        if entry.answers in self._remarks:
            remark.replies.append(entry)
        else:
            remark.entry = entry
            self._remarks[entry.number] = remark
            self._turn(entry.turn_id).remarks.append(remark)

    def _step(self, session_id: str, step_id: int) -> SpanRow | None:
        return self._steps.get(step_id) or self._reader.find.step(session_id, step_id)

    def _run_of(self, entry: Entry) -> tuple[int, ...]:
        runs, step = [], self._steps.get(entry.step_id or 0)
        while step and step.id != entry.turn_id:
            if step.kind == "agent":
                runs.append(step.id)
            step = self._steps.get(step.parent_id or 0)
        return tuple(reversed(runs))

    def _turn(self, turn_id: int | None) -> ChatTurn:
        """Turns that overlap are each told whole. What belongs to none stays in its place between them."""
        if turn_id in self._turns_by_id:
            return self._turns_by_id[turn_id]
        row = self._reader.find.turn(turn_id) if turn_id else None
        if row or not self.turns or self.turns[-1].row:
            self.turns.append(ChatTurn(row))
        if row:
            self._turns_by_id[row.id] = self.turns[-1]
        return self.turns[-1]

    def _mark_rows(self) -> None:
        reached: set[int | None] = {None, *self._turns_by_id}
        for turn in self.turns:
            for remark in turn.remarks:
                remark.is_row = remark.step_id not in reached
                reached.add(remark.step_id)


def _run_by_run(remarks: list[Remark]) -> list[Remark]:
    """Each sub-agent's run is told whole, from where it first spoke, even if others spoke meanwhile."""
    began: dict[int, int] = {}
    for remark in remarks:
        for run in remark.run:
            began.setdefault(run, remark.entry.number)
    return sorted(remarks, key=lambda remark: [*(began[run] for run in remark.run), remark.entry.number])
