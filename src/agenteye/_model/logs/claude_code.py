"""Claude Code's logs: a line for each message, and for each block of a reply."""

import re
from typing import NamedTuple

from agenteye._model.logs.session import (
    Delegation,
    Identity,
    LoggedSession,
    Record,
    session_fields,
    text_in,
    time_of,
)
from agenteye._model.logs.thread import HARNESS, Reply, Thread
from agenteye._model.replies.anthropic import read_message
from agenteye._model.usage import count_of

TOOL = "claude-code"
_SUB_AGENT = "subagent"
_CONVERSATION = ("user", "assistant", "system", "attachment")
_REFUSALS = ("The user doesn't want to proceed", "The user doesn't want to take this action")
_INTERRUPT = "[Request interrupted"

_is_uuid = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch
_is_local = re.compile(r"\s*<(local-command-|bash-(input|stdout|stderr)|user-memory-input)").match
_is_injected = re.compile(r"\s*<(task-notification|\w+-notification|system-reminder|ide_|teammate-)").match
_is_command = re.compile(r"\s*<command-(name|message)>|/[\w:-]+(\s|$)").match
_command_parts = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.DOTALL).findall
_purpose_in = re.compile(r"a(compact|prompt_suggestion)-|(aside_question)-").match  # An agent's id.


class _Command(NamedTuple):
    """A slash command, which is a turn only if it turns out to reach the model."""

    key: str
    message: Record
    typed_at: int


def identify(record: Record, file_stem: str) -> Identity | None:
    """A resumed log may begin with the old session's id, so a file's own name counts first."""
    if record.get("type") not in _CONVERSATION or not isinstance(record.get("sessionId"), str):
        return None
    session_id, at = record["sessionId"], time_of(record)
    if file_stem.startswith("agent-") or (record.get("isSidechain") and not _is_uuid(file_stem)):
        agent_id = record.get("agentId") or file_stem.removeprefix("agent-")
        return Identity(TOOL, f"{session_id}/{agent_id}", session_id, at)
    own_id = file_stem if _is_uuid(file_stem) else session_id
    return Identity(TOOL, own_id, None, at, is_copy=own_id != session_id or "forkedFrom" in record)


