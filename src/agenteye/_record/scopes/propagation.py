"""Carry the current place into pools, callbacks and generators that run later."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from functools import update_wrapper, wraps
from typing import Any, TypeVar, cast

from agenteye._record.scopes.carrying import carrier, resume
from agenteye._record.scopes.decorator import is_kind
from agenteye._record.scopes.generators import LAZY, Run, relay, relay_async, relay_started
from agenteye._record.scopes.surroundings import Surroundings

Work = TypeVar("Work", bound=Callable[..., Any] | Iterable[Any] | AsyncIterable[Any] | Awaitable[Any])


def propagate(work: Work) -> Work:
    """Bind a function, generator or coroutine to the current place, wherever and whenever it runs.

    A bound plain function can be pickled if the function can, so process pools take it too.
    """
    here = Surroundings()
    if not callable(work):
        if type(work) not in LAZY:
            raise TypeError(
                f"propagate() takes a function, generator or coroutine, not {type(work).__name__}"
            )
        return cast(Work, relay_started(work, Run(None, inside=here)))

    def run_for(*_: object) -> Run:
        return Run(None, inside=here.copy())

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with here.copy():
            return await work(*args, **kwargs)

    if is_kind(inspect.iscoroutinefunction, work):
        return cast(Work, wraps(work)(call_async))
    if is_kind(inspect.isgeneratorfunction, work):
        return cast(Work, wraps(work)(relay(work, run_for)))
    if is_kind(inspect.isasyncgenfunction, work):
        return cast(Work, wraps(work)(relay_async(work, run_for)))
    return cast(Work, _BoundFunction(work, here))


class _BoundFunction:
    def __init__(self, function: Callable[..., Any], inside: Surroundings) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._inside = inside

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._inside.copy():
            result = self._function(*args, **kwargs)
        if type(result) in LAZY:  # As from `lambda: stream(question)`.
            return relay_started(result, Run(None, inside=self._inside.copy()))
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        with self._inside.copy():
            return _rebind, (self._function, carrier())


def _rebind(function: Callable[..., Any], carried: dict[str, Any]) -> _BoundFunction:
    with resume(carried):
        return _BoundFunction(function, Surroundings())
