"""A flight recorder for AI agents.

PYTEST_DONT_REWRITE, or pytest would warn that `agenteye run` has imported its plugin's package before it.
"""

import os
from typing import TYPE_CHECKING

from agenteye import event, testing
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
    from agenteye.read import Reader

# Without `open`, so that `from agenteye import *` leaves the built-in one alone.
__all__ = [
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
