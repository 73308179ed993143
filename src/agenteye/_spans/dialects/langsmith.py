"""LangSmith's exporter, which puts whatever a run was given and returned where messages would be."""

import re
from base64 import b64decode
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.replies.billing import read_usage
from agenteye._model.vocabulary import Event
from agenteye._spans import conversation, names
from agenteye._spans.bodies import add_from_body, add_from_reply
from agenteye._spans.dialects.dialect import KINDS, Dialect
from agenteye._spans.foreign import parsed
from agenteye._spans.reading import Reading

_RUN_TYPE = "langsmith.span.kind"
_GIVEN, _RETURNED = "gen_ai.prompt", "gen_ai.completion"
_TRACEBACK = "Traceback (most recent call last):"
_EXCEPTION_REPR = re.compile(r"""(?P<type>\w+)\((?P<quote>['"]?)(?P<message>.*)(?P=quote)\)\s*""", re.DOTALL)


class LangSmith(Dialect):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return _RUN_TYPE in keys

    def kind(self, reading: Reading) -> str | None:
        """Its operations mislead: filling in a prompt is a "chat", and a retrieval is "embeddings"."""
        run_type = (reading.span.text(_RUN_TYPE) or "").lower()
        if run_type == "chain" and reading.is_outermost:
            # Not a workflow, which needs a step inside: this span may end before its children are made.
            return "agent"
        return KINDS.get(run_type) or super().kind(reading)

    def agent_name(self, reading: Reading) -> str | None:
        return reading.span.name

    def goal(self, reading: Reading) -> str | None:
        return conversation.words_in(_body(reading, _GIVEN), "user")

    def summary(self, reading: Reading) -> str | None:
        return conversation.words_in(_body(reading, _RETURNED), "assistant")

    def response(self, reading: Reading) -> Event:
        """Its own attributes say nothing of cached tokens."""
        fields = super().response(reading)
        add_from_reply(fields, read_usage(reading.span.json("langsmith.metadata.usage_metadata")))
        add_from_body(fields, _body(reading, _RETURNED))
        return fields

    def input_messages(self, reading: Reading) -> list[Any]:
        match _body(reading, _GIVEN):
            case {"messages": [[dict(), *_] as messages]} | {"messages": messages} | {"prompts": messages}:
                return blocks.messages(messages)  # LangChain's are in a batch of one.
            case {"input": messages} | {"contents": messages}:
                return blocks.messages(messages)
        return super().input_messages(reading)

    def reply(self, reading: Reading) -> list[Any]:
        match _body(reading, _RETURNED):
            case {"generations": [[{"message": answer} | {"text": answer}, *_], *_]}:
                return blocks.blocks(answer)
            case dict(body):
                return blocks.blocks(conversation.answer_in(body, otherwise=body))
        return super().reply(reading)

    def tool_input(self, reading: Reading) -> Any:
        return _body(reading, _GIVEN) or super().tool_input(reading)

    def tool_output(self, reading: Reading) -> Any:
        match _body(reading, _RETURNED):
            case {"output": output, **rest} if not rest:
                return conversation.tool_result_in(output)
            case body:
                return body or super().tool_output(reading)

    def exception(self, reading: Reading) -> Mapping[str, Any]:
        """It records a plain `Exception`, whose text is the real one's `repr` and then its traceback."""
        raised = super().exception(reading)
        shown, heading, frames = str(raised.get(names.EXCEPTION_MESSAGE)).partition(_TRACEBACK)
        real = _EXCEPTION_REPR.fullmatch(shown)
        if real is None:
            return raised
        return {
            names.EXCEPTION_TYPE: real["type"],
            names.EXCEPTION_MESSAGE: real["message"],
            names.EXCEPTION_STACKTRACE: heading + frames or None,
        }


def _body(reading: Reading, key: str) -> Any:
    """It is sent as the bytes of a JSON object, which OTLP's readers give in base64."""
    value = reading.span.attributes.get(key)
    if isinstance(value, str) and value.startswith("eyJ"):
        with suppress(ValueError):
            value = b64decode(value)
    return parsed(value.decode(errors="replace") if isinstance(value, bytes) else value)