class Reader:
    def __init__(self, session: LoggedSession, identity: Identity) -> None:
        self._session = session
        self._identity = identity
        self.threads = [self._new_thread(identity.log_id, identity.parent_id)]
        self._sidechains: dict[str, Thread] = {}  # Those inside this log, by the ids of their lines.
        self._last_replies: dict[str, Reply] = {}  # By the id of a line, the reply that it comes after.
        self._command: _Command | None = None

    def add(self, record: Record) -> bool:
        """Return whether the line was understood, or is no work."""
        type_ = record.get("type")
        if type_ not in (*_CONVERSATION, "progress"):
            return not (isinstance(record.get("message"), dict) or "usage" in record)
        thread, at = self._thread_of(record), time_of(record)
        uuid = record.get("uuid") or f"{self._identity.log_id} {at} {len(self._session.seen)}"
        key = (record.get("forkedFrom") or {}).get("messageUuid") or uuid
        if key in self._session.seen:
            return True
        self._session.seen.add(key)
        thread.now = at
        if type_ == "assistant":
            self._add_reply(thread, key, record)
        elif type_ == "user":
            self._add_message(thread, key, record)
        elif type_ == "system":
            self._add_notice(thread, key, record)
        elif type_ == "attachment":
            _add_attachment(thread, record["attachment"])
        before = (
            thread.reply if type_ == "assistant" else self._last_replies.get(record.get("parentUuid", ""))
        )
        if before:
            self._last_replies[uuid] = before
        return True

    def _new_thread(self, log_id: str, parent_log: str | None) -> Thread:
        purpose = _purpose_in(log_id.partition("/")[2])
        name = (purpose[1] or purpose[2]) if purpose else _SUB_AGENT
        return Thread(self._session, log_id, TOOL if parent_log is None else name, parent_log)

    def _thread_of(self, record: Record) -> Thread:
        if self._identity.parent_id or not record.get("isSidechain"):
            return self.threads[0]
        follows = record.get("agentId") or record.get("parentUuid")
        thread = self._sidechains.get(follows or "")
        if thread is None:
            is_after_a_lost_line = follows and "agentId" not in record and len(self.threads) > 1
            if not is_after_a_lost_line:
                self.threads.append(self._new_thread(record["uuid"], self._identity.log_id))
            thread = self.threads[-1]
        self._sidechains[record.get("agentId") or record["uuid"]] = thread
        return thread

    def _add_message(self, thread: Thread, key: str, record: Record) -> None:
        content = record["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        results = [block for block in blocks if block["type"] == "tool_result"]
        for result in results:
            thread.end_tool(result["tool_use_id"], result.get("content"), _outcome_of(result))
        blocks = [block for block in blocks if block["type"] != "tool_result"]
        if not blocks:
            return
        typed = [block for block in blocks if not _is_injected(block.get("text", ""))]
        text = text_in(typed)
        is_typed = (record.get("origin") or {}).get("kind", "human") == "human"
        if text.startswith(_INTERRUPT):
            self._begin_command(thread)
            thread.interrupt(key)
        elif _is_local(text):
            self._command = None
        elif results or record.get("isMeta") or record.get("isCompactSummary") or not (typed and is_typed):
            if thread.has_answered and not typed:
                thread.end_run()
            thread.hear(HARNESS, blocks)
        elif _is_command(text) and thread is self.threads[0] and not self._identity.parent_id:
            words = " ".join(_command_parts(text)).strip() or text
            self._command = _Command(key, thread.hear(HARNESS, words), thread.now)
            thread.fields = _fields_of(record)
        else:
            if thread is self.threads[0]:
                self._command = None
            thread.fields = _fields_of(record)
            thread.begin_turn(key, text)
            rewound_to = self._last_replies.get(record.get("parentUuid", ""))
            if rewound_to and rewound_to.fields and thread.previous_id not in (None, rewound_to.id):
                thread.previous_id, thread.messages = rewound_to.id, []
            if injected := [block for block in blocks if block not in typed]:
                thread.hear(HARNESS, injected)
            thread.hear("user", typed)

    def _begin_command(self, thread: Thread) -> None:
        if self._command and thread is self.threads[0]:
            (key, message, typed_at), self._command = self._command, None
            now, thread.now = thread.now, typed_at
            thread.begin_turn(key, message["content"])
            message["role"], thread.now = "user", now

    def _add_reply(self, thread: Thread, key: str, record: Record) -> None:
        message = record["message"]
        if message.get("model") == "<synthetic>":  # Claude Code's own words.
            if record.get("isApiErrorMessage"):
                self._begin_command(thread)
                thread.end_run("failed", text_in(message["content"]) or "API error")
            return
        content, reply_id = message["content"], message.get("id") or key
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        reply = thread.reply
        if reply is None or reply.id != reply_id:
            if reply_id in self._session.seen:
                self._call_tools(thread, reply_id, blocks)
                return
            self._session.seen.add(reply_id)
            self._begin_command(thread)
            thread.fields = thread.fields or _fields_of(record)
            reply = thread.begin_reply(reply_id)
        thread.say([block for block in map(_readable, blocks) if block and block not in reply.content])
        output = count_of((message.get("usage") or {}).get("output_tokens"))
        most = reply.fields.get("output_tokens", -1)
        if output is not None and (output > most or (output == most and not reply.fields["stop_reason"])):
            reply.fields = _response_fields(message)
        self._call_tools(thread, reply_id, blocks)

    def _call_tools(self, thread: Thread, reply_id: str, blocks: list[Record]) -> None:
        for block in blocks:
            if block["type"] != "tool_use" or (key := f"{reply_id} {block['id']}") in self._session.seen:
                continue
            self._session.seen.add(key)
            call = thread.call_tool(key, block)
            match block:
                case {"name": "Task" | "Agent", "input": {"prompt": str(prompt)} as asked}:
                    delegation = Delegation(call, str(asked.get("subagent_type") or _SUB_AGENT))
                    self._session.delegations.setdefault(prompt, []).append(delegation)

    def _add_notice(self, thread: Thread, key: str, record: Record) -> None:
        match record.get("subtype"):
            case "turn_duration" if thread.has_answered:
                thread.end_run()
            case "local_command":
                self._command = None
            case "compact_boundary":
                told = record.get("compactMetadata") or {}
                thread.compact(key, {"trigger": told.get("trigger"), "tokens": told.get("preTokens")})
            case "api_error":
                self._begin_command(thread)
                cause = (record.get("error") or {}).get("status") or (record.get("cause") or {}).get("code")
                thread.note("api_retry", key, details={"attempt": record.get("retryAttempt"), "cause": cause})


def _fields_of(record: Record) -> Record:
    return session_fields(TOOL, record.get("cwd"), record.get("version"), record.get("gitBranch"))


def _add_attachment(thread: Thread, attachment: Record) -> None:
    """How the other kinds are worded for the model is not logged."""
    match attachment:
        case {"type": "queued_command", "prompt": prompt}:
            thread.hear("user" if attachment.get("commandMode", "prompt") == "prompt" else HARNESS, prompt)
        case {"type": "file", "content": {"file": {"content": str(text)}}}:
            thread.hear(HARNESS, text)


def _outcome_of(result: Record) -> str:
    if not result.get("is_error"):
        return "success"
    text = text_in(result.get("content"))
    return "refused" if text.startswith(_REFUSALS) else "cancelled" if _INTERRUPT in text else "failed"


def _readable(block: Record) -> Record | None:
    """Signatures and encrypted thoughts are long, and of use only to the provider."""
    if block["type"] in ("thinking", "redacted_thinking"):
        return {"type": "thinking", "thinking": block["thinking"]} if block.get("thinking") else None
    return block


def _response_fields(message: Record) -> Record:
    fields = read_message(message) | {"model": message.get("model")}
    if message.get("stop_reason") is None:  # It was logged as the reply began.
        fields["placeholder_counts"] = 1
    match message.get("diagnostics"):
        case {"cache_miss_reason": {"type": str(reason)}}:
            fields["cache_miss_reason"] = reason
    return fields
