"""How a scope shows in OpenTelemetry's context."""

from dataclasses import dataclass

from opentelemetry.context import Context, create_key, get_current

from agenteye._place import Place

SCOPE_KEY = create_key("agenteye-scope")


@dataclass(slots=True)
class Entered:
    place: Place
    session_id: str  # As spans may show it: after redaction.
    outer: Context


def tracing_context() -> Context:
    """The current context, without the scopes that a dropped generator has left behind."""
    context = get_current()
    entered = entered_in(context)
    while entered is not None and entered.place._stranded:
        context = entered.outer
        entered = entered_in(context)
    return context


def entered_in(context: Context) -> Entered | None:
    return context.get(SCOPE_KEY)  # type: ignore[return-value]
