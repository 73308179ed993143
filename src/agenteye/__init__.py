"""A flight recorder for AI agents."""

from agenteye import event, testing
from agenteye._base.version import __version__
from agenteye._model.masking import mask_secrets
from agenteye._record.configure import configure
from agenteye._record.place import Place, current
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
    "score",
    "session",
    "stats",
    "testing",
    "tool",
]
