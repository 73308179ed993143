"""The rows of `context`, apart from the analysis so that they are quick to import."""

from dataclasses import dataclass


@dataclass
class ContextShare:
    """One thing that filled requests. Its tokens are the reported ones, shared out by length of text."""

    source: str  # "system prompt", "tool definitions", "user", "assistant", or "tool " and a tool's name.
    input_tokens: int
    token_share: float  # From 0 to 1.
    cost_usd: float | None
    cost_share: float | None  # Of what the input cost.


@dataclass
class CallContext:
    """The input of one model call."""

    step_id: int
    agent_id: str
    model: str
    input_tokens: int
    cache_read_tokens: int | None
    previous_id: int | None  # The call whose request it repeats.
    difference: str | None  # Where it first differs from that request. None if it only appends.
    before: str | None  # Short excerpts from there.
    after: str | None
    shares: list[ContextShare]


@dataclass
class Context:
    """What filled a session's requests, in all and call by call. Shares are largest first."""

    shares: list[ContextShare]
    calls: list[CallContext]
