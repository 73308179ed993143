"""How a scope shows in OpenTelemetry's context."""

from dataclasses import dataclass

from opentelemetry.context import Context, create_key, get_current

from agenteye._record.place import Place, current

SCOPE_KEY = create_key("agenteye-scope")


@dataclass(slots=True)
class Entered:
    place: Place
    outer: Context

    def is_left_behind(self) -> bool:
        """Whether a dropped generator left this here. Tasks that it had started are still inside."""
        if self.place._pending_reset is None:
            return False
        here = current()
        return here is None or here.span_id != self.place.span_id


def tracing_context() -> Context:
    """The current context, without the scopes that a dropped generator has left behind."""
    context = get_current()
    entered = _entered_in(context)
    while entered is not None and entered.is_left_behind():
        context = entered.outer
        entered = _entered_in(context)
    return context


def place_in(context: Context) -> Place | None:
    """For a thread that was given the tracing context without the scope."""
    entered = _entered_in(context)
    return entered.place if entered and not entered.is_left_behind() else None


def _entered_in(context: Context) -> Entered | None:
    return context.get(SCOPE_KEY)  # type: ignore[return-value]
