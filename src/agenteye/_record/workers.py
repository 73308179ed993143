"""Carry settings into spawn and forkserver workers, without changing the host's environment.

`multiprocessing` copies the private `_config` of the current process into each new one, by pickle.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from agenteye._model.vocabulary import Event
from agenteye._record import settings

Configure = Callable[..., None]
Arguments = Callable[[], tuple[Any, ...]]  # Asked as each worker is started.


def hand_down_settings(configure: Configure) -> None:
    """Have each new worker call `configure` with the settings that hold when the worker is started."""
    call_in_workers(_apply_in_worker, partial(_settings_now, configure))


def call_in_workers(
    function: Callable[..., object], arguments: Arguments = tuple, is_on: bool = True
) -> None:
    """Have each new worker, and each of its own, call the function first of all."""
    import multiprocessing

    config = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    config[f"agenteye.{function.__name__}"] = _InheritedCall(function, arguments) if is_on else None


class _InheritedCall(NamedTuple):
    """It is made where it is unpickled."""

    function: Callable[..., object]
    arguments: Arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _call_in_worker, (self.function, self.arguments, *self.arguments())


def _call_in_worker(function: Callable[..., object], arguments: Arguments, *given: object) -> _InheritedCall:
    function(*given)
    return _InheritedCall(function, arguments)


def _settings_now(configure: Configure) -> tuple[Any, ...]:
    import pickle

    config = settings.current()
    named = settings.named | {"base_dir": config.base_dir, "environment": config.environment}
    redact = None
    if named.pop("redact", None):
        redact = b""
        with suppress(Exception):  # A lambda or a closure.
            redact = pickle.dumps(config.redact)
    return configure, named, redact


def _apply_in_worker(configure: Configure, named: dict[str, Any], redact: bytes | None) -> None:
    import pickle

    if redact is not None:
        try:
            named["redact"] = pickle.loads(redact)
        except Exception:
            # The worker may have configured the same function again, while it imported the main module.
            named["redact"] = settings.named.get("redact", _redactor_left_behind)
    configure(**named)


def _redactor_left_behind(event: Event) -> Event:
    raise RedactorNotPicklable


class RedactorNotPicklable(Exception):
    """Only a function defined at the top of a module can reach a spawned worker."""
