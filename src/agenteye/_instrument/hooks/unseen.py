"""The ways to a model that pass the other hooks by. Using one gets a warning."""

from functools import partial
from types import ModuleType
from typing import Any

from agenteye._instrument.call import Call
from agenteye._instrument.hooks import Function, Patch
from agenteye._instrument.request import Request
from agenteye._instrument.routes import UNREAD, Route


def install(module: ModuleType, patch: Patch) -> None:
    for name, member in list(vars(module).items()):
        if name.endswith("ConnectionManager") and member.__module__ == module.__name__:
            patch(member, "__init__", partial(_announcing, "OpenAI over a websocket"))
        elif name == "AsyncLive":
            patch(member, "connect", partial(_announcing, "Gemini over a websocket"))
        elif name == "AioEndpoint":
            patch(member, "_do_get_response", _around_aiobotocore)


def pass_by(what: str) -> None:
    """Warn, and give a replay its chance to refuse."""
    Call(Request(Route(UNREAD, what, None, None), b"")).answer()


def _announcing(what: str, method: Function) -> Function:
    def announce(*args: Any, **kwargs: Any) -> Any:
        pass_by(what)
        return method(*args, **kwargs)

    return announce


def _around_aiobotocore(get_response: Function) -> Function:
    def announce(endpoint: Any, request: Any, operation: Any, *rest: Any) -> Any:
        if operation.service_model.service_name == "bedrock-runtime":
            pass_by("Bedrock through aiobotocore")
        return get_response(endpoint, request, operation, *rest)

    return announce
