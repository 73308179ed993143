"""The model scope."""

from collections.abc import Sequence
from functools import cache
from time import monotonic_ns
from typing import TYPE_CHECKING, Any, TypeVar

from orjson import loads

from agenteye._base.coercion import Id, as_count, as_id, as_text
from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn
from agenteye._model.vocabulary import FIELDS, Event, refuse_reserved
from agenteye._record import settings
from agenteye._record.durations import milliseconds_since
from agenteye._record.place import Place
from agenteye._record.scopes.scope import Scope

if TYPE_CHECKING:
    from agenteye._model.replies import ReplyReader

Reply = TypeVar("Reply")

_RESPONSE_FIELDS = FIELDS["model_response"]


class Model(Scope):
    _opener_type = "model_request"
    _closer_type = "model_response"

    _chunks: list[str] | None = None  # None until the first piece of the answer has come.
    _first_chunk_ms: int
    _reader: "ReplyReader | None" = None

    def __init__(self, request: Event, request_id: Id | None, fields: dict[str, Any]) -> None:
        self._request = request
        self._given_id = request_id
        self._fields = fields

    def response(self, reply: Reply) -> Reply:
        """Take the model, stop reason, usage and content from a reply, and return the reply.

        It may be what a provider's client or LangChain returned (or the dict of that), text, or a list of
        blocks. Hand over each chunk of a raw stream, or Anthropic's stream helper itself, and the reply is
        built up from them.
        """
        try:
            data: object = reply
            if isinstance(reply, (str, bytes)) and _is_batch_line(reply):
                data = loads(reply)
            elif isinstance(reply, str):
                self._response["content"] = reply
                return reply
            reader = self._reader = self._reader or _reader_class()()
            self._response.update(reader.add(data))
            if self._chunks is None and reader.stream and reader.stream.has_content:
                self.chunk(None)
        except Exception as error:
            _report_unknown(type(reply).__name__, error)
            if not (self._reader and self._reader.stream):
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
        cost_usd: float | None = None,
    ) -> None:
        """Set the totals known so far. `input_tokens` leaves out cached tokens, as Anthropic counts.

        A `cost_usd` is taken in place of the price of the tokens.
        """
        if input_tokens is not None:
            self._response["input_tokens"] = as_count(input_tokens)
        if output_tokens is not None:
            self._response["output_tokens"] = as_count(output_tokens)
        if cache_read_input_tokens is not None:
            self._response["cache_read_input_tokens"] = as_count(cache_read_input_tokens)
        if cache_creation_input_tokens is not None:
            self._response["cache_creation_input_tokens"] = as_count(cache_creation_input_tokens)
        if cost_usd is not None:
            self._response["cost_usd"] = cost_usd

    def _describe_start(self, opener: Event, around: Place, fresh_id: str) -> str | None:
        opener.update(self._request)
        opener["request_id"] = request_id = fresh_id if self._given_id is None else as_id(self._given_id)
        self._response: Event = {"request_id": request_id}
        if "model" in opener:
            self._response["model"] = opener["model"]
        self._chunks = self._reader = None
        self._start_ns = monotonic_ns()
        return around.agent_id

    def _describe_end(self, closer: Event, outcome: str | None, error: str | None) -> None:
        reader = self._reader
        if reader and (reader.stream or self._fields):
            self._finish_reading(reader)
        response = self._response
        if error is not None:
            response["error"] = error
        if self._chunks and not response.get("content"):
            response["content"] = [{"type": "text", "text": "".join(self._chunks)}]
        for name in _RESPONSE_FIELDS:
            if name in response:
                closer[name] = response[name]
        closer.update(response)  # Billing details, which have no set order.
        if self._chunks is not None:
            closer["time_to_first_chunk_ms"] = self._first_chunk_ms

    def _finish_reading(self, reader: "ReplyReader") -> None:
        response = self._response
        try:
            if reader.stream:
                for name, value in reader.streamed("".join(self._chunks or ())).items():
                    # Values that the caller set win, except for the model: the stream names the one that
                    # really answered.
                    if name == "model" or name not in response:
                        response[name] = value
            # The tier that was served replaces the one that was asked for, since it decides the price.
            # "batch" is kept, because replies do not report it.
            if reader.served_tier and self._fields.get("service_tier", "batch") != "batch":
                response["service_tier"] = reader.served_tier
        except Exception as error:
            _report_unknown("stream", error)


@cache
def _reader_class() -> "type[ReplyReader]":
    from agenteye._model.replies import ReplyReader  # Here, to keep `import agenteye` quick.

    return ReplyReader


def _is_batch_line(text: str | bytes) -> bool:
    start = text[:20] if isinstance(text, str) else text[:20].decode("latin-1")
    return start.startswith(('{"id": "batch_req_', '{"id":"batch_req_'))


def _report_unknown(kind: str, error: Exception) -> None:
    raise_if_interruption(error)
    if settings.current().enabled:
        warn("reply", "a %s is no reply that we know, so its usage is not recorded", kind)


def model(
    model: str | None = None,
    *,
    messages: Sequence[Any] | None = None,
    system: Any = None,
    tools: Sequence[Any] | None = None,
    request_id: Id | None = None,
    input: Any = None,
    instructions: Any = None,
    previous_response_id: str | None = None,
    **fields: Any,
) -> Model:
    """Record a model call, as a `with` block. Hand the reply to `response()`, or its pieces to `chunk()`.

    Args:
        model: The model that is asked for.
        messages: The conversation that is sent.
        system: The system prompt.
        tools: The tool definitions that are sent.
        request_id: An id for this call.
        input: What OpenAI's Responses API has for `messages`: a list of items, or the user's text.
        instructions: What it has for `system`.
        previous_response_id: The reply that this call continues. `input` then holds only what is new.
        **fields: Custom fields for both events, such as `temperature` or `provider`.
    """
    if fields:
        refuse_reserved(fields, shared=True)
    request: Event = {} if model is None else {"model": model}
    if messages is not None:
        request["messages"] = messages
    if system is not None:
        request["system"] = system
    # Beside `messages` and `system`, these two are custom fields.
    if input is not None:
        if messages is not None:
            fields["input"] = input
        else:
            request["messages"] = [{"role": "user", "content": input}] if isinstance(input, str) else input
    if instructions:  # A client's marker for "not given" is false.
        if system is not None:
            fields["instructions"] = instructions
        else:
            request["system"] = instructions
    if previous_response_id:
        request["previous_response_id"] = previous_response_id
    if tools is not None:
        request["tools"] = tools
    return Model(request, request_id, fields)
