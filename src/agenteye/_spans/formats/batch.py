"""What a reader returns, and the checks that all readers share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agenteye._spans import names
from agenteye._spans.foreign import ForeignSpan

# What a document of the wrong shape raises while it is read.
MALFORMED = (LookupError, AttributeError, TypeError, ValueError, OverflowError, RecursionError)
_PROCESS_KEYS = (
    "service.name",
    "service.instance.id",
    "host.name",
    "k8s.pod.uid",
    "container.id",
    "process.pid",
)
_REMOTE_PARENT = (
    0x300  # Two of a span's flags: that it is known whether the parent is remote, and that it is.
)


class Service(NamedTuple):
    environment: str | None
    process: str


@dataclass
class SpanBatch:
    spans: list[ForeignSpan] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)  # Why, for each span that could not be read.

    def add(self, read: Callable[..., ForeignSpan], *arguments: Any) -> None:
        """Read one span. A malformed one costs only itself."""
        try:
            self.spans.append(read(*arguments))
        except MALFORMED as error:
            self.rejected.append(cause_of(error))


def cause_of(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]


def checked_id(digits: str, length: int) -> str:
    if len(digits) != length or not int(digits, 16):
        raise ValueError(f"the id {digits[:40]!r} is not {length} hex digits, or is all zeros")
    return digits


def checked_start(nanoseconds: int) -> int:
    if not nanoseconds:
        raise ValueError("its start time is missing")
    return checked_time(nanoseconds)


def checked_time(nanoseconds: int) -> int:
    if not 0 <= nanoseconds < 2**63:
        raise ValueError(f"{nanoseconds} is not a time in nanoseconds")
    return nanoseconds


def service_in(resource: Mapping[str, Any]) -> Service:
    process = " ".join(str(resource[key]) for key in _PROCESS_KEYS if key in resource)
    return Service(environment_in(resource), process)


def has_remote_parent(flags: int) -> bool:
    return flags & _REMOTE_PARENT == _REMOTE_PARENT


def environment_in(resource: Mapping[str, Any]) -> str | None:
    """The environment that a service's resource attributes name."""
    name = resource.get(names.ENVIRONMENT) or resource.get("deployment.environment")
    return name if isinstance(name, str) and name.strip() else None
