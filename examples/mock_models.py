"""A loopback stand-in for the Anthropic, OpenAI and Gemini APIs, so that the examples need no key.

Offered tools, the model calls the first one with {"city": "Paris"}. Given a tool's result, or no tools, it
answers in ten words. A conversation that says FAIL is refused with a 429, and a stream
that says STALL stops midway until the client hangs up. Asked to GRADE a text, it says whether that holds its
own answer in full. One that says SLOW is answered a tenth of a second late.
"""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from uuid import uuid4

ANSWER = "It is 18 degrees and sunny in Paris right now."
ARGUMENTS = {"city": "Paris"}
FRESH_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 20, 10


@contextmanager
def mock_models(chunk_seconds=0.0):
    """Serve on a free port, and yield the base URL. OpenAI's client wants `/v1` added to it."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.chunk_seconds = chunk_seconds
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "FAIL" in json.dumps(request):
            error = {"type": "rate_limit_error", "message": "too many requests"}
            return self.send(429, "application/json", [json.dumps({"type": "error", "error": error})])
        if "SLOW" in json.dumps(request):
            time.sleep(0.1)
        if self.path.endswith(":generateContent"):
            return self.send(200, "application/json", [json.dumps(gemini_reply(request))])
        build, stream = APIS[self.path.partition("?")[0]]
        reply = build(request["model"], tool_to_call(request), answer_to(request))
        if request.get("stream"):
            pieces = self.stalled(stream(reply)) if "STALL" in json.dumps(request) else stream(reply)
            return self.send(200, "text/event-stream", pieces, self.server.chunk_seconds)
        return self.send(200, "application/json", [json.dumps(reply)])

    def send(self, status, content_type, pieces, pause=0.0):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        try:
            for piece in pieces:
                self.wfile.write(piece.encode())
                time.sleep(pause)
        except ConnectionError:
            pass  # The client hung up.

    def stalled(self, pieces):
        yield from islice(pieces, 5)
        self.rfile.read(1)

    def log_message(self, *_):
        pass


def tool_to_call(request):
    last = json.dumps((request.get("messages") or request["input"])[-1])
    answered = any(mark in last for mark in ('"tool_result"', '"role": "tool"', '"function_call_output"'))
    if request.get("tools") and not answered:
        tool = request["tools"][0]
        return tool.get("function", tool)["name"]
    return None


def answer_to(request):
    asked = json.dumps(request)
    if "GRADE" in asked:
        return "yes" if ANSWER in asked else "no"
    return ANSWER


def words(text):
    first, *rest = text.split(" ")
    return [first, *(f" {word}" for word in rest)]


def new_id(prefix):
    return prefix + uuid4().hex[:16]


def anthropic_message(model, tool, answer):
    call = {"type": "tool_use", "id": new_id("toolu_"), "name": tool, "input": ARGUMENTS}
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [call if tool else {"type": "text", "text": answer}],
        "stop_reason": "tool_use" if tool else "end_turn",
        "usage": {
            "input_tokens": FRESH_TOKENS,
            "cache_read_input_tokens": CACHED_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def anthropic_stream(reply):
    def event(type_, **data):
        return f"event: {type_}\ndata: {json.dumps({'type': type_, **data})}\n\n"

    [block] = reply["content"]
    if block["type"] == "text":
        empty, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in words(block["text"])]
    else:
        empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)}]
    start = reply | {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
    yield event("message_start", message=start)
    yield event("content_block_start", index=0, content_block=block | empty)
    yield from (event("content_block_delta", index=0, delta=delta) for delta in deltas)
    yield event("content_block_stop", index=0)
    usage = {"output_tokens": OUTPUT_TOKENS}
    yield event("message_delta", delta={"stop_reason": reply["stop_reason"]}, usage=usage)
    yield event("message_stop")


def openai_usage(input_name, output_name):
    return {
        input_name: FRESH_TOKENS + CACHED_TOKENS,
        f"{input_name}_details": {"cached_tokens": CACHED_TOKENS},
        output_name: OUTPUT_TOKENS,
        "total_tokens": FRESH_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    }


def chat_completion(model, tool, answer):
    function = {"name": tool, "arguments": json.dumps(ARGUMENTS)}
    call = {"index": 0, "id": new_id("call_"), "type": "function", "function": function}
    message = {"role": "assistant"} | (
        {"content": None, "tool_calls": [call]} if tool else {"content": answer}
    )
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}],
        "usage": openai_usage("prompt_tokens", "completion_tokens"),
    }


def chat_stream(reply):
    def chunk(choices, usage=None):
        data = reply | {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return f"data: {json.dumps(data)}\n\n"

    [choice] = reply["choices"]
    text = choice["message"]["content"]
    for delta in (
        [{"role": "assistant", "content": word} for word in words(text)] if text else [choice["message"]]
    ):
        yield chunk([{"index": 0, "delta": delta}])
    yield chunk([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    yield chunk([], reply["usage"])
    yield "data: [DONE]\n\n"


def openai_response(model, tool, answer):
    call = {
        "type": "function_call",
        "call_id": new_id("call_"),
        "name": tool,
        "arguments": json.dumps(ARGUMENTS),
    }
    text = {"type": "output_text", "text": answer, "annotations": []}
    message = {"type": "message", "role": "assistant", "content": [text]}
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "completed",
        "output": [{"id": new_id("item_"), "status": "completed"} | (call if tool else message)],
        "usage": openai_usage("input_tokens", "output_tokens")
        | {"output_tokens_details": {"reasoning_tokens": 0}},
    }


def response_stream(reply):
    yield f"data: {json.dumps({'type': 'response.completed', 'sequence_number': 0, 'response': reply})}\n\n"


def gemini_reply(request):
    part = {"text": answer_to(request)}
    if request.get("tools") and "functionResponse" not in json.dumps(request["contents"][-1]):
        tool = request["tools"][0]["functionDeclarations"][0]
        part = {"functionCall": {"name": tool["name"], "args": ARGUMENTS}}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": FRESH_TOKENS + CACHED_TOKENS,
            "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
        },
    }


APIS = {
    "/v1/messages": (anthropic_message, anthropic_stream),
    "/v1/chat/completions": (chat_completion, chat_stream),
    "/v1/responses": (openai_response, response_stream),
}


if __name__ == "__main__":
    with mock_models(chunk_seconds=0.05) as url:
        print(url, flush=True)
        threading.Event().wait()
