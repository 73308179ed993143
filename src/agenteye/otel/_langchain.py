"""Where the caller is in a LangChain run that OpenInference traces.

Its spans never become the current one, and they name their session only as they end. A call that is being
recorded on the wire must know both at once.
"""

import sys

from opentelemetry.trace import Span

_SESSION_KEYS = ("session_id", "conversation_id", "thread_id")  # In OpenInference's order.


def current_span() -> Span | None:
    instrumentor = sys.modules.get("openinference.instrumentation.langchain")
    try:
        return instrumentor.get_current_span() if instrumentor else None
    except AttributeError:  # It is imported, and not switched on.
        return None


def current_session() -> str | None:
    variable = getattr(sys.modules.get("langchain_core.runnables.config"), "var_child_runnable_config", None)
    config = (variable and variable.get()) or {}
    named = (config.get("configurable") or {}) | (config.get("metadata") or {})
    return next((str(named[key]) for key in _SESSION_KEYS if named.get(key)), None)
