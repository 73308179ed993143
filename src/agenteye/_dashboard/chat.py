"""A part of a session as a chat: its transcript turn by turn, with each result folded into its call."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from agenteye._analysis.transcript.telling import Transcript
from agenteye._base.encoding import text_of
from agenteye._explorer import Explorer
from agenteye.read import Entry, TurnRow

PAGE_EVENTS = 1000
PAGE_PAYLOAD = 3_000_000  # Characters of results and attachments. Past that, only a step's panel has them.
_LEAD_EVENTS = 400  # Read before a part, so that its first requests do not tell their history again.


@dataclass
class Remark:
    entry: Entry
    replies: list[Entry] = field(default_factory=list)  # A call's result, or a wait's answers.
    is_left_out: bool = False  # Its payload is not on the page.
    is_row: bool = False  # It is the first that leads to its step, so keys stop at it.

    @property
    def step_id(self) -> int | None:
        """A call leads to the step that ran it, rather than to the model call that asked for it."""
        return (self.replies[0] if self.replies else self.entry).step_id


@dataclass
class ChatTurn:
    row: TurnRow | None  # None for what was said outside any agent.
    remarks: list[Remark] = field(default_factory=list)


class Chat:
    def __init__(self, reader: Explorer, session_id: str, part: range, payload: float = PAGE_PAYLOAD) -> None:
        self.turns: list[ChatTurn] = []
        self.withheld_by: set[str] = set()  # The settings that kept content from being recorded.
        self._reader = reader
        self._payload_left = payload
        self._turns_by_id: dict[int, ChatTurn] = {}
        self._remarks: dict[int | None, Remark] = {}  # By the number of their entry.
        for entry in self._entries(session_id, part):
            if entry.kind != "score":  # A later score may have replaced it, so turns show the current ones.
                self._add(entry)
        self._mark_rows()

    def _entries(self, session_id: str, part: range) -> Iterator[Entry]:
        transcript, start = Transcript(), max(0, part.start - _LEAD_EVENTS)
        events = self._reader.timeline.events(session_id, range(start, part.stop))
        for place, placed in enumerate(events, start):
            entries = transcript.add(placed)
            if place not in part:
                continue
            if "content_withheld" in placed.event:
                self.withheld_by.add(text_of(placed.event["content_withheld"]))
            if placed.event["type"] != "score":
                self._turn(placed.turn_id)  # A turn in which nothing was said is shown too.
            yield from entries

    def _add(self, entry: Entry) -> None:
        remark = self._remarks.get(entry.answers) or Remark(entry)
        if entry.kind in ("result", "attachment"):
            self._payload_left -= len(text_of(entry.value))
            if self._payload_left < 0:
                entry, remark.is_left_out = replace(entry, value=None, text=entry.text[:200]), True
        if entry.answers in self._remarks:
            remark.replies.append(entry)
        else:
            remark.entry = entry
            self._remarks[entry.number] = remark
            self._turn(entry.turn_id).remarks.append(remark)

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
