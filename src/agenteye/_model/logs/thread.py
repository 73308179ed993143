"""One agent's conversation, told as events."""

from dataclasses import dataclass, field
from typing import Any

from agenteye._base.clock import format_timestamp
from agenteye._model.logs.session import LoggedSession, Place, Record, span_id_of, text_in
from agenteye._model.vocabulary import Event

ENVIRONMENT = "coding"
HARNESS = "harness"  # The role of what the tool itself put in the user's place.


@dataclass(slots=True)
class Reply:
    """It is logged a block at a time."""

    id: str
    request: Event
    asked_at: int
    shown_at: int  # When it ended, but before its first tool, which may start while the rest streams in.
    ended_at: int = 0
    calls_tools: bool = False
    content: list[Record] = field(default_factory=list)
    fields: Event = field(default_factory=dict)  # Of its response, once its usage is known.


class Thread:
    """Set `now` to each line's time. No two events of a thread share a time, so they keep the log's order."""

    def __init__(self, session: LoggedSession, log_id: str, agent_id: str, parent_log: str | None) -> None:
        self.now = 0
        self.agent_id = agent_id
        self.fields: Event = {}  # For its turns.
        self.system: str | None = None
        self.messages: list[Record] = []  # Those that no request has sent yet.
        self.previous_id: str | None = None  # Of the reply that the next request continues.
        self.reply: Reply | None = None
        self._session = session
        self._events: list[Event] = []
        self._runs = session.runs.setdefault(log_id, [])
        self._parent_log = parent_log
        self._is_placed = parent_log is None  # Otherwise the call that started it may be logged yet.
        self._clock = 0
        self._turn: Place | None = None  # Of a sub-agent, the step that started it.
        self._run: Place | None = None
        self._prompt = self._answer = ""
        self._worked_until = 0
        self._calls: dict[str, tuple[Place, str]] = {}  # By id, the open tool calls and their names.

    @property
    def has_answered(self) -> bool:
        """Whether its last reply had words, and asked for no tool."""
        return bool(self._answer)

    def begin_turn(self, key: str, prompt: str) -> None:
        self.end_run("success" if self.has_answered else "cancelled")
        # A prompt that got no reply is its own turn's goal, and must not be told again in this one.
        self.messages = [each for each in self.messages if not _only_says(each, self._prompt)]
        self._prompt = prompt
        if self._parent_log is None:
            self._turn = None
        elif delegation := self._session.take_delegation(prompt, self.now):
            self._turn, self.agent_id = delegation
            self._is_placed = True
        self._begin_run(key, self.now, goal=prompt or None)

    def hear(self, role: str, content: Any) -> Record:
        self._tick()
        self.messages.append({"role": role, "content": content})
        return self.messages[-1]

    def begin_reply(self, id_: str) -> Reply:
        """No log says when a request was sent, so that is taken to be right after the line before."""
        self.end_reply()
        if self._run is None:
            self._begin_run(f"before {id_}", self._clock or self.now)
        request = {"messages": self.messages, "previous_response_id": self.previous_id}
        if self.previous_id is None:
            request["system"] = self.system
        self.messages, self._answer = [], ""
        self._clock = (self._clock or self.now) + 1
        self.reply = Reply(id_, request, self._clock, self._tick())
        return self.reply

    def say(self, blocks: list[Record]) -> None:
        reply = self.reply
        assert reply is not None
        reply.content += blocks
        reply.ended_at = self._tick()
        if not reply.calls_tools:
            reply.shown_at = reply.ended_at
            reply.calls_tools = any(block["type"] == "tool_use" for block in blocks)
        self._answer = "" if reply.calls_tools else text_in(reply.content)

    def end_reply(self) -> None:
        reply, self.reply = self.reply, None
        if reply is None:
            return
        span_id = span_id_of(reply.id)
        if not reply.fields:  # It is no model call, so the next request takes over what it had sent.
            self._add("reply_without_usage", reply.shown_at, span_id, self._run, content=reply.content)
            calls = [block for block in reply.content if block["type"] == "tool_use"]
            said = [{"role": "assistant", "content": calls}] if calls else []
            self.messages[:0] = reply.request["messages"] + said
            return
        request = reply.request | {"model": reply.fields.get("model"), "prompt_is_partial": True}
        if self._run is None:
            request |= self.fields
        self._add("model_request", reply.asked_at, span_id, self._run, request_id=span_id, **request)
        response = reply.fields | {"content": reply.content, "response_id": reply.id}
        if reply.ended_at > reply.shown_at:
            response["duration_ms"] = (reply.ended_at - reply.asked_at) // 1000
        self._add("model_response", reply.shown_at, span_id, self._run, request_id=span_id, **response)
        self.previous_id = reply.id

    def call_tool(self, key: str, block: Record) -> Place:
        name, call_id = str(block["name"]), str(block["id"])
        call = Place(span_id_of(key), self.agent_id, self._tick())
        self._calls[call_id] = call, name
        fields = {"tool_name": name, "tool_call_id": call_id, "input": block.get("input")}
        self._add("tool_use", call.started_at, call.span_id, self._run, **fields)
        return call

    def end_tool(self, call_id: str, output: Any, outcome: str) -> None:
        """The outcome is success, failed, cancelled, or refused by the user."""
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        if call_id in self._calls:
            call, name = self._calls.pop(call_id)
            if outcome == "refused":
                self._refuse(call, name)
            fields = {"tool_name": name, "tool_call_id": call_id, **_result_fields(output, outcome)}
            self._add("tool_result", self._tick(), call.span_id, None, **fields)
        self.hear("user", [result | {"is_error": True} if outcome == "failed" else result])

    def note(self, type_: str, key: str, **fields: Any) -> None:
        self._add(type_, self._tick(), span_id_of(key), self._run or self._turn, **fields)

    def compact(self, key: str, details: Record) -> None:
        """What follows starts a new context."""
        self.end_reply()
        if self.has_answered:
            self.end_run()
        self.note("compaction", key, details=details or None)
        self.messages, self.previous_id = [], None

    def interrupt(self, key: str) -> None:
        self.end_reply()
        if self._run:
            self.note("human_interrupt", key)
            self.end_run(outcome=None)

    def end_run(self, outcome: str | None = "success", error: str | None = None) -> None:
        self.end_reply()
        run, self._run = self._run, None
        if run is None:
            if error:
                self.note("error", f"{error} {self.now}", error_type="APIError", message=error)
            return
        at, summary = self._tick() if error else self._worked_until + 1, self._answer or None
        self._clock = max(self._clock, at)
        self._add("agent_end", at, run.span_id, None, outcome=outcome, summary=summary, error=error)

    def finish(self, *, is_quiet: bool) -> None:
        """At the end of the log. `is_quiet` says that nothing has been added to it for long."""
        has_usage = self.reply is None or bool(self.reply.fields)
        final = len(self._events) if self._is_placed or is_quiet else 0
        self.end_reply()
        if self.has_answered:
            self.end_run()
        if is_quiet and self.has_answered and has_usage:
            final = len(self._events)
        self._session.final += self._events[:final]
        self._session.provisional += self._events[final:]

    def _begin_run(self, key: str, at: int, goal: str | None = None) -> None:
        """Work that no prompt began, as after a notification, resumes the turn before it."""
        parent = self._turn
        if self._parent_log is not None:
            parent = parent or self._session.run_at(self._parent_log, self.now)
            if parent is None:
                return  # Such as a warm-up. It must not pass for a turn of the user's.
        self._clock = max(at, self._clock + 1, parent.started_at + 1 if parent else 0)
        run = self._run = Place(span_id_of(key), self.agent_id, self._clock)
        self._runs.append(run)
        self._answer = ""
        fields = {"parent_id": parent.agent_id} if parent else self.fields
        self._add("agent_start", run.started_at, run.span_id, parent, goal=goal, input=goal, **fields)
        if self._parent_log is None:
            self._turn = self._turn or run

    def _refuse(self, call: Place, tool_name: str) -> None:
        span_id = span_id_of(f"refusal {call.span_id}")
        asked = {"input_id": span_id, "reason": "permission", "prompt": tool_name}
        self._add("human_wait", call.started_at + 1, span_id, call, **asked)
        answer = {"input_id": span_id, "response": "refused", "approved": False}
        self._add("human_input", self._tick(), span_id, None, **answer)

    def _tick(self) -> int:
        self._clock = max(self.now, self._clock + 1)
        return self._clock

    def _add(self, type_: str, at: int, span_id: str, parent: Place | None, /, **fields: Any) -> None:
        event = {
            "timestamp": format_timestamp(at),
            "session_id": self._session.session_id,
            "agent_id": self.agent_id,
            "type": type_,
            "environment": ENVIRONMENT,
            "trace_id": self._session.trace_id,
            "span_id": span_id,
        }
        if parent:
            event["parent_span_id"] = parent.span_id
        for name, value in fields.items():
            if value is not None:
                event[name] = value
        self._events.append(event)
        self._worked_until = max(self._worked_until, at)


def _only_says(message: Record, prompt: str) -> bool:
    content = message["content"]
    is_one_text = isinstance(content, str) or (isinstance(content, list) and len(content) == 1)
    return bool(prompt) and message["role"] == "user" and is_one_text and text_in(content) == prompt


def _result_fields(output: Any, outcome: str) -> Event:
    if outcome == "failed":
        return {"error": text_in(output) or "failed"}
    return {"output": output, "outcome": None if outcome == "success" else "cancelled"}
