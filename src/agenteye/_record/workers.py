"""Carry settings into spawn and forkserver workers, without changing the host's environment.

`multiprocessing` copies the private `_config` of the current process into each new one, by pickle.
"""

from contextlib import suppress
from typing import Any

from agenteye._model.vocabulary import Event
from agenteye._record import settings as _settings


class _Courier:
    """Pickles as the settings of the moment, and applies them where it is unpickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        import pickle

        settings = _settings.current()
        named = _settings.named | {"base_dir": settings.base_dir, "environment": settings.environment}
        redact = None
        if named.pop("redact", None):
            redact = b""
            with suppress(Exception):  # A lambda or a closure.
                redact = pickle.dumps(settings.redact)
        return _arrive, (named, redact)


def hand_down_settings() -> None:
    import multiprocessing

    multiprocessing.current_process()._config["agenteye"] = _Courier()  # type: ignore[attr-defined]


def _arrive(named: dict[str, Any], redact: bytes | None) -> _Courier:
    import pickle

    from agenteye._record.configure import configure

    if redact is not None:
        try:
            named["redact"] = pickle.loads(redact)
        except Exception:
            # The worker may have configured the same function again, while it imported the main module.
            named["redact"] = _settings.named.get("redact", _redactor_left_behind)
    configure(**named)
    return _Courier()


def _redactor_left_behind(event: Event) -> Event:
    raise RedactorNotPicklable


class RedactorNotPicklable(Exception):
    """Only a function defined at the top of a module can reach a spawned worker."""
