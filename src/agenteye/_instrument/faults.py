"""Keep a fault of ours from the app."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from agenteye._base.interruptions import raise_if_interruption
from agenteye._base.log import warn

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def contained(function: Callable[Parameters, Result]) -> Callable[Parameters, Result | None]:
    """Log an exception, and return None in its place."""

    @wraps(function)
    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise_if_interruption(error)
            # Only the type is logged: the message may quote content.
            name, kind = function.__qualname__, type(error).__name__
            warn(name, "part of a model call is not recorded, as %s raised %s", name, kind)
            return None

    return run
