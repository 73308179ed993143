"""A span that nobody looks at before it ends needs none of the SDK's bookkeeping."""

from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, Span
from opentelemetry.trace import SpanContext


def _passed_on(name: str) -> Any:
    def method(self: "DeferredSpan", *args: Any, **kwargs: Any) -> None:
        real = self._realize()
        if isinstance(real, Span):
            getattr(real, name)(*args, **kwargs)

    return method


class DeferredSpan(Span):
    """Stands for an SDK span, which is made on first use, as by `get_current_span().set_attribute(...)`."""

    _real: Any = None
    _closed = False

    def __init__(self, context: SpanContext, parent: SpanContext | None, start: Callable[[], object]) -> None:
        self._context = context
        self._parent = parent
        self._make = start

    def __getattr__(self, name: str) -> Any:
        """The inherited properties, such as `name` and `attributes`, find their values this way."""
        if name == "_make":  # On a copy that is still empty.
            raise AttributeError(name)
        return getattr(self._realize(), name)

    def is_recording(self) -> bool:
        return not self._closed and (self._real is None or self._real.is_recording())

    def close(self, ended: Callable[[], ReadableSpan]) -> Span | None:
        """Return the real span, if it came to one. If not, whoever looks later will see `ended()`."""
        self._make, self._closed = ended, True
        real: Span | None = self._real
        return real

    def _realize(self) -> Any:
        # Of two threads that come at once, both get the first one's span.
        return self._real or vars(self).setdefault("_real", self._make())

    set_attribute = _passed_on("set_attribute")
    set_attributes = _passed_on("set_attributes")
    add_event = _passed_on("add_event")
    add_link = _passed_on("add_link")
    record_exception = _passed_on("record_exception")
    set_status = _passed_on("set_status")
    update_name = _passed_on("update_name")
    end = _passed_on("end")
