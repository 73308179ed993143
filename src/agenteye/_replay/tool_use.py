"""Call a stand-in as the tool itself would be called, and compare its arguments with recorded ones."""

import inspect
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

from agenteye._base.encoding import plain
from agenteye._record.scopes.capturing import Arguments, Keywords, argument_namer, converter_for
from agenteye._record.scopes.decorator import is_kind
from agenteye._replay.matching import Difference, Matcher, shown
from agenteye._replay.recording import RecordedTool

Function = Callable[..., Any]
Outcome = tuple[Any, BaseException | None]  # A generator may yield items before it raises.

# What a framework hands to a tool differs from run to run.
_is_context = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|Injected\w+)\b"
).search


class ToolUse:
    """A call of a tool's function, which has not run."""

    def __init__(self, name: str, function: Function, args: Arguments, kwargs: Keywords) -> None:
        self.name, self.function = name, function
        parameters: dict[str, inspect.Parameter] = {}
        with suppress(ValueError):  # Some built-in functions have no signature.
            parameters.update(inspect.signature(function).parameters)
        given = argument_namer(function)(args, kwargs)
        self._contexts = {key for key, value in given.items() if _is_context(type(value).__name__)}
        self._contexts |= {key for key, each in parameters.items() if _is_context(str(each.annotation))}
        defaults = {key: each.default for key, each in parameters.items() if each.default is not each.empty}
        self._defaults = self._as_recorded(defaults)
        self.input = self._as_recorded(given)
        is_method = next(iter(parameters), None) in ("self", "cls")
        self.args, self.kwargs = args[is_method:], kwargs

    def __str__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.input.items())
        return shown(f"{self.name}({arguments})")

    def difference(self, tool: RecordedTool, matcher: Matcher, asked_keys: set[str]) -> Difference | None:
        """Uncaptured arguments are known from the reply, which lacks those that the app adds."""
        now = self._defaults | self.input
        if tool.input is not None:
            recorded = tool.input if isinstance(tool.input, dict) else {"input": tool.input}
            # A scope may have been given the model's arguments, and not all of the function's.
            keys = (recorded.keys() | asked_keys | self._defaults.keys()) - self._contexts
        elif tool.asked is not None and isinstance(tool.asked.arguments, dict):
            recorded = tool.asked.arguments
            keys = recorded.keys() | asked_keys
        else:
            return None
        if recorded and recorded.keys().isdisjoint(now) and len(self.input) == 1:
            [inner] = self.input.values()  # All the arguments, in one object.
            now = inner if isinstance(inner, dict) else now
        before = {key: value for key, value in (self._defaults | recorded).items() if key in keys}
        after = {key: value for key, value in now.items() if key in keys}
        if tool.input is None:
            before, after = {key: before.get(key) for key in after}, _as_asked(after, before)
        return matcher.of_values("its arguments change", before, after)

    def _as_recorded(self, arguments: Keywords) -> Keywords:
        kept: Keywords = plain({k: v for k, v in arguments.items() if k not in self._contexts}, converter_for)
        return kept


def _as_asked(given: Any, asked: Any, is_inner: bool = False) -> Any:
    """Without what a framework did to the model's arguments: it fills defaults in, and makes 5 into 5.0."""
    if isinstance(given, dict) and isinstance(asked, dict):
        keys = [key for key in given if key in asked or not is_inner]
        return {key: _as_asked(given[key], asked.get(key), is_inner=True) for key in keys}
    if isinstance(given, list) and isinstance(asked, list) and len(given) == len(asked):
        return [_as_asked(*pair, is_inner=True) for pair in zip(given, asked, strict=True)]
    return given


def _yielded(items: Any, error: BaseException | None) -> Iterator[Any]:
    yield from [items] if isinstance(items, str | dict) else items or ()
    if error is not None:
        raise error


def like(function: Function, outcome_of: Callable[[Arguments, Keywords], Outcome]) -> Function:
    """A function of the same kind, be that plain, a coroutine or a generator."""

    def call(*args: Any, **kwargs: Any) -> Any:
        result, error = outcome_of(args, kwargs)
        if error is not None:
            raise error
        return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from _yielded(*outcome_of(args, kwargs))

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        items, error = outcome_of(args, kwargs)
        for item in _yielded([it async for it in items] if inspect.isasyncgen(items) else items, error):
            yield item

    kinds: dict[Callable[[Any], bool], Function] = {
        inspect.iscoroutinefunction: call_async,
        inspect.isgeneratorfunction: generate,
        inspect.isasyncgenfunction: generate_async,
    }
    layers = function, inspect.unwrap(function)
    return next((kind for layer in layers for test, kind in kinds.items() if is_kind(test, layer)), call)
