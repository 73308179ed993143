"""Turn a session's events into entries.

Much is recorded twice: a goal is also the first user message, a summary the last reply, and a tool's call
and result are events of their own and part of the next request. Whichever comes first is told.
A goal waits for the next request, which shows whether the user said it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from agenteye._analysis.gist import gist
from agenteye._analysis.transcript.calls import CallMatcher, SeenCall, Source, recorded_call
from agenteye._analysis.transcript.entry import Entry, EntryKind, PlacedEvent
from agenteye._base.encoding import text_of
from agenteye._model.failure import is_failure, outcome_of, status_of
from agenteye._model.messages.blocks import block_of
from agenteye._model.messages.difference import likeness, system_text
from agenteye._model.messages.history import History, Request
from agenteye._model.messages.items import SYSTEM_ROLES, Item, item_of, text_key
from agenteye._model.messages.model import Text, Thinking, ToolCall, ToolResult

_WHOLE = 10**7  # A width that cuts nothing that fits in a line.
_CALLS_IN_WORDS = "tool-call"  # The role under which smolagents repeats the calls of a reply, as text.
_BEFORE_A_REQUEST = ("agent_start", "hook_triggered", "hook_completed", "model_request")
_MOST_REMEMBERED = 5000  # Of open steps, and of texts that may be recorded again.

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def transcript(events: Iterable[PlacedEvent]) -> Iterator[Entry]:
    """The entries of one session's events, which are in time order."""
    told = Transcript()
    for placed in events:
        yield from told.add(placed)
    yield from told.finish()


@dataclass(slots=True)
class _Telling:
    """When a text last got an entry, and which sources have recorded it since."""

    order: int
    sources: set[object]


