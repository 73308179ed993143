"""The lines of a batch's output, which wrap a reply or say why there is none."""

from collections.abc import Callable

from agenteye._model.replies.stream import Data
from agenteye._model.vocabulary import Event


def is_line(data: Data) -> bool:
    return "custom_id" in data and ("response" in data or "result" in data)


def read_line(line: Data, read_reply: Callable[[Data], Event]) -> Event:
    """OpenAI's or Anthropic's. A request that failed or expired is not billed."""
    match line:
        case {"response": {"status_code": 200, "body": dict(reply)}} | {"result": {"message": dict(reply)}}:
            return read_reply(reply) | {"service_tier": "batch"}
        case (
            {"error": {"message": why}}
            | {"response": {"body": {"error": {"message": why}}}}
            | {"result": {"error": {"error": {"message": why}}} | {"type": why}}
        ):
            return {"error": why, "cost_usd": 0.0}
    raise TypeError("the line is of no known shape")
