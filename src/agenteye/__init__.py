"""A flight recorder for AI agents.

PYTEST_DONT_REWRITE, or pytest would warn that `agenteye run` has imported its plugin's package before it.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from agenteye import event, testing
from agenteye._base.errors import Diverged
from agenteye._base.version import __version__
from agenteye._model.masking import mask_secrets
from agenteye._record.configure import configure
from agenteye._record.place import Place
from agenteye._record.recorder import current_in_run as current
from agenteye._record.recorder import flush
from agenteye._record.scopes.agent import agent
from agenteye._record.scopes.calls import hook, tool
from agenteye._record.scopes.carrying import carrier, resume
from agenteye._record.scopes.human import human
from agenteye._record.scopes.model import model
from agenteye._record.scopes.propagation import propagate
from agenteye._record.scopes.session import session
from agenteye._record.scoring import score
from agenteye._record.stats import Stats, stats

if TYPE_CHECKING:
    from agenteye._instrument.switch import Instrumentation
    from agenteye._replay.options import Patterns
    from agenteye._replay.run import Replay
    from agenteye.read import Reader

# Without `open`, so that `from agenteye import *` leaves the built-in one alone.
__all__ = [
    "Diverged",
    "Place",
    "Stats",
    "__version__",
    "agent",
    "carrier",
    "configure",
    "current",
    "event",
    "flush",
    "hook",
    "human",
    "instrument",
    "mask_secrets",
    "model",
    "propagate",
    "replay",
    "resume",
    "score",
    "session",
    "stats",
    "testing",
    "tool",
]


def instrument() -> "Instrumentation":
    """Record every call of the openai, anthropic, google-genai and boto3 Bedrock clients, with its content.

    It covers clients that exist already, and imports none. `undo()` on the result switches it off again.
    """
    from agenteye._instrument.switch import Instrumentation

    return Instrumentation()


def replay(
    case: str | os.PathLike[str],
    *,
    live_from: int | None = None,
    ignore: "Patterns" = (),
    tools: Mapping[str, Callable[..., Any]] | None = None,
    live_tools: Iterable[str] = (),
    fields: Mapping[str, Any] | None = None,
) -> "Replay":
    """Within a `with` block, answer this process's model calls and tools from a recorded session.

    Args:
        case: A file that `agenteye export` wrote, or a session's id.
        live_from: Ask the real model from this turn on, where 1 is the first and -1 the last.
        ignore: Regular expressions for text that varies from run to run, such as a clock.
        tools: By a tool's name, a function to call in its place.
        live_tools: The names of tools that may really run.
        fields: Custom fields for the replay's events, over the app's own.

    Raises:
        Diverged: In the block and again at its end, if the app departs from the recording.
        agenteye.read.UserError: The recording cannot be read, is cut or has no content.
    """
    from agenteye._replay.case import find_case
    from agenteye._replay.options import Options
    from agenteye._replay.run import Replay

    return Replay(find_case(case), Options(live_from, ignore, live_tools, fields or {}), tools or {})


def open(home: str | os.PathLike[str] | None = None, *, key: str | None = None) -> "Reader":
    """Read what was recorded in a folder, or at a server's URL.

    Args:
        home: Default: the configured `base_dir`, else `$AGENTEYE_SERVER`, else the folder for recording.
        key: A server's read key. Default: `$AGENTEYE_READ_KEY`.

    Raises:
        ImportError: The packages of the extra `cli` are not installed.
    """
    from importlib.util import find_spec  # Imported only now, so that recording never pays for reading.

    if missing := [module for module in ("genai_prices", "zstandard") if find_spec(module) is None]:
        raise ImportError(f"agenteye.open() needs {' and '.join(missing)}: pip install 'agenteye[cli]'")
    from agenteye.read import Reader

    return Reader(home, key=key)