class Transcript:
    """Builds the entries of one session. Add its events in time order."""

    def __init__(self) -> None:
        self.requests: dict[int, Request] = {}  # Of the model calls under way, by step.
        self.history = History()
        self._calls = CallMatcher()
        self._running: dict[int, SeenCall] = {}  # By step.
        self._waits: dict[int, int] = {}  # The number of each wait's entry, by step.
        self._turn_starts: dict[int, int] = {}
        self._tellings: dict[int, _Telling] = {}
        self._system_prompts: dict[tuple[str, int], None] = {}
        self._goals: dict[int, list[PlacedEvent]] = {}  # By turn, the starts whose goal is still to be told.
        self._standing_goals: dict[tuple[str, str], None] = {}  # By agent, those that no user said.
        self._order = 0
        self._count = 0
        self._placed: PlacedEvent
        self._entries: list[Entry] = []

    def add(self, placed: PlacedEvent) -> list[Entry]:
        """The entries that an event adds."""
        self._placed, self._entries = placed, []
        self._order += 1
        if placed.turn_id not in self._turn_starts:
            _remember(self._turn_starts, placed.turn_id, self._order - 1)

        event = placed.event
        if self._goals and event["type"] not in _BEFORE_A_REQUEST:
            self._tell_goals(placed.turn_id)
        match event["type"]:
            case "model_request":
                self._tell_request()
            case "model_response":
                self._tell_reply()
            case "tool_use":
                _remember(self._running, placed.step_id, self._tell_tool_use())
            case "tool_result":
                self._tell_tool_result()
                return self._entries
            case "agent_start":
                if event.get("goal"):
                    self._goals.setdefault(placed.turn_id, []).append(placed)
            case "agent_end":
                self._tell_ending()
            case "hook_triggered":
                pass
            case _ if not is_failure(event):
                self._tell_event()
        if is_failure(event):
            name = text_of(event.get("hook_name") or event.get("model") or event["agent_id"])
            label = "error" if event["type"] == "error" else f"{name} failed"
            if placed.is_retried:
                self._tell("event", f"{label}, retried", gist(event, _WHOLE))
            else:
                self._tell("error", label, gist(event, _WHOLE), is_error=True)
        return self._entries

    def finish(self) -> list[Entry]:
        """The entries that were held back for an event that has not come."""
        self._entries = []
        for turn_id in list(self._goals):
            self._tell_goals(turn_id)
        return self._entries

    def call_number(self, step_id: int) -> int:
        """The number of the entry that told the call of a tool step that is under way."""
        return self._running[step_id].number

    def _tell_request(self) -> Request:
        placed = self._placed
        request = self.history.add_request(
            placed.event, order=self._order, run_id=placed.parent_id, turn_id=placed.turn_id
        )
        _remember(self.requests, placed.step_id, request)
        if self._goals:
            self._tell_goals(placed.turn_id, [request.items[place] for place in request.new_places])
        self._tell_system_prompt(request)
        # What this request adds may already have an entry, from an event after the previous call.
        since = request.previous.order if request.previous and request.continues else 0
        for place in request.new_places:
            item = request.items[place]
            if type(item.part) is ToolCall:
                self._tell_call(item.part, "history", since)
            elif type(item.part) is ToolResult:
                self._tell_sent_result(item, item.part, request.call_of(place))
            elif item.role in SYSTEM_ROLES:
                if self._is_new_instruction(item):
                    self._tell("system", item.role, item.text, role="system")
            elif item.role == _CALLS_IN_WORDS and request.previous:
                continue
            else:
                start = max(since, self._turn_start) if item.role == "user" else since
                if self._is_untold(item.key, request.setup, start):
                    self._tell_item(item)
        return request

    def _tell_system_prompt(self, request: Request) -> None:
        """A prompt is told once for each agent, and after that only the lines that change."""
        new = [item for item in request.system if self._is_new_instruction(item)]
        if not new:
            return
        earlier = request.previous or self.history.last_like(request)
        before = system_text(earlier) if earlier else ""
        is_changed = likeness(before, system_text(request)) >= 0.5
        old_lines = set(before.splitlines())
        for item in new:
            if not is_changed:
                self._tell("system", item.role, item.text, role="system")
            elif lines := [line for line in item.text.splitlines() if line not in old_lines]:
                self._tell("system_change", item.role, "\n".join(lines), role="system")

    def _tell_reply(self) -> None:
        event, step_id = self._placed.event, self._placed.step_id
        if step_id not in self.requests and "messages" in event:
            self._tell_request()
        request = self.requests.pop(step_id, None)
        reply = self.history.add_reply(request, event)
        is_partial = status_of(event) != "success"
        for item in () if self._placed.is_retried else reply:
            if type(item.part) is ToolCall:
                # A streamed call may start to run before its reply has ended.
                self._tell_call(item.part, "reply", request.order if request else self._order)
            else:
                _remember(self._tellings, item.key, _Telling(self._order, {"reply"}))
                self._tell_item(item)
        for entry in self._entries if is_partial else ():
            if entry.step_id == step_id and entry.role == "assistant":
                entry.is_partial, entry.label = True, f"{entry.label}, cut off"

    def _tell_call(self, part: ToolCall, source: Source, since: int = 0) -> SeenCall:
        call = self._calls.see(part, source, self._placed, order=self._order, since=since)
        if not call.number:
            text = item_of(part, "assistant").text
            call.number = self._tell(
                "call", "call", text, role="assistant", name=part.name, value=part.arguments
            )
        return call

    def _tell_tool_use(self) -> SeenCall:
        return self._tell_call(recorded_call(self._placed.event), "step")

    def _tell_tool_result(self) -> None:
        event = self._placed.event
        call = self._running.pop(self._placed.step_id, None) or self._tell_tool_use()
        name = text_of(event.get("tool_name") or call.name)
        if is_failure(event):
            self._tell_result(call, name, gist(event, _WHOLE), event.get("output"), is_error=True)
        elif "output" in event:
            text = item_of(ToolResult("", event["output"]), "tool").text
            self._tell_result(call, name, text, event["output"], is_error=False)

    def _tell_sent_result(self, item: Item, result: ToolResult, asked: ToolCall | None) -> None:
        call = self._calls.close(asked or ToolCall(result.id, result.name, None), self._placed)
        if call is None or not call.has_result:
            name = call.name if call else result.name or (asked.name if asked else "")
            self._tell_result(call, name, item.text, result.content, is_error=result.is_error)
        elif result.is_error and not call.has_failed:
            text = "(its result was sent to the model as an error)"
            self._tell(
                "error", f"{call.name} failed", text, name=call.name, answers=call.number, is_error=True
            )

    def _tell_result(
        self, call: SeenCall | None, name: str, text: str, value: object, *, is_error: bool
    ) -> None:
        if call:
            call.has_result, call.has_failed = True, is_error
        self._tell(
            "result",
            (f"{name} failed" if is_error else f"result {name}").strip(),
            text or "(no text)",
            role="tool",
            name=name,
            value=value,
            answers=call.number if call else None,
            is_error=is_error,
        )

    def _tell_goals(self, turn_id: int, added: Sequence[Item] = ()) -> None:
        """`added` is what the turn's next request adds, if that is the next thing to happen."""
        current = self._placed
        for start in self._goals.pop(turn_id, ()):
            self._placed, agent_id, goal = start, start.event["agent_id"], text_of(start.event["goal"])
            key = text_key("user", goal)
            is_said = (bool(added) and added[0].key == key) or start.event.get("input") == goal
            if any(item.key == key for item in added[1:]):
                continue  # It is told in its place, after the history.
            if not is_said and (agent_id, goal) in self._standing_goals:
                continue
            if not is_said:
                _remember(self._standing_goals, (agent_id, goal), None)
            # Unless the user is known to have said it, a later message in the same words is told too.
            if self._is_untold(
                key if is_said else text_key("goal", goal), ("goal", agent_id), self._turn_start
            ):
                self._tell("message", "goal", goal, role="user" if is_said else "")
        self._placed = current

    def _tell_ending(self) -> None:
        event = self._placed.event
        summary = text_of(event.get("summary") or "")
        if summary and not event.get("error"):
            source = "summary", event["agent_id"]
            if self._is_untold(text_key("assistant", summary), source, self._turn_start):
                self._tell("message", "summary", summary, role="assistant")
        if not is_failure(event) and outcome_of(event) not in ("", "success"):
            self._tell("event", "outcome", outcome_of(event))

    def _tell_event(self) -> None:
        event, step_id = self._placed.event, self._placed.step_id
        type_ = event["type"]
        text = gist(event, _WHOLE) or "(no text)"
        if type_ == "human_wait":
            number = self._tell("wait", type_, text, role="assistant", value=event.get("options"))
            _remember(self._waits, step_id, number)
        elif type_ == "human_input":
            response = event.get("response")
            _remember(self._tellings, text_key("user", text_of(response)), _Telling(self._order, {"answer"}))
            self._tell("answer", type_, text, role="user", value=response, answers=self._waits.get(step_id))
        elif type_ == "score":
            name, value = text_of(event.get("name", "")), event.get("value")
            text = " · ".join(text_of(part) for part in (value, event.get("comment")) if part is not None)
            self._tell("score", f"score {name}", text, name=name, value=value)
        else:
            self._tell("event", f"{type_} {text_of(event.get('hook_name', ''))}".strip(), text)

    def _tell_item(self, item: Item) -> None:
        if type(item.part) is Text:
            self._tell("message", item.role, item.text, role=item.role)
        elif type(item.part) is Thinking:
            self._tell("thinking", "thinking", item.text, role=item.role)
        else:
            self._tell("attachment", item.role, item.text, role=item.role, value=block_of(item.part))

    def _tell(self, kind: EntryKind, label: str, text: str, *, role: str = "", **details: Any) -> int:
        """Add an entry, and return its number."""
        placed, event = self._placed, self._placed.event
        self._count += 1
        entry = Entry(
            timestamp=event["timestamp"],
            agent_id=event["agent_id"],
            label=label,
            text=text,
            kind=kind,
            role=role,
            number=self._count,
            turn_id=placed.turn_id or None,
            step_id=placed.step_id or None,
            event_type=event["type"],
            **details,
        )
        self._entries.append(entry)
        return self._count

    @property
    def _turn_start(self) -> int:
        return self._turn_starts[self._placed.turn_id]

    def _is_untold(self, key: int, source: object, since: int) -> bool:
        """Whether a text needs an entry.

        It does not if another source has given it one after `since`. If the same source repeats it, it was
        really said twice.
        """
        telling = self._tellings.get(key)
        if telling and telling.order > since and source not in telling.sources:
            telling.sources.add(source)
            return False
        _remember(self._tellings, key, _Telling(self._order, {source}))
        return True

    def _is_new_instruction(self, item: Item) -> bool:
        key = self._placed.event["agent_id"], item.key
        is_new = key not in self._system_prompts
        _remember(self._system_prompts, key, None)
        return is_new


def _remember(recent: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    """Store a value as the newest of a bounded dict, and drop the oldest if that is full."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MOST_REMEMBERED:
        del recent[next(iter(recent))]
