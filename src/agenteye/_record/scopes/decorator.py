"""Scopes that also wrap functions."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from types import CoroutineType
from typing import Any, TypeVar, cast

from agenteye._base.coercion import as_id
from agenteye._model.vocabulary import refuse_reserved
from agenteye._record import recorder
from agenteye._record.scopes.block import Block
from agenteye._record.scopes.capturing import Arguments, Items, Keywords, argument_namer, structured
from agenteye._record.scopes.generators import LAZY, Run, relay, relay_async, relay_started
from agenteye._record.scopes.scope import Scope
from agenteye._record.scopes.surroundings import Surroundings

Function = TypeVar("Function", bound=Callable[..., Any])

_GENERATOR_TESTS = inspect.isgeneratorfunction, inspect.isasyncgenfunction


class NamedScope(Scope):
    """An agent, a tool or a hook."""

    output: Any = None
    """The result, for the closing event."""

    _name: str | None = None
    _input: Any = None
    _capture: bool
    _is_decorator = False
    _kept_as: Callable[[], Any] = Items  # A tool's items stay apart: they may be lines, or names of files.

    def __call__(self, function: Function) -> Function:
        """Run each call of the function in a copy of this scope."""
        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(self(function.__func__)))
        if isinstance(function, type):
            raise TypeError(f"a scope decorates a function or method, not the class {function.__name__}")
        # Under another decorator, a coroutine or generator function looks plain, and returns before its work.
        lazy = LAZY if any(test(inspect.unwrap(function)) for test in _GENERATOR_TESTS) else {CoroutineType}
        kind, capture = type(self), self._capture
        name = self._name or getattr(function, "__name__", type(function).__name__)
        template = vars(self) | {"_name": name, "_is_decorator": True}
        intercepted = self._intercepted(name, function)
        name_arguments = argument_namer(function) if capture else None

        def scope_for(args: Arguments, kwargs: Keywords) -> NamedScope:
            scope = object.__new__(kind)
            scope.__dict__ = template.copy()
            if name_arguments is not None:
                scope._input = structured(name_arguments(args, kwargs))
            return scope

        def run_for(args: Arguments, kwargs: Keywords) -> Run:
            scope = scope_for(args, kwargs)
            return Run(scope, scope._keep_item if capture else None)

        def call(*args: Any, **kwargs: Any) -> Any:
            with scope_for(args, kwargs) as scope:
                result = (intercepted if recorder.find_interceptor else function)(*args, **kwargs)
                if type(result) in lazy:
                    return scope._stay_open_for(result)
                if capture:
                    scope._keep_result(result)
                return result

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with scope_for(args, kwargs) as scope:
                result = await (intercepted if recorder.find_interceptor else function)(*args, **kwargs)
                if capture:
                    scope._keep_result(result)
                return result

        wrapper: Callable[..., Any] = call
        if is_kind(inspect.iscoroutinefunction, function):
            wrapper = call_async
        elif is_kind(inspect.isgeneratorfunction, function):
            wrapper = relay(intercepted, run_for)
        elif is_kind(inspect.isasyncgenfunction, function):
            wrapper = relay_async(intercepted, run_for)
        return cast(Function, wraps(function)(wrapper))

    def _intercepted(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, or one that lets a replay answer for it."""
        return function

    def _named(self, name: Any) -> Any:
        """Take the name. Under a bare `@tool` it is the function, which is then wrapped."""
        if self._fields:
            refuse_reserved(self._fields, shared=True)
        if type(name) is not str and (callable(name) or isinstance(name, classmethod)):
            return self(name)
        self._name = None if name is None else as_id(name)
        return self

    def _stay_open_for(self, work: object) -> Any:
        """Step out of the open scope, and have it close when the work ends."""
        place, inside, ending = self._place, Surroundings(), ExitStack()
        Block.__exit__(self, None, None, None)

        def close(*exception: Any) -> None:
            assert place is not None
            self._move_to(place, traced=False)
            self.__exit__(*exception)

        ending.push(close)
        keep = self._keep_result if type(work) is CoroutineType else self._keep_item
        return relay_started(work, Run(ending, keep if self._capture else None, inside))

    def _required_name(self) -> str:
        if self._name is None:
            raise TypeError("a scope needs a name, unless it decorates a function")
        return self._name

    def _keep_result(self, result: object) -> None:
        self.output = structured(result)

    def _keep_item(self, item: object) -> None:
        if self.output is None:
            self.output = self._kept_as()
        self.output.keep(item)


def is_kind(test: Callable[[Any], bool], function: Callable[..., Any]) -> bool:
    """Apply one of `inspect`'s tests to a function, or to an object that is called like one."""
    return test(function) or test(type(function).__call__)
