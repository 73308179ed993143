"""Codex's rollouts: the items of the Responses API, between events that tell of turns and usage."""

import re
from typing import Any

from agenteye._model.logs.session import Identity, LoggedSession, Record, session_fields, text_in, time_of
from agenteye._model.logs.thread import HARNESS, Reply, Thread
from agenteye._model.messages.reading import parse_arguments

TOOL = "codex"
_COUNTS = (
    *("input_tokens", "cached_input_tokens", "cache_write_input_tokens"),
    *("output_tokens", "reasoning_output_tokens"),
)
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
_PROVIDERS_TOOLS = ("web_search_call", "image_generation_call")
_OPAQUE = ("compaction", "context_compaction", "ghost_snapshot", "additional_tools", "configuration_update")
_COPYING_PAUSE = 1_000_000  # A fork writes its parent's lines at once, so a longer pause ends them.

_is_time_ordered = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7").match  # A UUIDv7.
_exit_code_in = re.compile(r'(?:^Process exited with code|^Exit code:|"exit_code":) ?(-?\d+)', re.M).search
_is_refusal = re.compile(r"[^\n]{0,200}rejected by user").match
_is_aborted = re.compile(r"(Wall time.*\n)?aborted").match

Counts = tuple[int, ...]


def identify(record: Record, file_stem: str) -> Identity | None:
    match record:
        case {"type": "session_meta", "payload": {"id": str(own_id)} as meta}:
            return Identity(TOOL, own_id, _parent_of(meta), time_of(record))
    return None


