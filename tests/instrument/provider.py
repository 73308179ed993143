"""A loopback server that speaks each provider's API, and says what a test has lined up."""

import base64
import gzip
import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.record.canned import aws_frame

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass
class Say:
    text: str = "It is in Oslo."
    tools: dict = field(default_factory=dict)  # The arguments of each tool to call, by its name.
    status: int = 200  # Any other refuses the request, with `text` as the message.
    cut_after: int | None = None  # So many chunks of a stream, and then the connection breaks.
    compressed: bool = False


class Provider(ThreadingHTTPServer):
    """Once `script` is used up, it answers with `Say()`. `requests` holds the bodies that came."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.requests = []
        self.numbers = count(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def will(self, *replies):
        self.script += [Say(reply) if isinstance(reply, str) else reply for reply in replies]

    def handle_error(self, *_):
        pass  # A client has hung up.

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        say = self.server.script.popleft() if self.server.script else Say()
        number = next(self.server.numbers)
        headers = dict.fromkeys(("x-request-id", "request-id", "x-amzn-requestid"), f"req_{number}")
        content_type, pieces = self._body(request, say, number)
        if say.compressed:
            headers["Content-Encoding"], pieces = "gzip", [gzip.compress(b"".join(pieces))]
        if say.status == 429:
            headers["x-amzn-errortype"] = "ThrottlingException"
        self.send_response(say.status)
        headers |= {"Content-Type": content_type, "Transfer-Encoding": "chunked", "retry-after-ms": "1"}
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(OSError):
            for piece in pieces[: say.cut_after]:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            if say.cut_after is None:
                self.wfile.write(b"0\r\n\r\n")
        self.close_connection = say.cut_after is not None

    def _body(self, request, say, number):
        if say.status != 200:
            error = {"code": say.status, "type": "refused", "message": say.text}
            return "application/json", [json.dumps({"error": error}).encode()]
        speak = next((speak for path, speak in _APIS.items() if re.search(path, self.path)), None)
        whole, chunks = speak(say, request.get("model"), number) if speak else ({"ok": True}, [])
        if self.path.endswith("converse-stream"):
            frames = [aws_frame(*next(iter(chunk.items()))) for chunk in chunks]
        elif self.path.endswith("with-response-stream"):
            encoded = [base64.b64encode(json.dumps(chunk).encode()).decode() for chunk in chunks]
            frames = [aws_frame("chunk", {"bytes": chunk}) for chunk in encoded]
        elif request.get("stream") or "streamGenerate" in self.path:
            return "text/event-stream", list(map(_server_sent, chunks))
        else:
            return "application/json", [json.dumps(whole).encode()]
        return "application/vnd.amazon.eventstream", frames

    def log_message(self, *_):
        pass


def _server_sent(chunk):
    if isinstance(chunk, str):
        return f"data: {chunk}\n\n".encode()
    name = f"event: {chunk['type']}\n" if "type" in chunk else ""
    return f"{name}data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)


def _calls(say, number):
    return [(f"call_{number}_{name}", name, arguments) for name, arguments in say.tools.items()]


def chat(say, model, number):
    calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id_, name, arguments in _calls(say, number)
    ]
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": model}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 18}
    reason = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": say.text or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": reason}
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in _words(say.text))]
    deltas += [{"tool_calls": [{"index": index} | call]} for index, call in enumerate(calls)]
    choices = [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    chunk = head | {"object": "chat.completion.chunk"}
    chunks = [*(chunk | {"choices": [each]} for each in choices), chunk | {"choices": [], "usage": usage}]
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [*chunks, "[DONE]"]


def responses(say, model, number):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
    items = [message | {"content": [part]}] if say.text else []
    items += [
        {
            "type": "function_call",
            "id": f"fc_{id_}",
            "call_id": id_,
            "name": name,
            "arguments": json.dumps(given),
        }
        for id_, name, given in _calls(say, number)
    ]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": 18}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    chunks = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        at = {"output_index": index}
        begun = item | {"content": []} if "content" in item else item
        chunks.append({"type": "response.output_item.added", **at, "item": begun})
        if "content" in item:
            within = at | {"content_index": 0, "item_id": item["id"]}
            chunks.append({"type": "response.content_part.added", **within, "part": part | {"text": ""}})
            chunks += [
                {"type": "response.output_text.delta", **within, "delta": word} for word in _words(say.text)
            ]
        chunks.append({"type": "response.output_item.done", **at, "item": item})
    chunks.append({"type": "response.completed", "response": whole})
    return whole, [chunk | {"sequence_number": place} for place, chunk in enumerate(chunks)]


def messages(say, model, number):
    content = [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": id_, "name": name, "input": it} for id_, name, it in _calls(say, number)
    ]
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    reason = "tool_use" if say.tools else "end_turn"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    chunks = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}
    ]
    for index, block in enumerate(content):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in _words(say.text)]
        else:
            pieces = _words(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": it} for it in pieces]
        chunks.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        chunks += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        chunks.append({"type": "content_block_stop", "index": index})
    chunks += [
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return head | {"content": content, "stop_reason": reason, "usage": usage}, chunks


def gemini(say, model, number):
    def reply(parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}} | ending
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": f"gemini-{number}"}

    calls = [
        {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "c2ln"}
        for name, arguments in say.tools.items()
    ]
    chunks = [reply([{"text": word}]) for word in _words(say.text)]
    chunks.append(reply(calls or [{"text": ""}], finishReason="STOP"))
    return reply([{"text": say.text}] * bool(say.text) + calls, finishReason="STOP"), chunks


def converse(say, model, number):
    content = [{"text": say.text}] if say.text else []
    chunks = [{"messageStart": {"role": "assistant"}}]
    chunks += [
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": it}}} for it in _words(say.text)
    ]
    for index, (id_, name, arguments) in enumerate(_calls(say, number), 1):
        call, at = {"toolUseId": id_, "name": name}, {"contentBlockIndex": index}
        content.append({"toolUse": call | {"input": arguments}})
        chunks.append({"contentBlockStart": at | {"start": {"toolUse": call}}})
        chunks.append({"contentBlockDelta": at | {"delta": {"toolUse": {"input": json.dumps(arguments)}}}})
    ending = {"stopReason": "tool_use" if say.tools else "end_turn"}
    usage = {"usage": {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": 18}}
    whole = {"output": {"message": {"role": "assistant", "content": content}}} | ending | usage
    return whole, [*chunks, {"messageStop": ending}, {"metadata": usage}]


def embeddings(say, model, number):
    vector = [0.125, 0.625]
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    return {
        "object": "list",
        "model": model,
        "data": data,
        "embeddings": [{"values": vector}],
        "usage": usage,
    }, []


_APIS = {
    "(?i)embed": embeddings,
    "/chat/completions": chat,
    "/responses": responses,
    "/v1/messages|/invoke|awPredict": messages,
    "(?i)generateContent": gemini,
    "/converse": converse,
}
