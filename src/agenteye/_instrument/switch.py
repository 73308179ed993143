"""Put the hooks into the libraries, and take them out again."""

from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from inspect import iscoroutinefunction, signature
from threading import RLock
from types import ModuleType
from typing import Any, Self

from agenteye._base.log import warn
from agenteye._instrument import announced, deferred, tools, turns
from agenteye._instrument.faults import contained
from agenteye._instrument.hooks import Function
from agenteye._instrument.imports import ImportWatcher
from agenteye._model.vocabulary import Event
from agenteye._record import recorder
from agenteye._record.place import Place
from agenteye._record.workers import call_in_workers

# By a library's module, the file in `hooks/` that patches it.
_HOOKS = {
    "httpx": "httpx",
    "httpx2": "httpx",
    "botocore.endpoint": "botocore",
    "google.genai._api_client": "genai",
    "aiobotocore.endpoint": "unseen",
    "google.genai.live": "unseen",
    "openai.resources.beta.realtime.realtime": "unseen",
    "openai.resources.beta.responses.responses": "unseen",
    "openai.resources.live.live": "unseen",
    "openai.resources.realtime.realtime": "unseen",
    "openai.resources.responses.responses": "unseen",
}

_users: set["Instrumentation"] = set()
_switching = RLock()
_hooks: "_Hooks | None" = None
_are_kept = False


class Instrumentation:
    """What `instrument()` returns. As a `with` block, it is undone at the end."""

    def __init__(self) -> None:
        with _switching:
            _users.add(self)
            _switch()

    def undo(self) -> None:
        """Stop recording new calls, unless another `instrument()` still holds."""
        with _switching:
            _users.discard(self)
            _switch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def keep_hooks() -> None:
    """Have the hooks in place for good, for a replay's sake. They record only while `instrument()` holds."""
    global _are_kept
    with _switching:
        _are_kept = True
        _switch()


def _switch() -> None:
    global _hooks
    if _users or _are_kept:
        _hooks = _hooks or _Hooks()
    elif _hooks:
        _hooks.remove()
        _hooks = None
    recorder.watcher = _hooks if _users else None
    call_in_workers(Instrumentation, is_on=bool(_users))
    if not _users:
        deferred.flush()


class _Hooks:
    """The patches that are in place. It is also the recorder's `Watcher`."""

    def __init__(self) -> None:
        self._patches: dict[tuple[type, str], tuple[Function, Function]] = {}  # Each original, and ours.
        self._imports = ImportWatcher(_HOOKS, self._install)
        self._imports.start()

    def remove(self) -> None:
        self._imports.stop()
        for (owner, name), (original, ours) in self._patches.items():
            if vars(owner).get(name) is ours:
                setattr(owner, name, original)
        self._patches.clear()

    @contained
    def takes(
        self, event: Event, custom: Mapping[str, Any], place: Place | None, span_ids: dict[str, str] | None
    ) -> bool:
        if event["type"] == "tool_use":
            tools.note_recorded(event)
        elif (
            event["timestamp"] is not None
        ):  # Made from a span. The bridge knows which of those are ours too.
            if event["type"] == "human_wait":
                tools.note_held_back(event)
        elif event["type"] == "model_request":
            announced.note_request(event, custom, place, span_ids)
        elif event["type"] == "model_response":
            return announced.takes_response(event, custom, span_ids)
        return False

    @contained
    def place_of_tool(self, name: str, scope: Place | None) -> Place | None:
        return turns.turn_that_asked_for(name, scope)

    def flush(self) -> None:
        deferred.flush()

    def _install(self, name: str, module: ModuleType) -> None:
        try:
            import_module(f"agenteye._instrument.hooks.{_HOOKS[name]}").install(module, self._patch)
        except Exception as error:
            warn(name, "instrument() cannot hook this version of %s, and misses its calls: %r", name, error)

    def _patch(self, owner: type, name: str, wrap: Callable[[Function], Function]) -> None:
        key = owner, name
        if key in self._patches:  # httpx2 can be imported as httpx.
            return
        original = getattr(owner, name)
        wrapped = wrap(original)
        _check_signature(original, wrapped)

        # If another library has patched over ours, that cannot be taken out, and so lets calls through.
        def call(*args: Any, **kwargs: Any) -> Any:
            return (wrapped if key in self._patches else original)(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        ours = wraps(original)(call_async if iscoroutinefunction(original) else call)
        self._patches[key] = original, ours
        setattr(owner, name, ours)


def _check_signature(original: Function, wrapped: Function) -> None:
    """Raise if a private method has gained a parameter that our hook would not take."""
    parameters = signature(original).parameters.values()
    positional = [None for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    signature(wrapped).bind(
        *positional, **{each.name: None for each in parameters if each.kind is each.KEYWORD_ONLY}
    )
