"""Write the message objects of provider clients and LangChain as they would be sent.

An agent's loop appends each reply to its history, and sends all of it again. The objects are read anew at
every call, since the caller may have changed them. They are known by their classes' modules, so that no
client is imported.
"""

from functools import lru_cache
from typing import Any

from orjson import Fragment

from agenteye._base.coercion import Converter
from agenteye._base.encoding import plain, to_json
from agenteye._base.memory import is_limited
from agenteye._model.vocabulary import Event

MESSAGE_FIELDS = ("messages", "system", "tools", "content")

# Clients by what they send of an object: the fields that were set, or all that have a value.
_SEND_WHAT_WAS_SET = ("anthropic.types.", "openai.types.", "litellm.types.", "groq.types.", "together.types.")
_SEND_ALL_VALUES = ("google.genai.types.", "cohere.", "mistralai.", "ollama.")
_LANGCHAIN_ROLES = {
    "SystemMessage": "system",
    "HumanMessage": "user",
    "AIMessage": "assistant",
    "ToolMessage": "tool",
    "FunctionMessage": "function",
}


def plain_as_sent(value: object) -> Any:
    """A deep copy, in JSON's types, of what one of the `MESSAGE_FIELDS` holds."""
    return plain(value, _converter_for)


def with_client_objects_encoded(event: Event) -> Event:
    """Copy an event, with JSON in place of the fields that may hold client objects."""
    if is_limited():  # A fragment's size cannot be measured.
        return event | {name: plain_as_sent(event[name]) for name in MESSAGE_FIELDS if name in event}
    return event | {
        name: Fragment(to_json(event[name], _converter_for)) for name in MESSAGE_FIELDS if name in event
    }


@lru_cache(maxsize=512)
def _converter_for(kind: type) -> Converter | None:
    if not hasattr(kind, "__pydantic_serializer__"):
        return None
    for base in kind.__mro__:
        module = f"{base.__module__}."
        if module.startswith(_SEND_WHAT_WAS_SET):
            return _as_request_part(kind)
        if module.startswith(_SEND_ALL_VALUES):
            return _with_all_values
        if module.startswith("langchain_core.messages.") and base.__name__ in _LANGCHAIN_ROLES:
            return _as_chat_message(_LANGCHAIN_ROLES[base.__name__])
        if module == "langchain_core.messages.chat.":
            return _as_chat_message(None)
    return None


def _as_request_part(kind: Any) -> Converter:
    """The fields that were set, less their helpers' own."""
    has_helper_fields = hasattr(kind, "__api_exclude__")

    def convert(model: Any) -> Any:
        exclude = model.__api_exclude__ if has_helper_fields else None
        return kind.__pydantic_serializer__.to_python(  # As model_dump() does, in half the time.
            model, by_alias=True, exclude_unset=True, exclude=exclude, warnings=False
        )

    return convert


def _with_all_values(model: Any) -> Any:
    return model.__pydantic_serializer__.to_python(
        model, mode="json", by_alias=False, exclude_none=True, warnings=False
    )


def _as_chat_message(role: str | None) -> Converter:
    """LangChain has no wire format of its own. This is OpenAI's, without the metadata that is never sent."""

    def convert(message: Any) -> Any:
        fields = message.__dict__
        sent = {"role": role or fields["role"], "content": fields["content"]}
        if role == "tool":
            sent["tool_call_id"] = fields["tool_call_id"]
            if fields.get("status") == "error":
                sent["is_error"] = True
        elif fields.get("name"):
            sent["name"] = fields["name"]
        if fields.get("tool_calls") or fields.get("invalid_tool_calls"):
            sent["tool_calls"] = list(map(_as_tool_call, fields["tool_calls"] + fields["invalid_tool_calls"]))
        return sent

    return convert


def _as_tool_call(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["args"] if isinstance(call["args"], str) else to_json(call["args"]).decode()
    return {"type": "function", "id": call["id"], "function": {"name": call["name"], "arguments": arguments}}
