"""Write a spool of believable sessions, and keep a tally of what is in it, to check answers against."""

import heapq
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import orjson

from agenteye._base.clock import format_timestamp

# Dollars per million fresh, cache-read and output tokens.
MODELS = {"claude-haiku-4-5": (1, 0.1, 5), "gpt-4o": (2.5, 1.25, 10), "gpt-4o-mini": (0.15, 0.075, 0.6)}
TOOLS = ("search_orders", "read_policy", "issue_refund", "send_email", "lookup_customer")
TENANTS = ("acme", "globex", "initech", "umbrella")
GOALS = ("Refund order {}", "Where is parcel {}?", "Change the address on order {}", "订单 {} 还没到")
SESSION_GAP = 2_000_000  # Microseconds from one session's start to the next's, so several run at once.
EVENTS_PER_SESSION = 15  # About.


@dataclass
class Tally:
    events: int = 0
    session_ids: list = field(default_factory=list)  # Oldest first.
    statuses: Counter = field(default_factory=Counter)
    model_calls: int = 0
    tool_calls: int = 0
    errors: int = 0
    input_tokens: int = 0  # With cached ones.
    output_tokens: int = 0
    cost_usd: float = 0
    calls_by_tenant: Counter = field(default_factory=Counter)  # Of models, tools and hooks.
    calls_by_tool: Counter = field(default_factory=Counter)


def write_spool(base_dir, events, *, per_file=1000, seed=1):
    """Whole sessions, until there are at least `events` events. They end about now."""
    tally, rng = Tally(), random.Random(seed)
    start = time.time_ns() // 1000 - (events // EVENTS_PER_SESSION + 120) * SESSION_GAP
    _write(base_dir, _interleaved(tally, rng, start, events), per_file)
    return tally


def write_long_session(base_dir, events, *, session_id="long", per_file=1000, steps_per_turn=25, seed=1):
    """One session of at least `events` events, in many turns."""
    tally = Tally()
    run = _Session(tally, random.Random(seed), session_id, time.time_ns() // 1000 - events * 10**6)
    while len(run.lines) < events:
        status = run.turn(steps_per_turn)
    run.finish(status)
    _write(base_dir, (line for _, line in run.lines), per_file)
    return tally


def _interleaved(tally, rng, start, events):
    running = []
    while tally.events < events:
        run = _Session(tally, rng, f"{rng.getrandbits(128):032x}", start)
        run.finish(run.turn(rng.randint(1, 5)))
        for line in run.lines:
            heapq.heappush(running, line)
        start += SESSION_GAP
        while running and running[0][0] < start:
            yield heapq.heappop(running)[1]
    yield from (line for _, line in sorted(running))


def _write(base_dir, lines, per_file):
    folder = Path(base_dir, "events")
    folder.mkdir(parents=True, exist_ok=True)
    stamp = format_timestamp(time.time_ns() // 1000).replace(":", "-").replace(".", "-")
    for number, some in enumerate(iter(lambda: list(islice(lines, per_file)), [])):
        (folder / f"event-{stamp}-{number:08}.jsonl").write_bytes(b"".join(some))


class _Session:
    """Writes what scopes write: span ids on each event, and the session's own fields."""

    def __init__(self, tally, rng, session_id, start):
        self.tally, self.rng, self.session_id, self.at = tally, rng, session_id, start
        self.lines = []
        self.environment = rng.choice(("prod", "prod", "prod", "staging"))
        self.tenant = rng.choice(TENANTS)
        self.trace_id = f"{rng.getrandbits(128):032x}"

    def finish(self, status):
        self.tally.events += len(self.lines)
        self.tally.session_ids.append(self.session_id)
        self.tally.statuses[status] += 1

    def turn(self, steps):
        rng = self.rng
        root = self._span("support", None)
        self._emit("agent_start", root, goal=rng.choice(GOALS).format(rng.randrange(10_000)))
        for _ in range(steps):
            self._model_call(root)
            self._tool_call(root)
        if rng.random() < 0.2:
            child = self._span("researcher", root)
            self._emit("agent_start", child, goal="Find the policy", parent_id="support")
            self._model_call(child)
            self._emit("agent_end", child, outcome="success")
        if rng.random() < 0.1:
            hook = self._span("support", root)
            self._emit("hook_triggered", hook, hook_name="refund_limit", hook_id="h1")
            self._emit("hook_completed", hook, 3, hook_name="refund_limit", hook_id="h1", outcome="allow")
            self.tally.calls_by_tenant[self.tenant] += 1
        if rng.random() < 0.03:
            wait = self._span("support", root)
            self._emit("human_wait", wait, input_id="ok", prompt="Approve the refund?", options=["yes", "no"])
            self._emit("human_input", wait, rng.randint(2_000, 60_000), input_id="ok", response="yes")
        status = "failed" if rng.random() < 0.03 else "success"
        if status == "failed":
            self._emit("error", self._span("support", root), error_type="KeyError", message="no such order")
            self.tally.errors += 1
        self._emit("agent_end", root, outcome=status)
        return status

    def _model_call(self, parent):
        rng, tally = self.rng, self.tally
        span, model = self._span(parent["agent_id"], parent), rng.choice(list(MODELS))
        fresh, cached, output = rng.randint(20, 2000), rng.choice((0, 1024)), rng.randint(5, 400)
        messages = [{"role": "user", "content": f"Please look into ticket {rng.randrange(10**6)}."}]
        self._emit("model_request", span, model=model, messages=messages, request_id=span["span_id"])
        reply = {"model": model, "stop_reason": "tool_use", "input_tokens": fresh, "output_tokens": output}
        reply |= {"cache_read_input_tokens": cached, "content": "I will look that up."}
        self._emit("model_response", span, rng.randint(200, 3000), **reply, request_id=span["span_id"])
        tally.model_calls += 1
        tally.calls_by_tenant[self.tenant] += 1
        tally.input_tokens += fresh + cached
        tally.output_tokens += output
        tally.cost_usd += (
            sum(n * price for n, price in zip((fresh, cached, output), MODELS[model], strict=True)) / 1e6
        )

    def _tool_call(self, parent):
        rng, tally = self.rng, self.tally
        span, tool = self._span(parent["agent_id"], parent), rng.choice(TOOLS)
        call = {"tool_name": tool, "tool_call_id": f"call_{rng.randrange(10**9)}"}
        self._emit("tool_use", span, **call, input={"order": rng.randrange(10_000)})
        failed = rng.random() < 0.02
        result = (
            {"error": f"TimeoutError: no reply in {rng.randint(1, 30)} s"}
            if failed
            else {"output": {"ok": True}}
        )
        self._emit("tool_result", span, rng.randint(5, 900), **call, **result)
        tally.tool_calls += 1
        tally.errors += failed
        tally.calls_by_tool[tool] += 1
        tally.calls_by_tenant[self.tenant] += 1

    def _span(self, agent_id, parent):
        span = {
            "agent_id": agent_id,
            "trace_id": self.trace_id,
            "span_id": f"{self.rng.getrandbits(64):016x}",
        }
        return span | ({"parent_span_id": parent["span_id"]} if parent else {})

    def _emit(self, type_, span, took_ms=0, **fields):
        self.at += took_ms * 1000 + self.rng.randint(20, 200)
        if took_ms and type_ != "model_response":
            fields["duration_ms"] = took_ms
        event = {"timestamp": format_timestamp(self.at), "session_id": self.session_id, "agent_id": ""}
        event |= {"type": type_, "environment": self.environment, **fields, **span, "tenant_id": self.tenant}
        self.lines.append((self.at, orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)))
