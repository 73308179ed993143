"""Give a tool's recorded result the type that its function returns, or raise its recorded error."""

import dataclasses
import re
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints, is_typeddict
from uuid import UUID

from agenteye._base.encoding import text_of
from agenteye._model.vocabulary import Event
from agenteye._replay.matching import content_of
from agenteye._replay.recording import RecordedTool
from agenteye._replay.replies import literal
from agenteye._replay.tool_use import Outcome

_MADE_OF_TEXT = Decimal, Fraction, UUID, PurePath
_COLLECTIONS = list, set, frozenset, deque, tuple
_duration = re.compile(r"(?:(-?\d+) days?, )?(\d+):(\d+):([\d.]+)").fullmatch
_MISFIT = TypeError, ValueError, ArithmeticError


class NotRecorded(Exception):
    """Neither the tool's own events nor the conversation hold its result."""


def recorded_outcome(tool: RecordedTool, function: Callable[..., Any]) -> Outcome:
    """A value that does not fit the annotation is returned as it was recorded."""
    error, was_captured = _recorded_error(tool), "output" in (tool.closer or ())
    if error is not None and not was_captured:
        return None, error
    annotation = _hints(function).get("return", Any)
    value = deepcopy(_recorded_value(tool, annotation))  # The app may change it.
    with suppress(*_MISFIT):
        return _rebuilt(value, annotation), error
    return value if was_captured or tool.told is None else content_of(tool.told.content), error


def _recorded_error(tool: RecordedTool) -> BaseException | None:
    closer = tool.closer
    if closer is None:
        is_error = tool.told is not None and tool.told.is_error
        return _exception({"error": content_of(tool.told.content)}) if tool.told and is_error else None
    if closer.get("outcome") == "waiting":
        return _pause()
    if closer.get("outcome") == "cancelled" and "output" not in closer:
        return TimeoutError()  # Which is what the caller of `wait_for` saw.
    is_raised = "error_type" in closer or "output" not in closer
    return _exception(closer) if closer.get("error") and is_raised else None


def _recorded_value(tool: RecordedTool, annotation: Any) -> Any:
    if tool.closer and "output" in tool.closer:
        return tool.closer["output"]
    if annotation is NoneType or (tool.told is None and tool.closer and tool.input is not None):
        return None
    if tool.told is None:
        raise NotRecorded
    told = content_of(tool.told.content)
    if not isinstance(told, str):
        return told
    value = literal(told)
    if annotation is str and not (isinstance(value, str) and told.startswith('"')):
        return told
    return value


def _hints(owner: Any) -> dict[str, Any]:
    """A name that exists only for type checkers spoils its own annotation, and not the others."""
    unknown: dict[str, Any] = {}
    while True:
        try:
            return get_type_hints(owner, localns=unknown or None)
        except NameError as error:
            if not error.name or error.name in unknown:
                return {}
            unknown[error.name] = Any
        except (TypeError, AttributeError):
            return {}


def _rebuilt(value: Any, annotation: Any) -> Any:
    """Raise one of `_MISFIT` if the value is not of that type."""
    if meant := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
        return _rebuilt(value, meant)  # A NewType, or an alias.
    kind, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Annotated:
        return _rebuilt(value, inner[0])
    if kind in (Awaitable, Coroutine) and inner:
        return _rebuilt(value, inner[-1])
    if kind in (Union, UnionType):
        for member in inner:
            with suppress(*_MISFIT):
                return _rebuilt(value, member)
        raise TypeError
    if kind is Literal:
        return inner[[getattr(each, "value", each) for each in inner].index(value)]
    if kind is Any or not isinstance(kind, type):
        return value
    if issubclass(kind, Enum):
        return kind(value)
    if dataclasses.is_dataclass(kind) or hasattr(kind, "model_construct"):
        return _object(value, kind, inner)
    if type(value) is str and issubclass(kind, (date, time)):
        return kind.fromisoformat(value)
    if type(value) is str and kind is timedelta and (parts := _duration(value)):
        days, hours, minutes, seconds = map(float, parts.groups("0"))
        return timedelta(days, seconds, minutes=minutes, hours=hours)
    if type(value) is str and issubclass(kind, _MADE_OF_TEXT):
        return kind(value)
    if type(value) is dict and is_typeddict(kind):
        return {name: _field(item, _hints(kind).get(name, Any)) for name, item in value.items()}
    if type(value) is dict and issubclass(kind, Mapping):
        key, item = inner if len(inner) == 2 else (Any, Any)
        items = {_field(int(k) if key is int else k, key): _rebuilt(v, item) for k, v in value.items()}
        return kind(items) if kind in (Counter, OrderedDict) else items
    if type(value) in _COLLECTIONS and (
        issubclass(kind, _COLLECTIONS) or kind.__module__ == "collections.abc"
    ):
        return _collection(value, kind, inner)
    if kind is bytes and type(value) is str:
        value = literal(value)
    if not isinstance(value, (int, float) if kind is float else kind):
        raise TypeError
    return value


