"""The model scope."""

from collections.abc import Sequence
from time import monotonic_ns
from typing import Any, TypeVar

from agenteye._base.coercion import Id, as_count, as_id, as_text
from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import trouble
from agenteye._model.replies import read_reply
from agenteye._model.vocabulary import FIELDS, Event, refuse_reserved
from agenteye._record import settings as _settings
from agenteye._record.durations import milliseconds_since
from agenteye._record.place import Place
from agenteye._record.scopes.scope import Scope

Reply = TypeVar("Reply")

_RESPONSE_FIELDS = FIELDS["model_response"]


class Model(Scope):
    _opener_type = "model_request"
    _closer_type = "model_response"

    _chunks: list[str] | None = None
    _first_chunk_ms: int

    def __init__(self, request: Event, request_id: Id | None, fields: dict[str, Any]) -> None:
        self._request = request
        self._given_id = request_id
        self._fields = fields

    def response(self, reply: Reply) -> Reply:
        """Take the model, stop reason, tokens and content from a reply, and return the reply.

        It may be an Anthropic message or an OpenAI chat completion or response (or the dict of one), or text.
        """
        try:
            self._response.update(read_reply(reply))
        except Exception as error:
            raise_if_interruption(error)
            if _settings.current().enabled:
                trouble(
                    "reply", "a %s is no reply that we know, and is kept as content", type(reply).__name__
                )
            self._response["content"] = reply
        return reply

    def chunk(self, text: str | None) -> None:
        """Add a piece of a streamed answer. What has come is recorded even if the stream is cut off."""
        if self._chunks is None:
            self._chunks = []
            self._first_chunk_ms = milliseconds_since(self._start_ns)
        if text is not None:
            self._chunks.append(text if type(text) is str else as_text(text))

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_input_tokens: int | None = None,
        cache_creation_input_tokens: int | None = None,
    ) -> None:
        """Set the totals known so far. `input_tokens` leaves out cached tokens, as Anthropic counts."""
        if input_tokens is not None:
            self._response["input_tokens"] = as_count(input_tokens)
        if output_tokens is not None:
            self._response["output_tokens"] = as_count(output_tokens)
        if cache_read_input_tokens is not None:
            self._response["cache_read_input_tokens"] = as_count(cache_read_input_tokens)
        if cache_creation_input_tokens is not None:
            self._response["cache_creation_input_tokens"] = as_count(cache_creation_input_tokens)

    def _describe_start(self, opener: Event, around: Place, fresh_id: str) -> str | None:
        opener.update(self._request)
        opener["request_id"] = request_id = fresh_id if self._given_id is None else as_id(self._given_id)
        self._response: Event = {"request_id": request_id}
        if "model" in opener:
            self._response["model"] = opener["model"]
        self._chunks = None
        self._start_ns = monotonic_ns()
        return around.agent_id

    def _describe_end(self, closer: Event, outcome: str | None, error: str | None) -> None:
        response = self._response
        if error is not None:
            response["error"] = error
        if self._chunks and not response.get("content"):
            response["content"] = [{"type": "text", "text": "".join(self._chunks)}]
        for name in _RESPONSE_FIELDS:
            if name in response:
                closer[name] = response[name]
        if self._chunks is not None:
            closer["time_to_first_chunk_ms"] = self._first_chunk_ms


def model(
    model: str | None = None,
    *,
    messages: Sequence[Any] | None = None,
    system: Any = None,
    tools: Sequence[Any] | None = None,
    request_id: Id | None = None,
    **fields: Any,
) -> Model:
    """Record a model call, as a `with` block. Hand the reply to `response()`, or its pieces to `chunk()`.

    Args:
        model: The model that is asked for.
        messages: The conversation that is sent.
        system: The system prompt.
        tools: The tool definitions that are sent.
        request_id: An id for this call.
        **fields: Custom fields for both events, such as `temperature` or `provider`.
    """
    if fields:
        refuse_reserved(fields, shared=True)
    request: Event = {} if model is None else {"model": model}
    if messages is not None:
        request["messages"] = messages
    if system is not None:
        request["system"] = system
    if tools is not None:
        request["tools"] = tools
    return Model(request, request_id, fields)
