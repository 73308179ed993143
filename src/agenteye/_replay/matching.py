"""Compare a request with a recorded one by meaning, and say where they first differ."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from agenteye._base.encoding import text_of
from agenteye._base.wording import one_line
from agenteye._model.messages.difference import excerpts, likeness
from agenteye._model.messages.items import SYSTEM_ROLES
from agenteye._model.messages.model import Media, Part, Text, Thinking, ToolCall, ToolResult, UnknownPart
from agenteye._model.messages.once import common_length
from agenteye._model.messages.reading import (
    items_of,
    parse_arguments,
    read_message,
    read_parts,
    role_and_text,
)
from agenteye._model.messages.tools import read_tools
from agenteye._model.model_names import canonical_model
from agenteye._model.secrets import MASK, mask_text
from agenteye._model.vocabulary import Event
from agenteye._replay.recording import RecordedCall

# What changes how a reply is sent, billed or filed, and not what it says.
_OF_SENDING = "stream", "stream_options", "cache_control", "prompt_cache_key", "prompt_cache_retention"
_NO_MEANING = {*_OF_SENDING, "service_tier", "metadata", "user", "safety_identifier", "store"}
_OF_SCOPES = "temperature", "top_p", "max_tokens", "previous_response_id"
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # In the text of an object that has no `repr` of its own.
_ABSENT = "(nothing)"


class Difference(NamedTuple):
    what: str  # Such as "the system prompt changes at line 3". It holds names, but no content.
    recorded: str = ""  # A short excerpt of each side.
    now: str = ""

    def __str__(self) -> str:
        if not (self.recorded or self.now):
            return f"{self.what}."
        return f"{self.what}.\n  recorded: {self.recorded}\n  now:      {self.now}"


class _Said(NamedTuple):
    """One part of a message."""

    number: int
    kind: str  # Such as "user" or "tool result".
    id: str
    value: Any


class Matcher:
    """`ignored` finds text that may vary. The replay's own session id stands for the recorded one."""

    def __init__(self, ignored: Sequence[re.Pattern[str]], recorded_id: str, session_id: str) -> None:
        self._ignored = [*ignored, _ADDRESS]
        self._ids = session_id, recorded_id

    def of_requests(self, call: RecordedCall, sent: Event) -> Difference | None:
        return next(filter(None, self._differences(call, sent)), None)

    def of_replies(self, recorded: Event, now: Event) -> Difference | None:
        old, new = (
            [_meaning("assistant", part)[::2] for part in parts if type(part) in (Text, ToolCall)]
            for parts in (read_parts(recorded.get("content")), read_parts(now.get("content")))
        )
        return None if old == new else Difference("the reply changes")

    def of_values(self, what: str, recorded: Any, now: Any) -> Difference | None:
        """Of any two JSON values. The order of keys does not count, nor a null, nor whether JSON is text."""
        if recorded == now or MASK in (recorded, now):
            return None
        old, new = _parsed(recorded), _parsed(now)
        if isinstance(old, dict) and isinstance(new, dict):
            pairs = [(f".{key}", old.get(key), new.get(key)) for key in old | new if key != "cache_control"]
        elif isinstance(old, list) and isinstance(new, list):
            pairs = [(f"[{place}]", *pair) for place, pair in enumerate(zip_longest(old, new))]
        else:
            return self._of_texts(what, *(_ABSENT if each is None else text_of(each) for each in (old, new)))
        what = what if what.endswith("`") else f"{what} at ``"
        inner = (self.of_values(f"{what[:-1]}{key}`".replace("`.", "`"), *pair) for key, *pair in pairs)
        return next(filter(None, inner), None)

    def _differences(self, call: RecordedCall, sent: Event) -> Iterator[Difference | None]:
        """What a scope did not record is not compared."""
        recorded, is_whole = call.request, call.is_from_wire
        if recorded.get("api", sent["api"]) != sent["api"]:
            yield Difference(f"the API changes from {recorded['api']} to {sent['api']}")
        models = [text_of(each.get("model", "")) for each in (recorded, sent)]
        if len(set(models if is_whole else map(canonical_model, filter(None, models)))) > 1:
            yield Difference("the model changes from {} to {}".format(*models))
        if recorded.get("messages") != sent.get("messages") or recorded.get("system") != sent.get("system"):
            (old_system, old), (new_system, new) = _split(recorded), _split(sent)
            if old_system or is_whole:
                yield self._of_texts("the system prompt changes", old_system, new_system)
            if old or is_whole:
                yield self._of_messages(old, new, len(items_of(sent.get("messages"))) - len(new), is_whole)
        if recorded.get("tools") != sent.get("tools") and ("api" in recorded or "tools" in recorded):
            yield from self._of_tools(recorded.get("tools"), sent.get("tools"), is_whole)
        if "api" in recorded:
            before, after = recorded.get("parameters") or {}, sent.get("parameters") or {}
            names = [name for name in before | after if name not in _NO_MEANING]
        else:
            before, after = recorded, sent
            names = [name for name in _OF_SCOPES if name in recorded and name in sent]
        for name in names:
            yield self.of_values(f"the parameter {name} changes", before.get(name), after.get(name))

    def _of_tools(self, recorded: object, sent: object, is_whole: bool) -> Iterator[Difference | None]:
        old, new = (
            {text_of(tool.get("name") or tool["type"]): tool for tool in read_tools(tools)}
            for tools in (recorded, sent)
        )
        for name in old | new:
            if name in old and name in new:
                now = {key: value for key, value in new[name].items() if is_whole or key in old[name]}
                yield self.of_values(f"the definition of the tool {name} changes", old[name], now)
            else:
                yield Difference(f"the tool {name} is {'removed' if name in old else 'added'}")

    def _of_messages(
        self, old: Sequence[Any], new: Sequence[Any], offset: int, is_whole: bool
    ) -> Difference | None:
        """Only the messages that are not equal as they stand are read."""
        if len(old) == len(new):
            places = [[place for place in range(len(old)) if old[place] != new[place]]] * 2
        else:
            places = [list(range(common_length(old, new), len(each))) for each in (old, new)]
        sides = _said(old, places[0], offset, is_whole), _said(new, places[1], offset, is_whole)
        for before, after in zip_longest(*sides):
            if before is None or after is None or before.kind != after.kind:
                verb = "is added" if before is None else "is missing" if after is None else "changes"
                texts = (
                    shown(f"{each.kind}: {text_of(each.value)}") if each else _ABSENT
                    for each in (before, after)
                )
                return Difference(f"message {(after or before).number} {verb}", *texts)
            what = f"message {after.number} ({after.kind}) changes"
            found = self.of_values(what, before.value, after.value)
            if before.id and not found:
                found = self._of_texts(f"{what} its id", before.id, after.id)
            if found:
                return found
        return None

    def _of_texts(self, what: str, recorded: str, now: str) -> Difference | None:
        if recorded == now:
            return None
        old, new = self._without_noise(recorded), self._without_noise(now)
        if MASK in old and old != new:
            new = mask_text(new)
        if _is_alike(old, new):
            return None
        lines = list(zip_longest(old.split("\n"), new.split("\n"), fillvalue=_ABSENT))
        place = next((place for place, pair in enumerate(lines) if not _is_alike(*pair)), 0)
        if len(lines) > 1:
            what = f"{what}, line {place + 1}" if what.endswith("`") else f"{what} at line {place + 1}"
        before, after = (line.split(" ") for line in lines[place])
        for at, pair in enumerate(zip(before, after, strict=False)):
            after[at] = pair[0] if _is_alike(*pair) else pair[1]  # So that a mask is not shown as the change.
        return Difference(what, *excerpts(mask_text(" ".join(before)), mask_text(" ".join(after))))

    def _without_noise(self, text: str) -> str:
        text = text.replace(*self._ids)
        for pattern in self._ignored:
            text = pattern.sub("", text)
        return text.strip()


