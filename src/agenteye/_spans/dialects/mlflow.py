"""MLflow's tracing, which encodes every attribute as JSON."""

from collections.abc import Collection
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import Event
from agenteye._spans.bodies import add_from_body
from agenteye._spans.dialects.dialect import Dialect
from agenteye._spans.foreign import as_dict, unquoted
from agenteye._spans.reading import Reading
from agenteye._spans.spellings import COUNTS, METADATA

# Where its integrations put what the other libraries have an attribute for.
_PLAIN_NAMES = ("model", "tool_call_id")


class MLflow(Dialect):
    outermost_is_run = True

    def claims(self, library: str, keys: Collection[str]) -> bool:
        """It marks other libraries' spans too, but gives them no inputs."""
        return library.startswith("mlflow.") or "mlflow.spanInputs" in keys

    def facts(self, reading: Reading) -> dict[str, str]:
        span = reading.span
        facts = unquoted({name: span.text(name) or "" for name in _PLAIN_NAMES} | super().facts(reading))
        if thread_id := as_dict(span.json(METADATA)).get("thread_id"):
            facts.setdefault("session", str(thread_id))
        return facts

    def kind(self, reading: Reading) -> str | None:
        return "model" if reading.facts.get("label") == "CHAT_MODEL" else super().kind(reading)

    def may_become_model(self, reading: Reading) -> bool:
        return "label" not in reading.facts

    def response(self, reading: Reading) -> Event:
        fields, usage = super().response(reading), as_dict(reading.span.json("mlflow.chat.tokenUsage"))
        for name in COUNTS:
            if (count := count_of(usage.get(name))) is not None:
                fields[name] = count
        add_from_body(fields, reading.content("output"))
        return fields

    def reply(self, reading: Reading) -> list[Any]:
        returned = reading.content("output")
        return blocks.blocks(returned) if isinstance(returned, str) else super().reply(reading)