def _collection(items: Any, kind: Any, inner: tuple[Any, ...]) -> Any:
    if hasattr(kind, "_fields"):  # A named tuple.
        return kind(*map(_field, items, [_hints(kind).get(name, Any) for name in kind._fields]))
    if kind is tuple and inner and inner[-1] is not ...:
        return tuple(_rebuilt(*pair) for pair in zip(items, inner, strict=True))
    rebuilt = [_rebuilt(item, inner[0] if inner else Any) for item in items]
    return kind(rebuilt) if kind in _COLLECTIONS else rebuilt


def _object(value: Any, kind: Any, inner: tuple[Any, ...]) -> Any:
    """Validators and `__post_init__` have had their say already. A field that `repr` hid has its default."""
    if getattr(kind, "__pydantic_root_model__", False):
        return kind.model_construct(_rebuilt(value, kind.model_fields["root"].annotation))
    if type(value) is not dict:
        raise TypeError
    if hasattr(kind, "model_construct"):
        fields = kind.model_fields
        hints = {key: each.annotation for name, each in fields.items() for key in (name, each.alias)}
        needed = [{name, each.alias} for name, each in fields.items() if each.is_required() and each.repr]
        if any(keys.isdisjoint(value) for keys in needed):
            raise TypeError
        return kind.model_construct(
            **{name: _field(item, hints.get(name, Any)) for name, item in value.items()}
        )
    instance, hints = object.__new__(kind), _hints(kind)
    types = dict(zip(getattr(kind, "__parameters__", ()), inner, strict=False))  # Of a generic class.
    for each in dataclasses.fields(kind):
        if each.name in value:
            item = _field(value[each.name], _filled(hints.get(each.name, Any), types))
        elif each.default_factory is not dataclasses.MISSING:
            item = each.default_factory()
        elif each.default is dataclasses.MISSING and each.repr:
            raise TypeError
        else:
            item = None if each.default is dataclasses.MISSING else each.default
        object.__setattr__(instance, each.name, item)
    return instance


def _filled(hint: Any, types: dict[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return types.get(hint, Any)
    variables = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(types.get(each, Any) for each in variables)] if variables else hint


def _field(value: Any, annotation: Any) -> Any:
    """A field may be masked, or not be what its annotation says. A literal tells classes apart."""
    try:
        return _rebuilt(value, annotation)
    except _MISFIT:
        if get_origin(annotation) is Literal:
            raise
        return value


def _exception(closer: Event) -> BaseException:
    """Of the recorded class if that is loaded, and with the recorded message."""
    text = text_of(closer["error"])
    named = re.match(r"[A-Z]\w*(?:Error|Exception)(?=: |$)", text)
    name = closer.get("error_type") or (named[0] if named else "Exception")
    message = "" if text == name else text.removeprefix(f"{name}: ")
    namesakes = [kind for kind in _classes_under(BaseException) if kind.__name__ == name]
    traceback = text_of(closer.get("traceback", ""))
    kind = max(
        namesakes,
        key=lambda each: (
            f"\n{each.__module__}.{each.__qualname__}" in traceback,
            each.__module__ == "builtins",
        ),
        default=Exception,
    )
    number = re.fullmatch(r"\[Errno (\d+)\] (.*)", message)
    for arguments in (int(number[1]), number[2]) if number else (), (message,), (literal(message),):
        with suppress(Exception):  # Its constructor may want anything.
            if namesakes and str(error := kind(*arguments)) == message:
                return error
    members = {"__init__": BaseException.__init__, "__str__": lambda _: message}
    stand_in: BaseException = type(name, (kind,), members | {"__module__": kind.__module__})(message)
    return stand_in


def _classes_under(base: type[BaseException]) -> Iterator[type[BaseException]]:
    yield base
    for kind in type.__subclasses__(base):
        yield from _classes_under(kind)


def _pause() -> BaseException:
    """How the framework around a tool is told to wait for a person."""
    if langgraph := sys.modules.get("langgraph.types"):
        try:
            langgraph.interrupt(None)
        except Exception as error:  # Another one than this says that no graph is running.
            if type(error).__name__ == "GraphInterrupt":
                return error
    return _exception({"error": "ApprovalRequired", "error_type": "ApprovalRequired"})
