"""Read the definitions of the tools that a request offers."""

from collections.abc import Iterator, Mapping
from typing import Any

from agenteye._model.messages.reading import items_of, parse_arguments

_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


def read_tools(tools: object) -> list[dict[str, Any]]:
    """Each definition as `{type, name, description, parameters}`, with whatever else it holds."""
    return [_flat(tool) for item in items_of(tools) for tool in _declared(parse_arguments(item))]


def _declared(item: object) -> Iterator[Mapping[str, Any]]:
    match item:
        case {"function": dict(tool)} | {"toolSpec": dict(tool)}:
            yield tool
        case {"function_declarations": [*some]} | {"functionDeclarations": [*some]} | {"tools": [*some]}:
            for tool in some:
                yield from _declared(tool)
        case {"cachePoint": _}:
            pass
        case Mapping():
            yield item
        case _:
            yield {"description": item}


def _flat(tool: Mapping[str, Any]) -> dict[str, Any]:
    flat = {"type": "function", **tool}
    for key in _SCHEMA_KEYS:
        if (schema := flat.pop(key, None)) is not None:
            is_wrapped = isinstance(schema, dict) and schema.keys() == {"json"}  # As Bedrock has it.
            flat["parameters"] = schema["json"] if is_wrapped else schema
    return flat
