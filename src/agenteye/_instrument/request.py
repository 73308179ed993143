"""Read a request's body as the fields of a `model_request`. A long history is copied, not parsed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import orjson

from agenteye._base.encoding import plain
from agenteye._instrument.credentials import without_credentials
from agenteye._instrument.routes import EMBEDDINGS, Route
from agenteye._model.messages.model import Message, Text, ToolResult
from agenteye._model.messages.reading import items_of, read_message
from agenteye._model.vocabulary import MAX_LINE_BYTES, Event

_LONG = 4096  # Bytes. A shorter body is parsed sooner than it is cut.
_MOST_TRIES = 8
# Where a list may end, unless the next key is one that messages have.
_list_ends = re.compile(rb'\],"(?!role"|content"|tool_calls"|refusal")').finditer

# Parameters that are also fields of their own, to group by, to export and to explain a cache's misses.
_LABELS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "service_tier", "reasoning_effort")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
    **dict.fromkeys(("maxTokens", "maxOutputTokens"), "max_tokens"),
    **dict.fromkeys(("previous_response_id", "previous_interaction_id"), "previous_response_id"),
    **{name: name for name in ("prompt_cache_retention", "prompt_cache_options", "cache_control")},
    "topP": "top_p",
    "topK": "top_k",
}
_EMBEDDED = "input", "requests", "content", "instances", "inputText", "texts"


class Ending(NamedTuple):
    """How a request's messages end: with the last reply that they resend, and what has been added since."""

    reply: list[Message]  # Some APIs resend one reply as several messages.
    added: list[Message]

    @property
    def results(self) -> list[ToolResult]:
        return [part for message in self.added for part in message.parts if type(part) is ToolResult]

    @property
    def has_user_message(self) -> bool:
        """Words beside a tool's result, in the same message, are the app's."""
        said = (message.parts for message in self.added if message.role == "user")
        return any(all(type(part) is not ToolResult for part in parts) for parts in said)

    @property
    def may_be_prefill(self) -> bool:
        """Whether it ends with words that the app may have put into the model's mouth."""
        return not self.added and all(type(part) is Text for message in self.reply for part in message.parts)


class Request:
    """One attempt, as it goes to the provider."""

    def __init__(self, route: Route, body: bytes, attempt: int = 1) -> None:
        self.route = route
        self.body = body
        self.attempt = attempt
        self.parameters: dict[str, Any] = {}  # Once `fields` has been called.
        self._messages: Any = None
        self._messages_json = b""
        self._ending: Ending | None = None

    def fields(self, *, as_json: bool = False) -> Event:
        """With `as_json`, the messages may be the body's own bytes, which nothing but an encoder can read."""
        api, url, model, provider = self.route
        self.parameters = body = self._without_messages() or _parse(self.body)
        fields: Event = {"model": body.pop("model", model)}
        if api is EMBEDDINGS:
            fields["operation"] = "embeddings"
            fields["input"] = next((body.pop(key) for key in _EMBEDDED if key in body), None)
        else:
            self._messages = body.pop(api.messages, None)
            if isinstance(self._messages, str):
                self._messages = [{"role": "user", "content": self._messages}]
            is_copied = as_json and self._messages_json
            fields["messages"] = orjson.Fragment(self._messages_json) if is_copied else self.messages or None
            fields["system"] = body.pop(api.system, None)
            fields["tools"] = without_credentials(body.pop(api.tools, None))
        fields["api"], fields["url"], fields["provider"] = api.name, url, provider
        if self.attempt > 1:
            fields["attempt"] = self.attempt
        if body:
            fields["parameters"] = parameters = without_credentials(body)
            settings = parameters.get("generationConfig") or parameters.get("inferenceConfig") or parameters
            fields.update((_LABELS[key], value) for key, value in settings.items() if key in _LABELS)
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def messages(self) -> Sequence[Any]:
        if self._messages is None and self._messages_json:
            self._messages = _parse(self._messages_json)
        return items_of(self._messages)

    @property
    def ending(self) -> Ending:
        if self._ending is None:
            self._ending = reply, added = Ending([], [])
            for message in map(read_message, self._newest_messages()):
                if reply and message.role != "assistant":
                    break
                (reply if message.role == "assistant" else added).insert(0, message)
        return self._ending

    def results(self, expected: int) -> list[ToolResult]:
        """The newest tool results. Some apps put each right after its call, and so only one at the end."""
        results = self.ending.results
        if len(results) != 1 or expected == 1:
            return results
        messages = map(read_message, islice(self._newest_messages(), 2 * expected))
        parts = (part for message in messages for part in message.parts)
        earlier = [part for part in parts if type(part) is ToolResult and part.id not in ("", results[0].id)]
        return earlier[::-1] + results

    def _newest_messages(self) -> Iterator[Any]:
        """The messages from the last one back, each parsed only when it is asked for."""
        text, count = self._messages_json, 0
        start = end = len(text) - 1
        while self._messages is None and (start := text.rfind(b',{"', 0, start)) > 0:
            try:
                message = orjson.loads(text[start + 1 : end])
            except orjson.JSONDecodeError:  # It began inside a message.
                continue
            yield message
            end, count = start, count + 1
        yield from islice(reversed(self.messages), count, None)

    @property
    def user(self) -> str | None:
        """The end user, if the app tells the provider."""
        match self.parameters:
            case (
                {"user": str(user)} | {"safety_identifier": str(user)} | {"metadata": {"user_id": str(user)}}
            ):
                return user
        return None

    @property
    def continues(self) -> str | None:
        """The id of a response or a conversation that the provider keeps, and that this goes on from."""
        match self.parameters:
            case {"previous_response_id": str(id_)} | {"previous_interaction_id": str(id_)}:
                return id_
            case {"conversation": str(id_) | {"id": str(id_)}}:
                return id_
        return None

    def _without_messages(self) -> dict[str, Any] | None:
        """Cut a long history out, and parse the rest. A cut is right if the rest is JSON."""
        body, key = self.body, self.route.api.messages
        # Half of a surrogate pair is no JSON to our readers, so such a body is parsed and mended.
        if not _LONG < len(body) < MAX_LINE_BYTES // 2 or b"\\ud" in body:
            return None
        opening = b'"%b":[' % key.encode()
        if (start := body.find(opening)) < 0:
            return None
        start += len(opening) - 1
        ends = (found.start() + 1 for found in _list_ends(body, start))
        for end in islice(chain(ends, [len(body) - 1]), _MOST_TRIES):
            with suppress(orjson.JSONDecodeError):
                rest: dict[str, Any] = orjson.loads(body[:start] + b"null" + body[end:])
                if rest.get(key, ...) is not None or body[end - 1 : end] != b"]":
                    return None
                self._messages_json = body[start:end]
                return rest
        return None


def _parse(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:  # Python's own encoder writes NaN, and half of a surrogate pair.
        return plain(json.loads(text))
