"""OpenAI's chat completions and responses, which most other providers have taken over."""

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import add_count, add_label, read_usage
from agenteye._model.replies.citations import cite, cited_blocks
from agenteye._model.replies.stream import Data, Stream
from agenteye._model.vocabulary import Event

# Keys that only one provider adds to a chat completion.
_PROVIDER_KEYS = {"x_groq": "groq", "time_info": "cerebras", "prompt_filter_results": "azure"}
# Tools that run at the provider, and are billed by the call.
_BILLED_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "shell_call": "code_executions",
    "image_generation_call": "generated_images",
}
_TEXT_KEYS = ("content", "refusal", "reasoning_content", "reasoning")
_RARE_MESSAGE_KEYS = (
    "refusal",
    "reasoning_content",
    "reasoning",
    "function_call",
    "annotations",
    "citations",
)


def read_chat_completion(completion: Data) -> Event:
    choice = completion["choices"][0] if completion["choices"] else {}
    message = choice.get("message") or {}
    fields = _model_and_usage(completion)
    fields["stop_reason"] = choice.get("finish_reason")
    fields["role"] = message.get("role")
    fields["content"] = _message_blocks(message)
    if len(completion["choices"]) > 1:
        fields["other_choices"] = [
            {"stop_reason": each.get("finish_reason"), "content": _message_blocks(each.get("message") or {})}
            for each in completion["choices"][1:]
        ]
    if sources := completion.get("search_results") or completion.get("citations"):  # Perplexity's and xAI's.
        cite(fields["content"], sources)
    if "executed_tools" in message:  # Groq's.
        add_count(fields, "other_tool_calls", len(message["executed_tools"] or ()))
    if "-search-" in str(fields["model"]):  # These models search at every call, and count nothing.
        fields.setdefault("web_searches", 1)
    return fields


def _message_blocks(message: Data) -> list[Data]:
    """Plain text and function calls take a short cut, as this runs in the caller's thread."""
    text = message.get("content") or (message.get("audio") or {}).get("transcript") or ""
    if type(text) is not str or any(map(message.get, _RARE_MESSAGE_KEYS)):
        return cited_blocks(message | {"role": "assistant", "content": text})
    content = [blocks.text(text)] if text else []
    for call in message.get("tool_calls") or ():
        if function := call.get("function"):
            content.append(blocks.tool_use(call.get("id"), function.get("name"), function.get("arguments")))
        else:
            content += blocks.blocks(call)
    return content


def read_response(response: Data) -> Event:
    fields = _model_and_usage(response)
    fields["stop_reason"] = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    own = response["output"]
    if response.get("object") == "response.compaction":  # All but its summary is the request's own history.
        own = [item for item in own if item.get("type") == "compaction"]
        fields["echoed_messages"] = blocks.messages([item for item in response["output"] if item not in own])
    fields["content"] = [block for item in own for block in _item_blocks(item)]
    fields["role"] = "assistant"
    if response.get("error"):
        fields["error"] = response["error"].get("message")
    for name in _BILLED_TOOLS.keys() & {item.get("type") for item in own}:
        if calls := sum(_is_billed(item) for item in own if item.get("type") == name):
            fields.setdefault(_BILLED_TOOLS[name], calls)
    match response.get("tool_usage"):
        case {"web_search": {"num_requests": int(searches)}} if searches:
            fields["web_searches"] = searches
    return fields


def _item_blocks(item: Data) -> list[Data]:
    """With the same short cut as for a chat message."""
    if item.get("type") == "function_call":
        return [blocks.tool_use(item.get("call_id"), item.get("name"), item.get("arguments"))]
    parts = item.get("content")
    if type(parts) is list and len(parts) == 1 and parts[0].get("type") == "output_text":
        content = [blocks.text(parts[0].get("text"))]
        cite(content, parts[0].get("annotations"))
        return content
    return cited_blocks(item) if item.get("type") == "message" else blocks.blocks(item)


def _is_billed(call: Data) -> bool:
    """A shell on the caller's machine is free, and so is opening a page that a search found."""
    if call["type"] == "shell_call":
        return str((call.get("environment") or {}).get("type")).startswith("container")
    return bool((call.get("action") or {}).get("type", "search") == "search")