def _parent_of(meta: Record) -> str | None:
    match meta:
        case {"source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}}:
            return parent
        case {"source": {"subagent": _}, "parent_thread_id": str(parent)}:
            return parent
    return None


class Reader:
    def __init__(self, session: LoggedSession, identity: Identity) -> None:
        self._id = identity.log_id
        name = TOOL if identity.parent_id is None else "subagent"
        self._thread = Thread(session, identity.log_id, name, identity.parent_id)
        self.threads = [self._thread]
        self._is_sub_agent = identity.parent_id is not None
        self._records = 0
        self._key = ""  # Of the line, since few have an id.
        self._is_inherited = False  # The lines are a copy of a parent's, stamped anew.
        self._has_turn_ids = False  # They begin with a time, which tells inherited turns for certain.
        self._model: str | None = None
        self._total: Counts = (0,) * len(_COUNTS)
        self._unmatched: tuple[str, Counts] | None = None  # A usage that the other source may repeat.
        self._awaited: str | None = None  # A prompt whose item is still to come.

    def add(self, record: Record) -> bool:
        """Return whether the line was understood, or is no work."""
        thread, payload, at = self._thread, record["payload"], time_of(record)
        if at - thread.now > _COPYING_PAUSE and not self._has_turn_ids:
            self._is_inherited = False
        thread.now = max(at, thread.now)
        self._records += 1
        self._key = f"{self._id} {at} {self._records}"
        type_ = payload["type"] if record["type"] == "event_msg" else record["type"]
        match type_:
            case "session_meta":
                self._add_meta(payload)
            case "task_started" | "turn_started" if _is_time_ordered(payload.get("turn_id") or ""):
                if _is_time_ordered(self._id):
                    self._is_inherited, self._has_turn_ids = payload["turn_id"][:13] < self._id[:13], True
            case "turn_context":
                self._model = payload.get("model") or self._model
            case "token_count":
                self._add_count(payload.get("info"))
            case _ if self._is_inherited:
                pass
            case "response_item":
                return self._add_item(payload)
            case _:
                return self._add_event(type_, payload)
        return True

    def _add_meta(self, meta: Record) -> None:
        thread = self._thread
        if meta["id"] != self._id:
            self._is_inherited = True
        elif self._records == 1:
            self._is_inherited = bool(meta.get("forked_from_id"))
            branch = (meta.get("git") or {}).get("branch")
            thread.fields = session_fields(TOOL, meta.get("cwd"), meta.get("cli_version"), branch)
            thread.system = (meta.get("base_instructions") or {}).get("text")
            if self._is_sub_agent and meta.get("agent_role"):
                thread.agent_id = str(meta["agent_role"])

    def _add_event(self, type_: str, event: Record) -> bool:
        thread = self._thread
        match type_:
            case "user_message":
                self._add_prompt(event["message"])
            case "item_completed" if event["item"]["type"] == "UserMessage":
                self._add_prompt(text_in(event["item"]["content"]))
            case "task_complete" | "turn_complete" if error := event.get("error"):
                thread.end_run("failed", str(error.get("message") if isinstance(error, dict) else error))
            case "task_complete" | "turn_complete":
                thread.end_run()
            case "turn_aborted" if event.get("reason", "interrupted") == "interrupted":
                thread.interrupt(self._key)
            case "turn_aborted":
                thread.end_run("cancelled")
            case "compacted":
                thread.compact(self._key, {})
                if event.get("message"):
                    thread.hear(HARNESS, event["message"])
            case "token_usage_record":
                if event.get("thread_id", self._id) == self._id:
                    self._charge(type_, _counts_in(event["usage"]))
            case _:
                return "usage" not in event
        return True

    def _add_prompt(self, prompt: str) -> None:
        """Only this event tells what was typed from what Codex put in the user's place."""
        thread = self._thread
        thread.end_run()  # If it is still at work, the user is steering it.
        thread.begin_turn(self._key, prompt)
        last = thread.messages[-1] if thread.messages else None
        if last and last["role"] == HARNESS and _holds(last["content"], prompt):
            last["role"] = "user"
        else:
            thread.hear("user", prompt)
            self._awaited = prompt

    def _add_item(self, item: Record) -> bool:
        thread, type_ = self._thread, item["type"]
        if type_ == "message" and item["role"] == "assistant":
            self._say([{"type": "text", "text": text_in(item["content"])}])
        elif type_ in ("message", "agent_message"):
            role = item.get("role", "user")
            if role == "user" and self._awaited and _holds(item["content"], self._awaited):
                thread.messages[-1]["content"], self._awaited = item["content"], None
            else:
                thread.hear(HARNESS if role == "user" else role, item["content"])
        elif type_ == "reasoning":
            thoughts = text_in(item.get("content") or item.get("summary"))
            self._say([{"type": "thinking", "thinking": thoughts}] if thoughts else [])
        elif type_ in _CALLS:
            call_id, name = item.get("call_id") or self._key, item.get("name") or type_.removesuffix("_call")
            given = item.get("input") or item.get("action") or parse_arguments(item.get("arguments"))
            block = {"type": "tool_use", "id": call_id, "name": name, "input": given}
            self._say([block])
            thread.call_tool(self._key, block)
        elif type_ in _RESULTS:
            output = item.get("output", item.get("tools"))
            thread.end_tool(item["call_id"], output, _outcome_of(text_in(output)))
        elif type_ in _PROVIDERS_TOOLS:
            self._say([item])
        else:
            return type_ in _OPAQUE
        return True

    def _say(self, blocks: list[Record]) -> None:
        self._awaited = None
        if self._thread.reply is None:
            self._begin_reply()
        self._thread.say(blocks)

    def _begin_reply(self) -> Reply:
        return self._thread.begin_reply(f"{self._id}-{self._thread.now}-{self._records}")

    def _add_count(self, info: Record | None) -> None:
        """A count is repeated whenever the rate limits change."""
        if not info:
            return
        before, self._total = self._total, _counts_in(info["total_token_usage"])
        if self._total != before and not self._is_inherited:
            growth = tuple(max(now - then, 0) for now, then in zip(self._total, before, strict=True))
            last = info.get("last_token_usage")
            self._charge("token_count", _counts_in(last) if last else growth)

    def _charge(self, source: str, counts: Counts) -> None:
        """Newer versions log a call's usage twice, and a compaction's only as a record."""
        if not any(counts):
            return
        if self._unmatched and self._unmatched[0] != source and self._unmatched[1] == counts:
            self._unmatched = None
            return
        self._unmatched, reply = (source, counts), self._thread.reply
        follows_its_reply = reply is not None and not reply.fields  # In older versions it comes first.
        if reply is None or reply.fields:
            reply = self._begin_reply()
        sent, read, written, output, reasoning = counts
        reply.fields = {
            "model": self._model,
            "input_tokens": max(sent - read - written, 0),
            "output_tokens": output,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_reasoning_tokens": reasoning or None,
        }
        if follows_its_reply:
            self._thread.end_reply()


def _counts_in(usage: Record) -> Counts:
    return tuple(int(usage.get(name) or 0) for name in _COUNTS)


def _holds(content: Any, prompt: str) -> bool:
    """Whether a message is this prompt. Its images come with labels of their own."""
    return text_in(content).strip() == prompt.strip() or (
        isinstance(content, list)
        and any(block.get("type") == "input_image" or block.get("text") == prompt for block in content)
    )


def _outcome_of(output: str) -> str:
    """There is no flag. A command's status is in a header, or in older versions at the end of JSON."""
    if _is_refusal(output):
        return "refused"
    if _is_aborted(output):
        return "cancelled"
    status = _exit_code_in(output[-100:] if output.startswith("{") else output[:200].partition("Output:")[0])
    has_failed = status[1] != "0" if status else output.startswith(("Script failed", "apply_patch verif"))
    return "failed" if has_failed else "success"
