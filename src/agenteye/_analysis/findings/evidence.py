"""What the rules know of a session: a small record of each call, with sizes and hashes in place of text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agenteye._analysis.findings.cache_rules import Lifetime
from agenteye._analysis.findings.finding import Claim
from agenteye._model.messages.difference import Difference
from agenteye._model.pricing import TokenRates
from agenteye._model.usage import Usage

# What fills a request, beside each tool's calls and results.
TOOL_DEFINITIONS, SYSTEM_PROMPT = "tool definitions", "system prompt"
NOT_RECORDED = "content not recorded"


class CallLink(NamedTuple):
    """How a call repeats an earlier one."""

    previous: ModelCall
    # How the two are linked. "conversation": this call continues that one. "prompt": they only share a
    # prompt. "counts": content was not recorded, but the token counts suggest one conversation.
    evidence: Literal["conversation", "prompt", "counts"]
    repeated: float  # The share of this call's input that the earlier one held, changed or not.
    difference: Difference | None = None
    is_shortened: bool = False  # The history was cut down, as by a window or a summary.


@dataclass(slots=True, eq=False)
class ModelCall:
    step_id: int
    agent_id: str
    run_id: int
    at: int  # In microseconds.
    model: str
    provider: str
    max_tokens: int | None
    lifetime: Lifetime | None  # Of what it caches, if it asked for one.
    # Characters by what filled the request, or nothing if its content was not recorded. The second has
    # those that the previous call did not send.
    sizes: dict[str, int] = field(default_factory=dict)
    added_sizes: dict[str, int] = field(default_factory=dict)
    link: CallLink | None = None
    tools_before: tuple[ToolRun, ...] = ()  # What ran since its run's last call.
    ended_at: int | None = None
    stop_reason: str = ""
    miss_reason: str = ""  # Why it missed the cache, as its provider says.
    is_partial: bool = False  # Its request is known to have held more than was recorded.
    tool_calls: int = 0
    usage: Usage = field(default_factory=Usage)
    rates: TokenRates | None = None

    @property
    def cached_tokens(self) -> int:
        return (self.usage.cache_read_tokens or 0) + (self.usage.cache_write_tokens or 0)

    @property
    def repeated_tokens(self) -> int:
        """How many of its input tokens the previous call sent too."""
        if self.link is None:
            return 0
        return min(self.link.previous.usage.input_tokens, round(self.link.repeated * self.usage.input_tokens))

    @property
    def cost(self) -> float | None:
        if self.usage.reported_cost is not None or self.rates is None:
            return self.usage.reported_cost
        return (self.cost_of_first(self.usage.input_tokens) or 0) + self.output_cost

    @property
    def output_cost(self) -> float:
        return (self.usage.output_tokens or 0) * self.rates.output if self.rates else 0

    def cost_of_first(self, tokens: float) -> float | None:
        """What the first so many input tokens cost. Cache reads come first, then writes, then the rest."""
        if self.rates is None:
            return None
        read = min(tokens, self.usage.cache_read_tokens or 0)
        written = min(tokens - read, self.usage.cache_write_tokens or 0)
        fresh = tokens - read - written
        return read * self.rates.cache_read + written * self.rates.cache_write + fresh * self.rates.fresh

    def claim_whole(self, share: float = 1) -> Claim:
        cost = self.cost
        return Claim(self.step_id, None if cost is None else cost * share, cost)


@dataclass(slots=True, eq=False)
class ToolRun:
    """A tool call, whether it has a step of its own or shows only in a model's messages."""

    step_id: int
    agent_id: str
    run_id: int
    name: str
    arguments_key: int | None  # A hash, or None if they were not recorded.
    arguments: object  # Enough of them to show.
    asked_by: ModelCall | None
    read_by: ModelCall | None = None  # The next model call of its run.
    result_key: int | None = None  # Results that differ only in timings share it.
    is_error: bool = False


@dataclass(slots=True, eq=False)
class LargeItem:
    """A long result or message, and the calls that sent it."""

    step_id: int
    agent_id: str
    source: str  # As in `ModelCall.sizes`.
    size: int
    opens_conversation: bool
    calls: list[ModelCall] = field(default_factory=list)


class DeadStep(NamedTuple):
    """A step that was open when its process died."""

    step_id: int
    parent_id: int | None
    agent_id: str
    kind: str
    name: str
    at: int


@dataclass(slots=True)
class Evidence:
    """Each list is in time order."""

    model_calls: list[ModelCall] = field(default_factory=list)
    tool_runs: list[ToolRun] = field(default_factory=list)
    large_items: list[LargeItem] = field(default_factory=list)
    step_times: dict[int, int] = field(default_factory=dict)  # Of each call's last event.
    dead_steps: list[DeadStep] = field(default_factory=list)
