"""Run a generator in its own place, one step at a time, so that its consumer stays outside."""

import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from types import AsyncGeneratorType, CoroutineType, GeneratorType, TracebackType
from typing import Any

from agenteye._record.scopes.surroundings import Surroundings


class Run:
    """The whole life of one generator or coroutine: in a scope of its own, or only in surroundings."""

    def __init__(
        self,
        scope: AbstractContextManager[object] | None,
        keep: Callable[[object], None] | None = None,
        inside: Surroundings | None = None,
    ) -> None:
        self._scope = scope
        self.keep = keep
        self.inside = inside or Surroundings()

    def __enter__(self) -> None:
        if self._scope is not None:
            with self.inside:
                self._scope.__enter__()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._scope is not None:
            with self.inside:
                self._scope.__exit__(kind, error, traceback)


# The types of results whose work has not run yet when a function returns them.
LAZY: frozenset[type] = frozenset((GeneratorType, AsyncGeneratorType, CoroutineType))

RunFor = Callable[[tuple[Any, ...], dict[str, Any]], Run]


def relay(function: Callable[..., Generator[Any, Any, Any]], run_for: RunFor) -> Callable[..., Any]:
    """Make a generator function that passes items, sends, throws and the result through."""

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        run = run_for(args, kwargs)
        with run:
            generator = function(*args, **kwargs)
            step: Callable[[Any], Any] = generator.send
            argument = None
            while True:
                try:
                    with run.inside:
                        item = step(argument)
                except StopIteration as stop:
                    return stop.value
                if run.keep is not None:
                    run.keep(item)
                try:
                    step, argument = generator.send, (yield item)
                except GeneratorExit:
                    with run.inside:
                        generator.close()
                    raise
                except BaseException as error:
                    step, argument = generator.throw, error

    return wrapper


def relay_async(function: Callable[..., AsyncGenerator[Any, Any]], run_for: RunFor) -> Callable[..., Any]:
    """`relay`, for an async generator function."""

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        run = run_for(args, kwargs)
        with run:
            generator = function(*args, **kwargs)
            step = _first_step(generator)
            while True:
                try:
                    with run.inside:
                        item = await step
                except StopAsyncIteration:
                    return
                if run.keep is not None:
                    run.keep(item)
                try:
                    step = generator.asend((yield item))
                except GeneratorExit:
                    with run.inside:
                        await generator.aclose()
                    raise
                except BaseException as error:
                    step = generator.athrow(error)

    return wrapper


def relay_started(work: Any, run: Run) -> Any:
    """Relay a generator or coroutine that already exists."""
    if type(work) is CoroutineType:
        return _await(work, run)
    return (relay if type(work) is GeneratorType else relay_async)(lambda: work, lambda *_: run)()


async def _await(coroutine: Awaitable[Any], run: Run) -> Any:
    with run, run.inside:
        result = await coroutine
        if run.keep is not None:
            run.keep(result)
        return result


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start a generator unknown to the event loop, which would otherwise race its wrapper to close it."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
