"""LangChain and LangGraph, as OpenInference traces them: a span has nothing but its name until it ends."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import dropwhile, islice

from agenteye._model.secrets import mask_evident_secrets
from agenteye._model.vocabulary import Event
from agenteye._spans import names
from agenteye._spans.conversation import tool_message
from agenteye._spans.dialects.dialect import NO_STEP, Revealed
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.foreign import as_dict
from agenteye._spans.outbound import text
from agenteye._spans.reading import Reading

_MODEL_CLASS = re.compile(r"(Azure)?Chat(\w*AI|Anthropic\w*|Bedrock\w*|Cohere|DeepSeek|Groq|LiteLLM|Ollama)")
_QUESTION = re.compile(r"""Interrupt\(value=(['"]?)(.*?)\1, (?:id|resumable)=""", re.DOTALL)
_NESTING = "langgraph_checkpoint_ns"
_WAIT_ID = "interrupt"  # An answer names no question. It is to all that its thread has open.


class LangChain(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        return library == "openinference.instrumentation.langchain"

    def kind(self, reading: Reading) -> str | None:
        kind = super().kind(reading)
        if kind == "agent":  # Anything with "agent" in its name gets this label, even a graph's reading.
            return "workflow" if reading.is_outermost else NO_STEP
        return kind

    def foresee(self, reading: Reading, asked: list[str]) -> Reading | None:
        if reading.span.name in asked:
            return replace(reading, kind="tool")
        return replace(reading, kind="model") if _MODEL_CLASS.fullmatch(reading.span.name) else None

    def reveals(self, reading: Reading, ancestors: Iterator[Reading]) -> dict[Reading, Revealed]:
        """A call in LangGraph names its node, whose parent is the graph, which a tool may have started."""
        if reading.kind in (None, NO_STEP):
            return {}
        name = as_dict(reading.span.json("metadata")).get("langgraph_node")
        match list(islice(dropwhile(lambda above: above.span.name != name, ancestors), 4)):
            case [node, graph, caller, tools] if not node.is_outermost and tools.span.name == "tools":
                return {graph: Revealed("workflow"), caller: Revealed("tool")}
            case [node, graph, *_] if not node.is_outermost:
                return {graph: Revealed("workflow")}
        return {}

    def human_events(self, reading: Reading) -> Iterator[tuple[int, Event]]:
        """A node asks with `interrupt()`, and a run that is given `Command(resume=...)` has the answer."""
        span = reading.span
        if reading.is_outermost and '"resume"' in (span.text("input.value") or ""):
            command = as_dict(span.json("input.value"))
            if "goto" in command and command.get("resume") is not None:
                answer = {"type": "human_input", "input_id": _WAIT_ID, "response": text(command["resume"])}
                yield span.start_ns + 1000, answer
        if asked := _QUESTION.search(str(self.exception(reading).get(names.EXCEPTION_MESSAGE))):
            metadata = as_dict(span.json("metadata"))
            # The exception passes through tools and inner graphs on its way to the outermost graph's node.
            if metadata.get("langgraph_node") == span.name and "|" not in str(metadata.get(_NESTING)):
                wait = {"type": "human_wait", "input_id": _WAIT_ID, "at_step": span.name}
                yield span.end_ns, wait | {"prompt": mask_evident_secrets(asked[2])}

    def tool_call_id(self, reading: Reading) -> str | None:
        found = super().tool_call_id(reading) or tool_message(reading.content("output")).get("tool_call_id")
        return found if isinstance(found, str) else None
