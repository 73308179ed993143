"""What `capture=True` records of a call."""

import inspect
from collections.abc import Callable
from typing import Any

from agenteye._base.encoding import plain

MOST_ITEMS = 10_000  # A generator may never end.

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


def keep_item(items: list[Any], item: object) -> None:
    if len(items) <= MOST_ITEMS:
        items.append(plain(item) if len(items) < MOST_ITEMS else "…[more items]")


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
