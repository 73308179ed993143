"""Where in a run the calling code is."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import Any

from agenteye._base import fork
from agenteye._model.vocabulary import JUDGE_OF


@dataclass(slots=True, eq=False)
class Place:
    """A session and its bound fields, with the innermost agent and scope if there are any."""

    session_id: str
    fields: Mapping[str, Any]
    agent_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    """The innermost scope's span."""
    turn_span_id: str | None = None
    """The span of the turn, which is the outermost agent. A front end hands it back with a score."""
    _outer: Place | None = field(default=None, repr=False)
    # Set if its scope ended where it could not restore the outer place, as in a generator that was dropped.
    _pending_reset: Token[Place | None] | None = field(default=None, repr=False)

    def _copy(self, fields: Mapping[str, Any], outer: Place | None) -> Place:
        return Place(
            self.session_id, fields, self.agent_id, self.trace_id, self.span_id, self.turn_span_id, outer
        )


PLACE: ContextVar[Place | None] = ContextVar("agenteye", default=None)


def current() -> Place | None:
    """Tell which session, agent and span the caller is in, or return None outside every scope."""
    place = PLACE.get()
    while place is not None and place._pending_reset:
        try:
            PLACE.reset(place._pending_reset)
        except (ValueError, RuntimeError):  # Not the scope's own context, but a task that it started.
            break
        place = PLACE.get()
    return place


def fields_of_new_session(own: Mapping[str, Any], outer: Place | None) -> Mapping[str, Any]:
    """A session that a judge opens names the graded one too, so that it is erased with that."""
    if outer is None or JUDGE_OF not in outer.fields:
        return own
    return {JUDGE_OF: outer.fields[JUDGE_OF], **own}


def _leave_in_workers() -> None:
    """A forked pool serves many sessions, so its workers start outside the one that happened to make it."""
    if multiprocessing := sys.modules.get("multiprocessing.util"):
        multiprocessing.register_after_fork(current, lambda _: PLACE.set(None))


fork.in_child(_leave_in_workers)
