"""Read a provider's reply as the fields of a `model_response`, without importing its client."""

from typing import Any

import orjson

from agenteye._base.encoding import plain
from agenteye._model.messages import blocks
from agenteye._model.replies import (
    anthropic,
    batches,
    bedrock,
    gemini,
    interactions,
    langchain,
    ollama,
    openai,
)
from agenteye._model.replies.billing import read_usage
from agenteye._model.replies.citations import cited_blocks
from agenteye._model.replies.stream import Data, Stream, without_early_output_count
from agenteye._model.vocabulary import Event

# A program's own result may have a `content` too, but none of these.
_REPLY_KEYS = frozenset({"usage", "stop_reason", "role", "object"})
_USAGE_KEYS = ("usage", "usage_info", "tokenUsage", "meta")
# What is never recorded, and so never copied: vectors, images, and what a reply repeats of its request.
_BULK = frozenset(
    {"data", "embeddings", "tools", "sdk_http_response", "automatic_function_calling_history", "parsed"}
)


class ReplyReader:
    """Takes in what a model call returned: a whole reply, or the chunks of a stream."""

    stream: Stream | None = None
    served_tier: object = None  # Also the usual tier, which the fields leave out.

    def add(self, reply: Any) -> Event:
        """Return the fields of a whole reply, or none for a chunk. Raise if it is of no known shape.

        What is kept is a copy, as the caller may go on to change the reply.
        """
        if type(reply) is not dict and hasattr(type(reply), "current_message_snapshot"):
            self.stream = _HelperStream(reply)
            return {}
        data = reply if type(reply) is dict and "chunk" not in reply else _as_data(reply)
        if type(data) is list:
            return self._add_list(data)
        if "service_tier" in data:
            self.served_tier = data["service_tier"] or self.served_tier
        if self.stream is None or _ends_a_stream(data):
            self.stream = _stream_for(data)
        if self.stream is not None:
            self.stream.add(plain(data) if data is reply else data)
            return {}
        fields = read_reply(data)
        if data is reply:
            for name in "content", "other_choices", "echoed_messages":
                if name in fields:
                    fields[name] = plain(fields[name])
        return fields

    def _add_list(self, items: list[Any]) -> Event:
        """The blocks of a reply, or all the chunks of a stream."""
        if not (items and type(items[0]) is dict and _stream_for(items[0])):
            return {"content": items}
        return {name: value for chunk in items for name, value in self.add(chunk).items()}

    def streamed(self, text: str = "") -> Event:
        """The fields of the stream so far. `text` replaces its own, for a caller who kept some chunks."""
        fields = _without_unset(self.stream.fields()) if self.stream else {}
        if text and "content" in fields and text != _text_in(fields["content"]):
            thinking = [block for block in fields["content"] if block.get("type") == "thinking"]
            others = [block for block in fields["content"] if block.get("type") not in ("thinking", "text")]
            fields["content"] = [*thinking, blocks.text(text), *others]
        return fields


class _HelperStream(Stream):
    """Anthropic's `messages.stream()`, which builds the reply up by itself."""

    def __init__(self, helper: Any) -> None:
        super().__init__()
        self._helper = helper

    def add(self, chunk: Data) -> None:
        pass

    def fields(self) -> Event:
        try:
            message = self._helper.current_message_snapshot
        except AssertionError:  # No event has come.
            return {}
        return without_early_output_count(read_reply(_dump(message)))


def _text_in(content: list[Data]) -> str:
    return "".join(block.get("text") or "" for block in content if block.get("type") == "text")


def _as_data(reply: Any) -> Any:
    """A copy of a reply, a chunk or a list of blocks, in plain values."""
    if hasattr(type(reply), "model_dump"):
        return _dump(reply)
    if type(reply).__name__.endswith("APIResponse") and hasattr(reply, "http_response"):
        # From `with_raw_response`. Unlike `parse()`, this changes nothing: it raises if the body is unread.
        return orjson.loads(reply.http_response.content)
    match reply:
        case {"chunk": {"bytes": bytes(body)}}:  # Bedrock's InvokeModel streams a provider's own chunks.
            return orjson.loads(body)
        case [*content]:
            return [_as_data(block) for block in content]
    return plain(reply)


