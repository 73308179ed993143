"""Collect a session's evidence in one pass over its events."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from agenteye._analysis.findings.cache_rules import asked_lifetime, billed_lifetime
from agenteye._analysis.findings.evidence import (
    NOT_RECORDED,
    SYSTEM_PROMPT,
    TOOL_DEFINITIONS,
    CallLink,
    Evidence,
    LargeItem,
    ModelCall,
    ToolRun,
)
from agenteye._analysis.findings.loops import ResultKeys
from agenteye._analysis.gist import in_brief
from agenteye._analysis.transcript.entry import Entry, PlacedEvent
from agenteye._analysis.transcript.telling import Transcript
from agenteye._base.encoding import text_of
from agenteye._model.messages.difference import first_difference, likeness, size_of, system_text
from agenteye._model.messages.history import Request
from agenteye._model.messages.items import SYSTEM_ROLES, value_key
from agenteye._model.messages.model import Media, ToolCall, ToolResult
from agenteye._model.model_names import canonical_model
from agenteye._model.pricing import TokenRatesOf
from agenteye._model.sessions.bills import bill_of
from agenteye._model.usage import NOT_BILLED, count_of, usage_of

_LARGE_SIZE = 30_000  # Characters. Nothing shorter has enough tokens to be bloat.
_LEAST_GROWTH_SHARE = 0.75
_CHARACTERS_A_TOKEN = 4  # As a rule. No text has fewer than half as many bytes to a token.
_LEAST_UNRECORDED_TOKENS = 1000
_SHORTENED_SHARE = 0.8
_KEPT_SIZE = 300  # Longer arguments are kept only in brief.


def gather(events: Iterable[PlacedEvent], rates_of: TokenRatesOf) -> Evidence:
    gatherer = _Gatherer(rates_of)
    for placed in events:
        gatherer.add(placed)
    _link_by_counts(gatherer.evidence.model_calls)
    return gatherer.evidence


class _Known(NamedTuple):
    """What is kept of a request for as long as a later one may follow it."""

    call: ModelCall
    message_sizes: dict[str, int]
    large: list[LargeItem]


class _Gatherer:
    def __init__(self, rates_of: TokenRatesOf) -> None:
        self.evidence = Evidence()
        self._rates_of = rates_of
        self._transcript = Transcript()
        self._known: WeakKeyDictionary[Request, _Known] = WeakKeyDictionary()
        self._open_calls: dict[int, ModelCall] = {}  # By step.
        self._by_response: dict[str, ModelCall] = {}  # Those without content, which only ids can link.
        self._open_runs: dict[int, ToolRun] = {}  # By the number of the call's entry.
        self._tools_since: defaultdict[int, list[ToolRun]] = defaultdict(list)  # By the run that called them.
        self._large: dict[int, LargeItem] = {}  # By key.
        self._bills: set[int] = set()
        self._result_keys = ResultKeys()
        self._origins: dict[int, int] = {}  # The step that first recorded each large text, by its hash.

    def add(self, placed: PlacedEvent) -> None:
        type_ = placed.event["type"]
        request = self._transcript.requests.get(placed.step_id)
        entries = self._transcript.add(placed)
        self.evidence.step_times[placed.step_id] = placed.at
        call = None
        if type_ == "model_request":
            self._open_calls[placed.step_id] = self._begin(placed, self._transcript.requests[placed.step_id])
        elif type_ == "model_response":
            call = self._open_calls.pop(placed.step_id, None) or self._begin(placed, None)
            self._end(call, placed)
            if request and request in self._known and call.usage.input_tokens:
                self._allow_for_unrecorded(call, request)
        for entry in entries:
            if len(entry.text) >= _LARGE_SIZE:
                self._origins[hash(entry.text)] = placed.step_id
            # A call that only a history holds was made before this session.
            if entry.kind == "call" and type_ != "model_request":
                self._add_tool_run(entry, placed, asked_by=call)
            elif entry.kind == "result" and entry.answers in self._open_runs:
                self._add_result(self._open_runs.pop(entry.answers), entry, placed)
        if type_ == "tool_use":
            run = self._open_runs.get(self._transcript.call_number(placed.step_id))
            if run:
                run.step_id = placed.step_id

    def _begin(self, placed: PlacedEvent, request: Request | None) -> ModelCall:
        event = placed.event
        call = ModelCall(
            step_id=placed.step_id,
            agent_id=event["agent_id"],
            run_id=placed.parent_id,
            at=placed.at,
            model=text_of(event.get("model") or ""),
            provider=text_of(event.get("provider") or ""),
            max_tokens=count_of(event.get("max_tokens")),
            lifetime=asked_lifetime(event),
            is_partial=event.get("prompt_is_partial") is True,
            tools_before=tuple(self._tools_since.pop(placed.parent_id, ())),
        )
        self.evidence.model_calls.append(call)
        for run in call.tools_before:
            run.read_by = call
        if request is not None and request.items:
            self._measure(call, request)
            call.link = self._link(call, request)
        elif previous := self._by_response.get(text_of(event.get("previous_response_id"))):
            call.link = CallLink(previous, "counts", 1) if previous.agent_id == call.agent_id else None
        return call

    def _end(self, call: ModelCall, placed: PlacedEvent) -> None:
        event = placed.event
        call.ended_at = placed.at
        call.model = text_of(event.get("model") or call.model)
        call.provider = text_of(event.get("provider") or call.provider)
        call.stop_reason = text_of(event.get("stop_reason") or "")
        call.miss_reason = text_of(event.get("cache_miss_reason") or "")
        if usage := usage_of(event):
            bill = bill_of(event, canonical_model(call.model), usage)
            call.usage = NOT_BILLED if bill and bill in self._bills else usage
            self._bills.add(bill)
            call.rates = self._rates_of(call.model, call.provider, call.at, usage)
            call.lifetime = call.lifetime or billed_lifetime(usage)
        if not call.sizes and event.get("response_id"):
            self._by_response[text_of(event["response_id"])] = call
        if call.link and not call.sizes:
            is_shortened = call.usage.input_tokens < _SHORTENED_SHARE * call.link.previous.usage.input_tokens
            call.link = call.link._replace(is_shortened=is_shortened)
        if call.link and not call.usage.cache_write_tokens:
            call.lifetime = call.lifetime or call.link.previous.lifetime

    def _allow_for_unrecorded(self, call: ModelCall, request: Request) -> None:
        """Tokens that the recorded text cannot explain are put down to none of it."""
        known, tokens = self._known[request], call.usage.input_tokens
        link = call.link if request.is_chained else None
        if link and tokens < _SHORTENED_SHARE * link.previous.usage.input_tokens:
            # The provider has dropped some of the history, and does not say what.
            for item in known.large:
                item.calls.remove(call)
            known.large.clear()
            known.message_sizes.clear()
            known.message_sizes.update(call.added_sizes)
            setup = {name: call.sizes[name] for name in (TOOL_DEFINITIONS, SYSTEM_PROMPT)}
            call.sizes, call.link = setup | call.added_sizes, link._replace(is_shortened=True)
        elif link and not call.is_partial:
            return  # It has its share of them from the call before.
        size = sum(call.sizes.values())
        if call.is_partial:  # Each text gets no more than the usual tokens for its size.
            call.sizes[NOT_RECORDED] = max(tokens * _CHARACTERS_A_TOKEN - size, 0)
            return
        if tokens - _LEAST_UNRECORDED_TOKENS <= size * 2 / _CHARACTERS_A_TOKEN or NOT_RECORDED in call.sizes:
            return
        items = (*request.tools, *request.system, *request.items)
        utf8_size = sum(len(item.text.encode()) for item in items)
        has_media = any(type(item.part) is Media for item in items)  # Its size does not tell its tokens.
        if not has_media and tokens - _LEAST_UNRECORDED_TOKENS > utf8_size * 2 / _CHARACTERS_A_TOKEN:
            unrecorded = (tokens * _CHARACTERS_A_TOKEN - utf8_size) * size // max(utf8_size, 1)
            known.message_sizes[NOT_RECORDED] = call.sizes[NOT_RECORDED] = unrecorded

    def _measure(self, call: ModelCall, request: Request) -> None:
        """Size up a request, reading only the messages that it appends if it changes none."""
        previous, start = request.previous, 0
        sizes: dict[str, int] = {}
        large: list[LargeItem] = []
        if previous and (known := self._known.get(previous)):
            if request.is_chained:
                sizes, large = dict(known.message_sizes), list(known.large)
            elif request.keys[: len(previous.keys)] == previous.keys:
                sizes, large, start = dict(known.message_sizes), list(known.large), len(previous.keys)
        first_added = max(request.known - len(previous.reply), 0) if previous else 0
        for place in range(start, len(request.items)):
            item, source = request.items[place], _source(request, place)
            sizes[source] = sizes.get(source, 0) + item.size
            if place >= first_added:
                call.added_sizes[source] = call.added_sizes.get(source, 0) + item.size
            if item.size < _LARGE_SIZE or source == SYSTEM_PROMPT:
                continue
            if item.key not in self._large:
                step_id = self._origins.get(hash(item.text), call.step_id)
                self._large[item.key] = LargeItem(step_id, call.agent_id, source, item.size, previous is None)
                self.evidence.large_items.append(self._large[item.key])
            if self._large[item.key] not in large:
                large.append(self._large[item.key])
        for large_item in large:
            large_item.calls.append(call)
        self._known[request] = _Known(call, sizes, large)
        call.sizes = {TOOL_DEFINITIONS: size_of(request.tools), SYSTEM_PROMPT: 0, **sizes}
        call.sizes[SYSTEM_PROMPT] += size_of(request.system)

    def _link(self, call: ModelCall, request: Request) -> CallLink | None:
        earlier = request.previous or self._transcript.history.last_like(request)
        # Another agent, or another prompt over the same history, is another job with a cache of its own.
        if request.is_chained and not request.previous:
            return None
        if earlier is None or earlier not in self._known or earlier.agent_id != request.agent_id:
            return None
        same_prompt = earlier.system == request.system
        alike = 1 if same_prompt else likeness(system_text(earlier), system_text(request))
        if alike < (0.5 if request.continues else 0.8):
            return None
        previous, size = self._known[earlier].call, sum(call.sizes.values()) or 1
        difference = first_difference(earlier, request)
        if not request.continues:
            shared_tools = size_of([tool for tool in request.tools if tool in earlier.tools])
            shared = shared_tools + alike * size_of(request.system) + size_of(request.items[: request.known])
            is_in_prompt = difference is not None and difference.where not in ("message", "dropped")
            return CallLink(previous, "prompt", shared / size, difference if is_in_prompt else None)
        if difference is None or difference.where not in ("message", "dropped"):
            return CallLink(previous, "conversation", 1, difference)
        kept = size - sum(call.added_sizes.values())
        is_shortened = difference.where == "dropped" or kept < _SHORTENED_SHARE * sum(previous.sizes.values())
        return CallLink(
            previous, "conversation", kept / size if is_shortened else 1, difference, is_shortened
        )

    def _add_tool_run(self, entry: Entry, placed: PlacedEvent, *, asked_by: ModelCall | None) -> None:
        run = ToolRun(
            step_id=placed.step_id,
            agent_id=entry.agent_id,
            run_id=placed.parent_id,
            name=entry.name,
            arguments_key=None if entry.value is None else value_key(entry.value),
            arguments=entry.value if len(entry.text) <= _KEPT_SIZE else in_brief(entry.value),
            asked_by=asked_by,
        )
        if asked_by:
            asked_by.tool_calls += 1
        self.evidence.tool_runs.append(run)
        self._open_runs[entry.number] = run
        self._tools_since[placed.parent_id].append(run)

    def _add_result(self, run: ToolRun, entry: Entry, placed: PlacedEvent) -> None:
        if "content_withheld" not in placed.event:
            run.result_key, run.is_error = self._result_keys.of(run, entry), entry.is_error


def _source(request: Request, place: int) -> str:
    """What an item is put down to: its tool, or who said it."""
    item = request.items[place]
    if type(item.part) is ToolCall:
        return f"tool {item.part.name}"
    if type(item.part) is ToolResult:
        asked = request.call_of(place)
        return f"tool {asked.name if asked else item.part.name or '(unnamed)'}"
    return SYSTEM_PROMPT if item.role in SYSTEM_ROLES else item.role


def _link_by_counts(calls: list[ModelCall]) -> None:
    """Without content, take an agent's calls for one conversation if nearly each is longer than the last."""
    series: defaultdict[tuple[str, str], list[ModelCall]] = defaultdict(list)
    for call in calls:
        if call.usage.input_tokens and not (call.sizes or call.link or call.is_partial):  # A log has ids.
            series[call.agent_id, canonical_model(call.model)].append(call)
    for same_agent in series.values():
        last_of_run: dict[int, ModelCall] = {}
        grown = []
        for last, call in zip([None, *same_agent], same_agent, strict=False):
            previous = last_of_run.get(call.run_id, last)
            last_of_run[call.run_id] = call
            if previous and call.usage.input_tokens > previous.usage.input_tokens:
                grown.append((previous, call))
        if len(grown) >= _LEAST_GROWTH_SHARE * (len(same_agent) - 1):
            for previous, call in grown:
                call.link = CallLink(previous, "counts", 1)