def nearest(calls: Sequence[RecordedCall], sent: Event) -> RecordedCall:
    """The call that a changed request most likely is. Of equals, the earliest."""
    system, messages = _split(sent)
    newest = role_and_text(messages[-1])[1] if messages else ""

    def closeness(call: RecordedCall) -> float:
        old_system, old = _split(call.request)
        same = len(old) == len(messages), call.request.get("tools") == sent.get("tools")
        old_newest = role_and_text(old[-1])[1] if old else ""
        return sum(same) + likeness(old_system, system) + likeness(old_newest, newest)

    return max(calls, key=closeness)


def _split(request: Event) -> tuple[str, Sequence[Any]]:
    """Its system prompt, wherever the API has that, and the other messages."""
    texts = [part.text for part in read_parts(request.get("system")) if type(part) is Text]
    messages, count = items_of(request.get("messages")), 0
    for role, text in map(role_and_text, messages):
        if role not in SYSTEM_ROLES:
            break
        texts.append(text)
        count += 1
    return "\n".join(texts), messages[count:]


def _said(messages: Sequence[Any], places: list[int], offset: int, with_thinking: bool) -> Iterator[_Said]:
    """The results of parallel calls are sorted, since they may end in any order."""
    found = []
    for place in places:
        role, parts = read_message(messages[place])
        for part in parts:
            if part != ("",) and (with_thinking or type(part) is not Thinking):
                found.append(_Said(offset + place + 1, *_meaning(role, part)))
    for kind, run in groupby(found, key=lambda said: said.kind):
        yield from sorted(run, key=lambda said: said.id if kind == "tool result" else "")


def _meaning(role: str, part: Part) -> tuple[str, str, Any]:
    match part:
        case Text(text):
            return role, "", text
        case Thinking(text):
            return "thinking", "", text
        case ToolCall(id_, name, arguments):
            return f"call of {name}", id_, arguments or {}
        case ToolResult(id_, content):
            return "tool result", id_, content_of(content)
        case Media():
            return part.modality, "", part.url or part.data
        case UnknownPart(block):
            return role, "", block


def content_of(result: Any) -> Any:
    """A result that is one block of text is that text."""
    match result:
        case [{"type": "text" | "input_text", "text": str(text)}]:
            return text
    return result


def _parsed(value: Any) -> Any:
    return parse_arguments(value) if type(value) is str and value.lstrip().startswith(("{", "[")) else value


def _is_alike(first: str, second: str) -> bool:
    """A mask stands for one word, on either side."""
    if first == second:
        return True
    masked, other = (first, second) if MASK in first else (second, first)
    if MASK not in masked:
        return False
    *pieces, last = map(re.escape, masked.split(MASK))
    # Atomic groups keep the time in proportion to the text.
    middle = "".join(rf"(?>\S+?{piece})" for piece in pieces[1:])
    return re.fullmatch(rf"{pieces[0]}{middle}\S+?{last}", other) is not None


def shown(text: str) -> str:
    return one_line(mask_text(text), 100)
