"""A session as what was said, each thing once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from agenteye._analysis.gist import gist
from agenteye._base.encoding import text_of
from agenteye._model.failure import is_failure, outcome_of
from agenteye._model.messages.history import Block, Conversation, blocks_of
from agenteye._model.vocabulary import Event

MAX_TOOL_TEXT = 2000
_WHOLE = 100_000  # A width that cuts no ordinary text.


class Entry(NamedTuple):
    timestamp: str
    agent_id: str
    label: str
    text: str


class Transcript:
    """Give it a session's events in time order.

    A goal, a tool call, its result and a summary are often recorded twice: in an event of their own,
    and in a model's messages. Whichever comes first is kept.
    """

    def __init__(self) -> None:
        self._conversations: defaultdict[str, Conversation] = defaultdict(Conversation)
        # What has been told and has had no echo, by whether it was in messages, then by its id or text.
        self._told: dict[bool, dict[int, list[int]]] = {True: {}, False: {}}

    def add(self, event: Event) -> Iterator[Entry]:
        for label, text in self._tell(event):
            if text:
                yield Entry(event["timestamp"], event["agent_id"], label, text)

    def _tell(self, event: Event) -> Iterator[tuple[str, str]]:
        type_ = event["type"]
        if type_ in ("model_request", "model_response"):
            for block, is_new in self._conversations[event["agent_id"]].add(event):
                if is_new and not self._is_echo(block, in_messages=True):
                    yield _labelled(block)
        elif own := _own_block(event):
            if not self._is_echo(own, in_messages=False) and not event.get("error"):
                yield _labelled(own)
        elif type_ not in ("agent_start", "agent_end", "hook_triggered") and not is_failure(event):
            yield f"{type_} {text_of(event.get('hook_name', ''))}".strip(), gist(event, _WHOLE) or "(no text)"
        if is_failure(event):
            name = event.get("tool_name") or event.get("hook_name") or event.get("model")
            yield (
                ("error" if type_ == "error" else f"{text_of(name or event['agent_id'])} failed"),
                gist(event, _WHOLE),
            )
        elif type_ == "agent_end" and outcome_of(event) not in ("", "success"):
            yield "outcome", outcome_of(event)

    def _is_echo(self, block: Block, *, in_messages: bool) -> bool:
        keys = [hash((block.type, block.brief().strip()))] + (
            [hash((block.type, "id", block.call_id))] if block.call_id else []
        )
        other = self._told[not in_messages]
        for key in reversed(keys):
            if key in other:
                for told_key in other[key]:
                    other.pop(told_key, None)
                return True
        self._told[in_messages] |= dict.fromkeys(keys, keys)
        return False


def _own_block(event: Event) -> Block | None:
    """What an event says that a model's messages may say too."""
    type_ = event["type"]
    if type_ in ("tool_use", "tool_result"):
        value = event.get("input", {}) if type_ == "tool_use" else event.get("output", "")
        return Block(
            "tool", type_, value, text_of(event.get("tool_name", "")), event.get("tool_call_id") or ""
        )
    field = {"agent_start": "goal", "agent_end": "summary"}.get(type_)
    return Block(field, "text", text_of(event[field])) if field and event.get(field) else None


def _labelled(block: Block) -> tuple[str, str]:
    if block.type == "tool_use":
        return "call", _cut(block.brief())
    if block.type == "tool_result":
        value = block.value
        if isinstance(value, list) and all(
            isinstance(item, dict) and item.get("type") in ("text", "image") for item in value
        ):
            value = " ".join(part.brief() for part in blocks_of(value)) or value
        return f"result {block.name}".strip(), _cut(text_of(value)) or "(no text)"
    return "thinking" if block.type == "thinking" else block.role, block.brief()


def _cut(text: str) -> str:
    return (
        text if len(text) <= MAX_TOOL_TEXT else f"{text[:MAX_TOOL_TEXT]}… ({len(text):,} characters in all)"
    )
