"""OpenAI's chat completions and responses, which most other providers have taken over."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_count, add_label, read_usage
from agenteye._model.replies.stream import Data, Stream
from agenteye._model.vocabulary import Event

# Keys that only one provider adds to a chat completion.
_PROVIDER_KEYS = {"x_groq": "groq", "time_info": "cerebras", "prompt_filter_results": "azure"}
# Tools that run at the provider, and are billed by the call.
_BILLED_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}
_TEXT_KEYS = ("content", "refusal", "reasoning_content", "reasoning")


def read_chat_completion(completion: Data) -> Event:
    choice = completion["choices"][0] if completion["choices"] else {}
    message = choice.get("message") or {}
    fields = _model_and_usage(completion)
    fields["stop_reason"] = choice.get("finish_reason")
    fields["role"] = message.get("role")
    if message.get("audio") and not message.get("content"):
        message = message | {"content": message["audio"].get("transcript")}
    fields["content"] = blocks.blocks(message if fields["role"] else message | {"role": "assistant"})
    return fields


def read_response(response: Data) -> Event:
    fields = _model_and_usage(response)
    fields["stop_reason"] = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    fields["content"] = blocks.blocks(response["output"])
    fields["role"] = "assistant"
    fields["error"] = (response.get("error") or {}).get("message")
    tool_calls: Event = {}
    for item in response["output"]:
        # Opening a page that a search found is free.
        if item.get("type") in _BILLED_TOOLS and (item.get("action") or {}).get("type", "search") == "search":
            add_count(tool_calls, _BILLED_TOOLS[item["type"]], 1)
    return tool_calls | fields


def _model_and_usage(reply: Data) -> Event:
    model = reply.get("model")
    fields = read_usage(reply.get("usage") or (reply.get("x_groq") or {}).get("usage"), model)
    fields["model"] = model or None
    add_label(fields, "service_tier", reply.get("service_tier"))
    if str(reply.get("id")).startswith("gen-"):
        fields["billed_by"] = "openrouter"
    elif reply.get("system_fingerprint") == "fp_ollama":
        fields["billed_by"] = "ollama"
    else:
        for key, provider in _PROVIDER_KEYS.items():
            if reply.get(key):
                fields["billed_by"] = provider
    return fields


class ChatStream(Stream):
    """Its blocks are the message, and each tool call by its index."""

    def add(self, chunk: Data) -> None:
        chunk = chunk.get("chunk", chunk)  # The client's stream helper wraps each in an event.
        if "choices" not in chunk:
            return
        self._reply.update((key, value) for key, value in chunk.items() if value)
        for choice in chunk["choices"] or ():
            if choice.get("index"):
                continue  # As of a whole completion, only the first choice is kept.
            delta = choice.get("delta") or {}
            for key in _TEXT_KEYS:
                self._append("message", key, delta.get(key))
            for call in delta.get("tool_calls") or ():
                self._add_to_tool_call(call)
            if choice.get("finish_reason"):
                self._reply["finish_reason"] = choice["finish_reason"]

    def _add_to_tool_call(self, call: Data) -> None:
        # Only a call's first piece has its id. Some providers give all calls one index, or none.
        indexes = self._reply.setdefault("tool_call_ids", {})
        if call.get("id"):
            indexes[call.get("index")] = call["id"]
        call_id = indexes.get(call.get("index"))
        index = call_id, call.get("index")
        block = self._blocks.setdefault(index, {"id": call_id})
        function = call.get("function") or call.get("custom") or {}
        if function.get("name"):
            block["name"] = function["name"]
        self._append(index, "arguments", function.get("arguments") or function.get("input"))

    def fields(self) -> Event:
        joined = self._joined_blocks()
        message = joined.pop("message", {}) | {"role": "assistant", "tool_calls": list(joined.values())}
        choice = {"message": message, "finish_reason": self._reply.get("finish_reason")}
        error = (self._reply.get("error") or {}).get("message")
        return read_chat_completion(self._reply | {"choices": [choice]}) | {"error": error}


class ResponseStream(Stream):
    """Its blocks are the items of the output. The last event repeats them all, with the usage."""

    def add(self, chunk: Data) -> None:
        match chunk:
            case {"type": str(type_), "output_index": index, "delta": piece} if type_ in _DELTA_KEYS:
                if index in self._blocks:
                    self._append(index, _DELTA_KEYS[type_], piece)
            case {"output_index": index, "item": dict(item)}:  # An item begins, or is done.
                self._blocks[index] = item
                for key in _DELTA_KEYS.values():
                    self._pieces.pop((index, key), None)
            case {"response": dict(response)}:
                self._reply = response
            case {"type": "error", "message": message}:
                self._reply["error"] = {"message": message}

    def fields(self) -> Event:
        fields = read_response(
            self._reply | {"output": self._reply.get("output") or [*self._joined_blocks().values()]}
        )
        if fields["stop_reason"] in ("in_progress", "queued"):
            del fields["stop_reason"]
        return fields


# The key of an item that each event adds text to.
_DELTA_KEYS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "content",
    "response.reasoning_text.delta": "content",
    "response.reasoning_summary_text.delta": "summary",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
}