def _model_and_usage(reply: Data) -> Event:
    model = reply.get("model")
    fields = read_usage(reply.get("usage") or (reply.get("x_groq") or {}).get("usage"), model)
    fields["model"] = model or None
    fields["response_id"] = reply.get("id") or None
    if "service_tier" in reply:
        add_label(fields, "service_tier", reply["service_tier"])
    if str(reply.get("id")).startswith("gen-"):
        fields["billed_by"] = "openrouter"
    elif reply.get("system_fingerprint") == "fp_ollama":
        fields["billed_by"] = "ollama"
    for key in _PROVIDER_KEYS:
        if key in reply:
            fields["billed_by"] = _PROVIDER_KEYS[key]
    return fields


class ChatStream(Stream):
    """Its blocks are each choice's message and tool calls. A block's index begins with that of its choice."""

    def __init__(self) -> None:
        super().__init__()
        self._call_ids: dict[tuple[int, int | None], str] = {}
        self._finish_reasons: dict[int, str] = {}

    def add(self, chunk: Data) -> None:
        chunk = chunk.get("chunk", chunk)  # The client's stream helper wraps each in an event.
        if "choices" not in chunk:
            return
        self._reply.update((key, value) for key, value in chunk.items() if value)
        for choice in chunk["choices"] or ():
            number, delta = choice.get("index") or 0, choice.get("delta") or {}
            for key in _TEXT_KEYS:
                if key in delta:
                    self._append((number, "message"), key, delta[key])
            if delta.get("annotations"):
                self._extend((number, "message"), "annotations", delta["annotations"])
            for call in delta.get("tool_calls") or ():
                self._add_to_tool_call(number, call)
            if delta.get("function_call"):  # The older form of one call.
                self._add_to_tool_call(number, {"index": "older", "function": delta["function_call"]})
            if choice.get("finish_reason"):
                self._finish_reasons[number] = choice["finish_reason"]

    def _add_to_tool_call(self, number: int, call: Data) -> None:
        # Only a call's first piece has its id. Some providers give all calls one index, or none.
        if call.get("id"):
            self._call_ids[number, call.get("index")] = call["id"]
        call_id = self._call_ids.get((number, call.get("index")))
        index = number, call_id, call.get("index")
        block = self._blocks.setdefault(
            index, {"id": call_id, "type": "custom" if "custom" in call else "function"}
        )
        if "extra_content" in call:  # Gemini's signature of its thoughts.
            block["extra_content"] = call["extra_content"]
        function = call.get("function") or call.get("custom") or {}
        if function.get("name"):
            block["name"] = function["name"]
        self._append(index, "arguments", function.get("arguments") or function.get("input"))

    def reply(self) -> Data:
        joined = self._joined_blocks()
        choices = []
        for number in sorted({0, *self._finish_reasons, *(index[0] for index in joined)}):
            message = {"role": "assistant", "content": None} | joined.pop((number, "message"), {})
            if older := joined.pop((number, None, "older"), None):
                message["function_call"] = _as_tool_call(older)["function"]
            if calls := [_as_tool_call(block) for index, block in joined.items() if index[0] == number]:
                message["tool_calls"] = calls
            choices.append(
                {"index": number, "message": message, "finish_reason": self._finish_reasons.get(number)}
            )
        return self._reply | {"object": "chat.completion", "choices": choices}

    def fields(self) -> Event:
        return read_chat_completion(self.reply()) | {"error": (self._reply.get("error") or {}).get("message")}


def _as_tool_call(block: Data) -> Data:
    kind, name, arguments = block["type"], block.pop("name", None), block.pop("arguments", "")
    return block | {kind: {"name": name, "arguments" if kind == "function" else "input": arguments}}


class ResponseStream(Stream):
    """Its blocks are the items of the output. The last event repeats them all, with the usage."""

    def add(self, chunk: Data) -> None:
        match chunk:
            case {"type": str(type_), "output_index": index, "delta": piece} if type_ in _DELTA_KEYS:
                if index in self._blocks:
                    self._append(index, _DELTA_KEYS[type_], piece)
            case {"output_index": index, "annotation": dict(annotation)} if index in self._blocks:
                self._extend(index, "annotations", [annotation])
            case {"output_index": index, "item": dict(item)}:  # An item begins, or is done.
                self._blocks[index] = item
                for key in _DELTA_KEYS.values():
                    self._pieces.pop((index, key), None)
            case {"response": dict(response)}:
                self._reply = response
            case {"type": "error", "message": message}:
                self._reply["error"] = {"message": message}

    def reply(self) -> Data:
        return self._reply | {"output": self._reply.get("output") or [*self._joined_blocks().values()]}

    def fields(self) -> Event:
        fields = read_response(self.reply())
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
