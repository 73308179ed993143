"""Keep real tools from running: those that a reply asks for, and those called outside the replay's block."""

import gc
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from agenteye._base.encoding import text_of
from agenteye._base.errors import Diverged
from agenteye._instrument import call as calls
from agenteye._instrument.switch import Instrumentation
from agenteye._model.messages.model import ToolCall, UnknownPart
from agenteye._model.messages.reading import items_of, read_parts
from agenteye._model.vocabulary import Event
from agenteye._record import recorder
from agenteye._record.listener import Interceptor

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


def frameworks_own_tools() -> set[object]:
    """A name proves nothing: an app's `transfer_to_savings` is no handoff. So we look for the objects."""
    loaded = {
        getattr(sys.modules.get(module), name, None): key for key in _FRAMEWORKS_OWN for module, name in [key]
    }
    loaded.pop(None, None)
    names: set[object] = set()
    for candidate in gc.get_referrers(*loaded) if loaded else ():
        if key := loaded.get(type(candidate)):
            names.update(_FRAMEWORKS_OWN[key](candidate))
    return names


def is_bypassed(functions: list[Callable[..., Any]]) -> bool:
    """pydantic-ai's decorators keep a function and return it, so one of ours above them is never called."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if not any(module.startswith("pydantic_ai.") for module in callers):
        return False
    kind = sys.modules["pydantic_ai.tools"].Tool
    return any(
        type(it) is kind and getattr(it, "function", None) in functions for it in gc.get_referrers(kind)
    )


class Guard:
    """Stands where a replay would, and refuses what `reason` gives a reason for."""

    def __init__(self, reason: Callable[[], str | None]) -> None:
        self._reason = reason

    def stand_in(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        self.enter_tool(name)
        return function

    def enter_tool(self, name: str) -> None:
        if reason := self._reason():
            raise Diverged(f"The tool {name} was not run, since it was called {reason}.")

    def relabel(self, event: Event) -> Event:
        replay = begun_in()
        return event if replay is None else replay.relabel(event)

    def refuse_call(self, call: calls.Call) -> NoReturn:
        raise Diverged(f"A model call was not sent, since it was made {self._reason()}.")


@contextmanager
def refusing_all(reason: str) -> Iterator[None]:
    earlier = recorder.interceptor, calls.responder
    with _refuse_all(reason):
        try:
            yield
        finally:
            recorder.interceptor, calls.responder = earlier


def _refuse_all(reason: str) -> Instrumentation:
    recorder.interceptor = guard = Guard(lambda: reason)
    calls.responder = guard.refuse_call
    return Instrumentation()


class ForWorkers:
    """Refuses all tools and model calls in the process where it is unpickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _start_in_worker, ()


def _start_in_worker() -> ForWorkers:
    _refuse_all("in a worker process of a replay, where the recording is not")
    return ForWorkers()


# Work that a replay began may outlive its block. Tasks copy this variable, and threads are noted at the end.
REPLAY_HERE: ContextVar[Interceptor | None] = ContextVar("agenteye-replay", default=None)
_left_running: WeakKeyDictionary[threading.Thread, Interceptor] = WeakKeyDictionary()


def begun_in() -> Interceptor | None:
    return REPLAY_HERE.get() or _left_running.get(threading.current_thread())


AFTERWARDS = Guard(lambda: "by work that outlived the block of its replay" if begun_in() else None)


def busy_threads(but: Iterable[threading.Thread] = ()) -> list[threading.Thread]:
    """Not ours, and not a pool's workers that wait for a job, which may come from anyone."""
    time.sleep(0.001)  # Lets a worker take up the job that it has just been given.
    frames = sys._current_frames()

    def is_idle(thread: threading.Thread) -> bool:
        frame = frames.get(thread.ident or 0)
        if frame is not None and frame.f_code is threading.Condition.wait.__code__:
            frame = frame.f_back
        return frame is None or frame.f_code.co_qualname in ("_worker", "Queue.get")

    threads = set(threading.enumerate()).difference(but)
    return [thread for thread in threads if not thread.name.startswith("agenteye") and not is_idle(thread)]


def keep_guarding(threads: Iterable[threading.Thread], replay: Interceptor) -> None:
    _left_running.update(dict.fromkeys(threads, replay))
