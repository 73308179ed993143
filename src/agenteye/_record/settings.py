"""Every setting, with its default, its variable and its check."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from agenteye._base.encoding import plain
from agenteye._base.log import warn
from agenteye._model.vocabulary import Event, refuse_reserved

if TYPE_CHECKING:
    from pathlib import Path

BufferKind = Literal["file", "memory"]
Redactor = Callable[[Event], Event]

_SWITCHES = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)

# Whoever set a relative $AGENTEYE_HOME meant the folder that the process started in.
_start_dir = ""
with suppress(OSError):
    _start_dir = os.getcwd()


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    base_dir: str
    environment: str
    enabled: bool
    flush_interval: float = 0.5
    spool: bool = True
    buffer: BufferKind = "file"
    file_mode: int = 0o600
    fields: Mapping[str, Any] = field(default_factory=dict)
    sample_rate: float = 1.0
    record_content: bool = True
    redact: Redactor | None = None
    alters_events: bool = field(init=False)  # One test on the hot path, in place of four.

    def __post_init__(self) -> None:
        alters = self.fields or self.sample_rate < 1 or not self.record_content or self.redact is not None
        object.__setattr__(self, "alters_events", bool(alters))


named: dict[str, Any] = {}  # The settings that configure() was given, as checked.
active: Settings | None = None  # Resolved at first use, so that variables set after import still count.
_service_environment: str | None = None


def current() -> Settings:
    return active or _resolve()


def update(changes: Mapping[str, Any]) -> Settings:
    """Apply all the changes, or raise and apply none. None resets a setting."""
    global named
    checked = {name: None if value is None else _CHECKS[name](name, value) for name, value in changes.items()}
    named = {name: value for name, value in (named | checked).items() if value is not None}
    return _resolve()


def set_service_environment(name: str | None) -> None:
    """Take the environment that OpenTelemetry knows the service by, for when agenteye is given none."""
    global _service_environment, active
    _service_environment = name and name.replace(",", "-")
    if active is not None:
        _resolve()


def resolve_base_dir(given: str | os.PathLike[str] | None) -> "Path":
    from pathlib import Path  # For the readers. It would add a tenth to the recorder's import time.

    return Path(_absolute(given))


def _absolute(base_dir: str | os.PathLike[str] | None) -> str:
    if base_dir is not None:
        return os.path.abspath(os.path.expanduser(base_dir))
    home = os.path.expanduser(_variable("AGENTEYE_HOME") or "~/.agenteye")
    return os.path.normpath(os.path.join(_start_dir, home))


def _resolve() -> Settings:
    global active
    values = dict(named)
    values["base_dir"] = _absolute(values.get("base_dir"))
    warnings: dict[str, str] = {}
    if "enabled" not in values:
        word = _variable("AGENTEYE_ENABLED").lower() or "true"
        values["enabled"] = _SWITCHES.get(word, True)
        if word not in _SWITCHES:
            warnings["AGENTEYE_ENABLED"] = f"is {word!r}, not true or false; recording stays on"
    if "environment" not in values:
        label = _variable("AGENTEYE_ENVIRONMENT") or _service_environment or "dev"
        values["environment"] = label.replace(",", "-")
        if "," in label:
            warnings["AGENTEYE_ENVIRONMENT"] = f"may hold no comma; using {values['environment']!r}"
    active = settings = Settings(**values)
    if settings.enabled:
        for variable, warning in warnings.items():
            warn(variable, "$%s %s", variable, warning)
    return settings


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _rule(kinds: Any, expected: str, holds: Callable[[Any], object] = lambda _: True) -> Callable[..., Any]:
    def check(name: str, value: Any) -> Any:
        right_type = isinstance(value, kinds) and isinstance(value, bool) == (kinds is bool)
        if right_type and holds(value):
            return value
        raise (ValueError if right_type else TypeError)(f"{name} must be {expected}, not {value!r}")

    return check


def _check_base_dir(name: str, value: Any) -> str:
    rule = _rule(str | os.PathLike, "a path", lambda path: os.fspath(path) and "\0" not in os.fspath(path))
    return _absolute(rule(name, value))


def _check_fields(name: str, value: Any) -> Any:
    rule = _rule(
        Mapping, "a dict with string keys", lambda fields: all(isinstance(key, str) for key in fields)
    )
    refuse_reserved(rule(name, value), shared=True)
    return plain(dict(value))


_SWITCH = _rule(bool, "True or False")
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "base_dir": _check_base_dir,
    "environment": _rule(str, "a name without a comma", lambda label: label.strip() and "," not in label),
    "enabled": _SWITCH,
    "flush_interval": _rule(int | float, "a positive, finite number", lambda seconds: 0 < seconds < math.inf),
    "spool": _SWITCH,
    "buffer": _rule(str, '"file" or "memory"', lambda kind: kind in ("file", "memory")),
    "file_mode": _rule(int, "a mode from 0o600 to 0o777, such as 0o660", lambda mode: 0o600 <= mode <= 0o777),
    "fields": _check_fields,
    "sample_rate": _rule(int | float, "a number from 0 to 1", lambda rate: 0 <= rate <= 1),
    "record_content": _SWITCH,
    "redact": _rule(Callable, "a function from event to event"),
}
