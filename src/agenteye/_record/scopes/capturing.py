"""What `capture=True` records of a call."""

import inspect
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from io import StringIO
from typing import Any

from orjson import JSONEncodeError

from agenteye._base.coercion import Converter, coerce
from agenteye._base.encoding import OPTIONS, encoder, plain
from agenteye._record import recorder, settings

# A generator may never end.
MOST_ITEMS = 10_000
MOST_CHARACTERS = 1_000_000

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

_SCALARS = frozenset({str, int, float, bool, type(None)})


class Items(list[Any]):
    """What a generator has yielded."""

    def keep(self, item: object) -> None:
        if len(self) <= MOST_ITEMS:
            self.append(plain(item, converter_for) if len(self) < MOST_ITEMS else "…[more items]")


class Answer(Items):
    """What an agent's generator has yielded. If that is all text, it is one text."""

    def __init__(self) -> None:
        self._text: StringIO | None = StringIO()

    def keep(self, item: object) -> None:
        super().keep(item)
        if not isinstance(item, str | None):  # A client's stream has chunks whose text is None.
            self._text = None
        elif item and self._text and self._text.tell() <= MOST_CHARACTERS:
            self._text.write(item)

    def whole(self) -> str | list[Any]:
        text = self._text.getvalue() if self._text else ""
        return text + "…[more text]" if len(text) > MOST_CHARACTERS else text or list(self)


def structured(value: Any) -> Any:
    """The value, with each dataclass and pydantic model in it as the dict of what its `repr` shows."""
    if type(value) in _SCALARS:
        return value
    try:
        encoder()(value, None, OPTIONS)
    except (JSONEncodeError, MemoryError):
        config = settings.current()
        if config.record_content and (config.enabled or recorder.divert):
            return coerce(value, set(), converter_for)
    return value


@lru_cache(maxsize=512)
def converter_for(kind: type) -> Converter | None:
    """A `repr` that the class's author wrote may hide anything, so such an object is written as that text."""
    if kind in (set, frozenset, deque):
        return list
    owner = next(base for base in kind.__mro__ if "__repr__" in vars(base))
    if hasattr(kind, "__repr_args__"):
        return _fields_of_model if owner.__module__.startswith("pydantic.") else repr
    if not hasattr(kind, "__dataclass_fields__"):
        return None
    if "__create_fn__" not in getattr(inspect.unwrap(owner.__repr__), "__qualname__", ""):
        return repr
    from dataclasses import fields  # Here, to keep `import agenteye` quick.

    names = [field.name for field in fields(owner) if field.repr]
    return lambda value: {name: getattr(value, name) for name in names}


def _fields_of_model(model: Any) -> Any:
    shown = dict(model.__repr_args__())
    return shown["root"] if getattr(type(model), "__pydantic_root_model__", False) else shown


def argument_namer(function: Callable[..., Any]) -> Callable[[Arguments, Keywords], Keywords]:
    """Name what a call passed, without `self`. `Signature.bind` would cost more than the whole scope."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    skipped = int(names[:1] in (["self"], ["cls"]))
    shown = names[skipped:]

    def name_arguments(args: Arguments, kwargs: Keywords) -> Keywords:
        arguments = dict(zip(shown, args[skipped:], strict=False))
        if len(args) > len(names):
            arguments[rest] = list(args[len(names) :])
        return arguments | kwargs

    return name_arguments
