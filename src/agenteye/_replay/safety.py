"""Tell what a reply asks the app to do, and which tools would really run if it did."""

import gc
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agenteye._base.encoding import text_of
from agenteye._model.messages.model import ToolCall, UnknownPart
from agenteye._model.messages.reading import items_of, read_parts
from agenteye._model.vocabulary import Event
from agenteye._record.scopes.calls import decorated_functions

# Items of OpenAI's Responses API that the app is to carry out, though they call no function.
_ACTIONS = "computer_call", "local_shell_call", "shell_call", "apply_patch_call", "mcp_approval_request"

# By a framework's class, the names of the tools for structured output or handoffs that an object stands for.
_FRAMEWORKS_OWN: dict[tuple[str, str], Callable[[Any], Iterable[object]]] = {
    ("agents.handoffs", "Handoff"): lambda it: [it.tool_name],
    ("pydantic_ai.tools", "ToolDefinition"): lambda it: [it.name] if it.kind == "output" else [],
    ("langchain.agents.structured_output", "OutputToolBinding"): lambda it: [it.tool.name],
    ("langchain_core.output_parsers.openai_tools", "JsonOutputKeyToolsParser"): lambda it: [it.key_name],
    ("langchain_core.output_parsers.openai_tools", "PydanticToolsParser"): lambda it: [
        tool.__name__ for tool in it.tools
    ],
    ("langchain_core.tools.structured", "StructuredTool"): lambda it: (
        [it.name] if "__handoff_destination" in (it.metadata or ()) else []
    ),
}


def asked_for(response: Event) -> Iterator[ToolCall]:
    """All that a reply asks the app to do."""
    others = [choice.get("content") for choice in items_of(response.get("other_choices"))]
    for part in (part for content in (response.get("content"), *others) for part in read_parts(content)):
        if type(part) is ToolCall:
            yield part
        elif type(part) is UnknownPart and part.block.get("type") in _ACTIONS:
            block = part.block
            name = block.get("name") or block["type"].removesuffix("_call")
            yield ToolCall(text_of(block.get("call_id", "")), name, block.get("action"))


def remote_servers(request: Event) -> list[str]:
    """The MCP servers whose tools the provider itself would call."""
    of_openai = [tool for tool in items_of(request.get("tools")) if tool.get("type") == "mcp"]
    servers = [*of_openai, *items_of(request.get("parameters", {}).get("mcp_servers"))]
    return [text_of(server.get("server_label") or server.get("name")) for server in servers]


def is_harmless(name: str) -> bool:
    """Whether a reply may ask for this tool: we answer for it, or it is a framework's own."""
    if functions := decorated_functions(name):
        return not _is_bypassed(functions)
    # A name proves nothing: an app's `transfer_to_savings` is no handoff. So we look for the objects.
    return any(name in names(it) for kind, names in _FRAMEWORKS_OWN.items() for it in _instances(*kind))


def _instances(module: str, class_name: str) -> list[Any]:
    kind = getattr(sys.modules.get(module), class_name, None)
    return [it for it in gc.get_referrers(kind) if type(it) is kind] if kind else []


def _is_bypassed(functions: list[Callable[..., Any]]) -> bool:
    """pydantic-ai's decorators keep a function and return it, so one of ours above them is never called."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(module.startswith("pydantic_ai.") for module in callers) and any(
        getattr(it, "function", None) in functions for it in _instances("pydantic_ai.tools", "Tool")
    )
