"""A span that nobody looks at before it ends needs none of the SDK's bookkeeping."""

from collections.abc import Callable
from typing import Any

from opentelemetry.trace import Span, SpanContext


def _passed_on(name: str) -> Any:
    def method(self: "DeferredSpan", *args: Any, **kwargs: Any) -> None:
        if self.is_recording():
            getattr(self.realize(), name)(*args, **kwargs)

    return method


class DeferredSpan(Span):
    """Becomes a real span when it is used, as by `get_current_span().set_attribute(...)` in a scope."""

    real: Span | None = None
    _start: Callable[[], Span] | None = None

    def __init__(self, context: SpanContext, parent: SpanContext | None, start: Callable[[], Span]) -> None:
        self.context = context
        self.parent = parent
        self._start = start

    def __getattr__(self, name: str) -> Any:
        """Libraries take a span that is recording for the SDK's, and read its `name` or `attributes`."""
        if self.real is None and not self.is_recording():
            raise AttributeError(name)
        return getattr(self.realize(), name)

    def get_span_context(self) -> SpanContext:
        return self.context

    def end(self, end_time: int | None = None) -> None:
        """Only its step ends it."""

    def is_recording(self) -> bool:
        return self._start is not None

    def realize(self) -> Span:
        if self.real is None:
            assert self._start is not None
            self.real = self._start()
        return self.real

    def close(self) -> Span | None:
        """Return the real span, if it came to one."""
        self._start = None
        return self.real

    set_attribute = _passed_on("set_attribute")
    set_attributes = _passed_on("set_attributes")
    add_event = _passed_on("add_event")
    add_link = _passed_on("add_link")
    record_exception = _passed_on("record_exception")
    set_status = _passed_on("set_status")
    update_name = _passed_on("update_name")
