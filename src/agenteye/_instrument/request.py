"""Read a request's body as the fields of a `model_request`, and tell how its conversation ends."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from orjson import Fragment

from agenteye._instrument import bodies
from agenteye._instrument.credentials import without_credentials
from agenteye._instrument.routes import EMBEDDINGS, Route
from agenteye._model.messages.model import Part, Text, ToolResult
from agenteye._model.messages.reading import items_of, read_message
from agenteye._model.vocabulary import Event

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


def words_in(parts: Iterable[Part]) -> str:
    return "".join([part.text for part in parts if type(part) is Text]).strip()


def _is_plain_question(item: Any) -> bool:
    return type(item) is dict and item.get("role") == "user" and type(item.get("content")) is str


class Ending:
    """How a request's messages end: with the last reply that they resend, and what has been added since."""

    def __init__(self, newest_first: Iterable[Any]) -> None:
        self.length = 0  # In messages. Some APIs resend one reply as several.
        self.has_reply = self.has_user_message = False
        self.reply: list[Part] = []
        self.results: list[ToolResult] = []
        self.said = self.instructions = ""  # The words of the user, and of the app.
        for item in newest_first:
            if not self.has_reply and _is_plain_question(item):  # The usual case, and the quickest.
                self.said, self.has_user_message = item["content"].strip() + self.said, True
                self.length += 1
                continue
            role, parts = read_message(item)
            if role == "assistant":
                self.reply[:0], self.has_reply = parts, True
            elif self.has_reply:
                break
            elif results := [part for part in parts if type(part) is ToolResult]:
                self.results[:0] = results  # Words beside them, in the same message, are the app's.
            elif role == "user":
                self.said, self.has_user_message = words_in(parts) + self.said, True
            else:
                self.instructions += words_in(parts)
            self.length += 1

    @property
    def may_be_prefill(self) -> bool:
        """Whether its last words may be some that the app has put into the model's mouth."""
        return self.has_reply and self.length == 1 and all(type(part) is Text for part in self.reply)


class Request:
    """One attempt, as it goes to the provider. The rest is known once `fields` has been called."""

    user: str | None = None  # The end user, if the app tells the provider.
    continues: str | None = None  # The id of a response or a conversation that the provider keeps.
    _setup: tuple[Any, Any] = None, None  # The model, and the instructions beside the messages.
    _messages: Any = None
    _messages_json = b""  # A long history is copied, and parsed only if need be.
    _ending: Ending | None = None

    def __init__(self, route: Route, body: bytes, attempt: int = 1) -> None:
        self.route = route
        self.body = body
        self.attempt = attempt
        self.parameters: dict[str, Any] = {}

    def fields(self, *, as_json: bool = False) -> Event:
        """With `as_json`, the messages may be the body's own bytes, which nothing but an encoder can read."""
        api, url, model, provider = self.route
        body, self._messages_json = bodies.cut(self.body, api.messages)
        fields: Event = {}
        if model := body.pop("model", model):
            fields["model"] = model
        if api is EMBEDDINGS:
            fields["operation"] = "embeddings"
            fields["input"] = next((body.pop(key) for key in _EMBEDDED if key in body), None)
        else:
            said = body.pop(api.messages, None)
            self._messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
            if as_json and self._messages_json:
                fields["messages"] = Fragment(self._messages_json)
            elif self.messages:
                fields["messages"] = self.messages
            if (system := body.pop(api.system, None)) is not None:
                fields["system"] = system
            self._setup = model, system
            if (tools := body.pop(api.tools, None)) is not None:
                fields["tools"] = without_credentials(tools)
        fields["api"], fields["url"] = api.name, url
        if provider:
            fields["provider"] = provider
        if self.attempt > 1:
            fields["attempt"] = self.attempt
        if body:
            self.parameters = body
            self._read_ids(body)
            fields["parameters"] = shown = without_credentials(body)
            for key, value in (
                shown.get("generationConfig") or shown.get("inferenceConfig") or shown
            ).items():
                if key in _LABELS and value is not None:
                    fields[_LABELS[key]] = value
        return fields

    @property
    def messages(self) -> Sequence[Any]:
        if self._messages is None and self._messages_json:
            self._messages = bodies.parse(self._messages_json)
        return items_of(self._messages)

    @property
    def ending(self) -> Ending:
        if self._ending is None:
            self._ending = Ending(self._newest_messages())
        return self._ending

    def job(self) -> int | None:
        """A hash of its model and instructions, if it stands alone. None if it continues a conversation."""
        ending = self.ending
        return None if self.continues or ending.has_reply else hash((str(self._setup), ending.instructions))

    def results(self, expected: int) -> list[ToolResult]:
        """The newest tool results. Some apps put each right after its call, and so only one at the end."""
        results = self.ending.results
        if len(results) != 1 or expected == 1:
            return results
        messages = map(read_message, islice(self._newest_messages(), 2 * expected))
        parts = (part for message in messages for part in message.parts)
        earlier = [part for part in parts if type(part) is ToolResult and part.id not in ("", results[0].id)]
        return earlier[::-1] + results

    def _read_ids(self, parameters: dict[str, Any]) -> None:
        match parameters:
            case {"user": str(id_)} | {"safety_identifier": str(id_)} | {"metadata": {"user_id": str(id_)}}:
                self.user = id_
        match parameters:
            case {"previous_response_id": str(id_)} | {"previous_interaction_id": str(id_)}:
                self.continues = id_
            case {"conversation": str(id_) | {"id": str(id_)}}:
                self.continues = id_

    def _newest_messages(self) -> Iterator[Any]:
        is_unparsed = self._messages is None and self._messages_json
        return bodies.newest_first(self._messages_json) if is_unparsed else reversed(self.messages)
