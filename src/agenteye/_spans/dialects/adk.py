"""Google's Agent Development Kit, by its own spans or OpenInference's."""

from collections.abc import Collection
from typing import Any

from agenteye._model.vocabulary import Event
from agenteye._spans.dialects.dialect import NO_STEP, Dialect
from agenteye._spans.dialects.openinference import OpenInference
from agenteye._spans.foreign import as_dict
from agenteye._spans.reading import Reading

_AGENT_RUN = "agent_run ["


class GoogleADK(OpenInference):
    def claims(self, library: str, keys: Collection[str]) -> bool:
        if library in ("gcp.vertex.agent", "openinference.instrumentation.google_adk"):
            return True
        return any(key.startswith("gcp.vertex.agent.") for key in keys)

    def kind(self, reading: Reading) -> str | None:
        name = reading.span.name
        if name.startswith("execute_tool (merged"):
            return NO_STEP  # It joins the results of parallel calls, each of which has its own span.
        if name.startswith(_AGENT_RUN):
            return "agent"
        if name == "invocation" or name.startswith("invocation ["):
            return "workflow"
        return Dialect.kind(self, reading) or ("model" if name == "call_llm" else None)

    def may_become_model(self, reading: Reading) -> bool:
        return reading.span.name.startswith("generate_content")

    def agent_name(self, reading: Reading) -> str | None:
        name = reading.span.name
        if name.startswith(_AGENT_RUN):
            return name.removeprefix(_AGENT_RUN).removesuffix("]")
        return None if name.startswith("invocation") else Dialect.agent_name(self, reading)

    def tool_output(self, reading: Reading) -> Any:
        returned = super().tool_output(reading)
        match returned:
            case {"id": _, "name": _, "response": response}:
                return response
        return returned

    def ending(self, reading: Reading) -> Event:
        ending = super().ending(reading)
        if ending.get("error_type") == "TOOL_ERROR":  # The tool returned its error, and raised none.
            reason = as_dict(self.tool_output(reading)).get("error")
            if reason:
                ending["error"] = f"TOOL_ERROR: {reason}"
        return ending
