"""LangSmith's exporter, which puts whatever a run was given and returned where messages would be."""

from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from agenteye._model.genai import conversation
from agenteye._model.genai.dialects.dialect import KINDS, Dialect
from agenteye._model.genai.foreign import parsed
from agenteye._model.genai.tree import Node
from agenteye._model.messages import blocks

_RUN_TYPE = "langsmith.span.kind"
_GIVEN, _RETURNED = "gen_ai.prompt", "gen_ai.completion"


class LangSmith(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return _RUN_TYPE in keys

    def kind(self, node: Node) -> str | None:
        """Its operations mislead: filling in a prompt is a "chat", and a retrieval is "embeddings"."""
        return KINDS.get((node.span.text(_RUN_TYPE) or "").lower()) or super().kind(node)

    def input_messages(self, node: Node) -> list[Any]:
        match _body(node, _GIVEN):
            case {"messages": [[dict(), *_] as messages]} | {"messages": messages} | {"prompts": messages}:
                return blocks.messages(messages)  # LangChain's are in a batch of one.
            case {"input": messages} | {"contents": messages}:
                return blocks.messages(messages)
        return super().input_messages(node)

    def reply(self, node: Node) -> list[Any]:
        match _body(node, _RETURNED):
            case {"generations": [[{"message": answer} | {"text": answer}, *_], *_]}:
                return blocks.blocks(answer)
            case dict(body):
                return blocks.blocks(conversation.answer_in(body, otherwise=body))
        return super().reply(node)

    def tool_input(self, node: Node) -> Any:
        return _body(node, _GIVEN) or super().tool_input(node)

    def tool_output(self, node: Node) -> Any:
        match _body(node, _RETURNED):
            case {"output": output, **rest} if not rest:
                return output
            case body:
                return body or super().tool_output(node)


def _body(node: Node, key: str) -> Any:
    """It is sent as the bytes of a JSON object, which OTLP's readers give in base64."""
    value = node.span.attributes.get(key)
    if isinstance(value, str) and value.startswith("eyJ"):
        with suppress(ValueError):
            value = b64decode(value)
    return parsed(value.decode(errors="replace") if isinstance(value, bytes) else value)
