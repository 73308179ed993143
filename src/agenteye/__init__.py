"""A flight recorder for AI agents."""

from agenteye import event, testing
from agenteye._configure import configure
from agenteye._masking import mask_secrets
from agenteye._place import Place, current
from agenteye._recorder import flush
from agenteye._scopes.agent import agent
from agenteye._scopes.calls import hook, tool
from agenteye._scopes.carrying import carrier, resume
from agenteye._scopes.human import human
from agenteye._scopes.model import model
from agenteye._scopes.propagation import propagate
from agenteye._scopes.session import session
from agenteye._stats import Stats, stats
from agenteye._version import __version__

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
    "mask_secrets",
    "model",
    "propagate",
    "resume",
    "session",
    "stats",
    "testing",
    "tool",
]
