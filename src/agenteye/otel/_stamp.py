"""Tell another library's span which session and agent it works for."""

from opentelemetry.sdk.trace import Span

from agenteye._base.clock import format_timestamp, now
from agenteye._model.vocabulary import DEFAULT_AGENT
from agenteye._record import settings
from agenteye._record.place import Place
from agenteye._record.privacy import redacted
from agenteye._record.recorder import begin
from agenteye._record.settings import Settings
from agenteye._spans import names
from agenteye._spans.outbound import text
from agenteye.otel._sdk import attributes_of


def stamp(span: Span, place: Place, with_environment: bool) -> None:
    """Add what the span does not say itself. A service that names its environment needs none from us."""
    config = settings.current()
    if not config.enabled:
        return
    session_id, agent_id = map(text, _as_recorded(place, config))
    own = attributes_of(span)
    # Back ends prefer session.id, so a framework's own conversation id can stay.
    has_another = own.get(names.CONVERSATION, session_id) != session_id
    session_key = names.SESSION if has_another else names.CONVERSATION
    stamps = {session_key: session_id}
    if with_environment and "deployment.environment" not in own:
        stamps[names.ENVIRONMENT] = text(config.environment)
    is_agent = own.get(names.OPERATION) == "invoke_agent" or span.name.startswith("invoke_agent")
    if place.agent_id is not None and not is_agent:
        stamps[names.AGENT] = agent_id
    span.set_attributes({key: value for key, value in stamps.items() if key not in own})


def _as_recorded(place: Place, config: Settings) -> tuple[str, str]:
    """The session and agent as events show them, since a redactor may hide a name in either."""
    ids = place.session_id, place.agent_id or DEFAULT_AGENT
    if config.redact is None:
        return ids
    known = {"timestamp": format_timestamp(now()), "environment": config.environment}
    event = redacted(begin("agent_start", *ids) | known, config.redact)
    return event["session_id"], event["agent_id"]
