"""Carry settings into spawn and forkserver workers, without changing the host's environment.

`multiprocessing` copies the private `_config` of the current process into each new one, by pickle.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from agenteye._model.vocabulary import Event
from agenteye._record import settings

Configure = Callable[..., None]


def hand_down_settings(configure: Configure) -> None:
    """Have each new worker call `configure` with the settings that hold when the worker is started."""
    _hand_down("settings", _InheritedSettings(configure))


def call_in_workers(function: Callable[..., object], *args: object, is_on: bool = True) -> None:
    """Have each new worker, and each of its own, call the function first of all."""
    _hand_down(function.__qualname__, _InheritedCall(function, args) if is_on else None)


def _hand_down(name: str, value: object) -> None:
    """Have each new worker unpickle the value."""
    import multiprocessing

    multiprocessing.current_process()._config[f"agenteye.{name}"] = value  # type: ignore[attr-defined]


class _InheritedCall(NamedTuple):
    function: Callable[..., object]
    args: tuple[object, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _call_in_worker, tuple(self)


def _call_in_worker(function: Callable[..., object], args: tuple[object, ...]) -> _InheritedCall:
    function(*args)
    return _InheritedCall(function, args)


class _InheritedSettings:
    """Pickles as the settings of the moment, and applies them where it is unpickled."""

    def __init__(self, configure: Configure) -> None:
        self._configure = configure

    def __reduce__(self) -> tuple[Any, ...]:
        import pickle

        config = settings.current()
        named = settings.named | {"base_dir": config.base_dir, "environment": config.environment}
        redact = None
        if named.pop("redact", None):
            redact = b""
            with suppress(Exception):  # A lambda or a closure.
                redact = pickle.dumps(config.redact)
        return _apply_in_worker, (self._configure, named, redact)


def _apply_in_worker(configure: Configure, named: dict[str, Any], redact: bytes | None) -> _InheritedSettings:
    import pickle

    if redact is not None:
        try:
            named["redact"] = pickle.loads(redact)
        except Exception:
            # The worker may have configured the same function again, while it imported the main module.
            named["redact"] = settings.named.get("redact", _redactor_left_behind)
    configure(**named)
    return _InheritedSettings(configure)


def _redactor_left_behind(event: Event) -> Event:
    raise RedactorNotPicklable


class RedactorNotPicklable(Exception):
    """Only a function defined at the top of a module can reach a spawned worker."""
