"""The texts that we take from an exception. The caller never saw them, so we mask the keys in them."""

from typing import Any

from agenteye._base.coercion import as_text
from agenteye._base.interruptions import raise_if_interruption
from agenteye._model.secrets import MASK, mask_evident_secrets


def as_error(value: Any) -> Any:
    """An exception as `Type: message`, since its string alone may be empty and so read as no failure."""
    if not issubclass(type(value), BaseException):
        return value
    name, message = type(value).__name__, message_of(value)
    return f"{name}: {message}" if message else name


def message_of(error: BaseException) -> str:
    try:
        return mask_evident_secrets(as_text(error))
    except RecursionError:  # The stack is nearly full.
        return MASK


def traceback_of(error: BaseException) -> str:
    try:
        from traceback import format_exception

        return mask_evident_secrets("".join(format_exception(error)))
    except Exception as failure:  # The stack is nearly full, or the exception's own code is broken.
        raise_if_interruption(failure)
        return type(error).__name__