def _dump(reply: Any) -> Any:
    attributes = reply.__dict__
    if "sdk_http_response" in attributes:  # Gemini's objects hold enums and bytes.
        data = reply.model_dump(mode="json", exclude=_BULK, exclude_none=True, warnings=False)
        return data | {"embeddings": None} if "embeddings" in attributes else data
    if attributes.get("tools") or type(attributes.get("data")) is list:
        return reply.model_dump(exclude=_BULK, exclude_none=True, warnings=False) | {"data": None}
    if type(reply).__name__ == "CompletionEvent":  # Mistral's client wraps each chunk.
        reply = reply.data
    return reply.model_dump(exclude_none=True, warnings=False)


def _stream_for(data: Data) -> Stream | None:
    """A stream to add this to, if it is a chunk and not a whole reply."""
    type_ = data.get("type")
    if type_ in anthropic.EVENT_TYPES:
        return anthropic.MessageStream()
    if type_ == "chunk" or ("choices" in data and _is_chat_chunk(data)):
        return openai.ChatStream()
    if type_ == langchain.CHUNK_TYPE:
        return langchain.MessageStream()
    if "event_type" in data and str(data["event_type"]).startswith(("interaction.", "step.")):
        return interactions.InteractionStream()
    if "usage" in data:  # No other stream's chunks have one at the top.
        return None
    if type(type_) is str:
        return openai.ResponseStream() if type_.startswith("response.") else None
    if not bedrock.EVENT_KEYS.isdisjoint(data) or "usage" in (data.get("metadata") or ()):
        return bedrock.ConverseStream()
    if not gemini.REPLY_KEYS.isdisjoint(data) and not gemini.is_whole(data):
        return gemini.ContentStream()
    if ollama.is_reply(data) and not data["done"]:
        return ollama.ReplyStream()
    return None


def _ends_a_stream(data: Data) -> bool:
    """Whether this is the whole reply, as a client's stream helper gives it after the chunks."""
    if "choices" in data:
        return not _is_chat_chunk(data)
    return data.get("type") == "message" or "output" in data


def _is_chat_chunk(data: Data) -> bool:
    choices = data["choices"]
    if choices:
        return "delta" in choices[0] and not choices[0].get("message")
    # Azure's first chunk has no choices, and an empty `object`.
    return data.get("object") in ("chat.completion.chunk", "")


def read_reply(data: Data) -> Event:
    """The fields of a whole reply. Raise if it is of no known shape."""
    if "choices" in data and data.get("object", "chat").startswith("chat"):
        fields = openai.read_chat_completion(data)
    elif "content" in data and data.get("type", "message") == "message" and not _REPLY_KEYS.isdisjoint(data):
        fields = anthropic.read_message(data)
    elif type(data.get("output")) is list and not _REPLY_KEYS.isdisjoint(data):
        fields = openai.read_response(data)
    elif "stopReason" in data:
        fields = bedrock.read_reply(data)
    elif data.get("type") == "ai":
        fields = langchain.read_message(data)
    elif not gemini.REPLY_KEYS.isdisjoint(data):
        fields = gemini.read_reply(data)
    elif ollama.is_reply(data):
        fields = ollama.read_reply(data)
    elif interactions.is_reply(data):
        fields = interactions.read_reply(data)
    elif batches.is_line(data):
        fields = batches.read_line(data, read_reply)
    elif type(data.get("error")) is dict and data["error"].get("message"):
        # OpenRouter sends this with the status 200, so the client raises nothing.
        fields = {"error": data["error"]["message"]}
    else:
        fields = _read_other(data)
    return _without_unset(fields)


def _without_unset(fields: Event) -> Event:
    return {name: value for name, value in fields.items() if value is not None}


def _read_other(data: Data) -> Event:
    """Embeddings, images, transcripts and the like, which are known by their usage."""
    if isinstance(data.get("result"), dict):  # Cloudflare's envelope.
        data = data["result"]
    fields = read_usage(next((data[key] for key in _USAGE_KEYS if data.get(key)), None), data.get("model"))
    if not fields and "embeddings" not in data:
        raise TypeError("the reply is of no known shape")
    fields["model"] = data.get("model")
    fields["response_id"] = data.get("id")
    if "message" in data:  # Cohere's chat.
        fields["content"] = cited_blocks(data["message"])
        fields["stop_reason"] = data.get("finish_reason")
    elif "data" not in data and "embeddings" not in data:
        fields["content"] = data
    return fields
