"""The replies of Ollama's own API, to `chat` and `generate`. A chunk has the same form as a whole one."""

from agenteye._model.messages import blocks
from agenteye._model.replies.stream import Data, Stream
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event


def is_reply(data: Data) -> bool:
    return type(data.get("done")) is bool and "model" in data and ("message" in data or "response" in data)


def read_reply(reply: Data) -> Event:
    stream = ReplyStream()
    stream.add(reply)
    return stream.fields()


class ReplyStream(Stream):
    """Its blocks are the thinking, the text, and each tool call, which comes whole."""

    def add(self, chunk: Data) -> None:
        self._reply = chunk
        message = chunk.get("message") or chunk
        self._append("thinking", "thinking", message.get("thinking"))
        self._append("text", "text", message.get("content") or message.get("response"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            block = blocks.tool_use(call.get("id"), function.get("name"), function.get("arguments"))
            self._blocks[len(self._blocks)] = block

    def fields(self) -> Event:
        reply = self._reply
        return {
            "model": reply.get("model"),
            "billed_by": "ollama",
            "stop_reason": reply.get("done_reason"),
            "input_tokens": count_of(reply.get("prompt_eval_count")),
            "output_tokens": count_of(reply.get("eval_count")),
            "role": "assistant",
            "content": [{"type": index} | block for index, block in self._joined_blocks().items()],
        }
