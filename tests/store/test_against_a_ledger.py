"""Many users' traces and events, split, resent and shuffled, among prunes, erasures and restarts.

A plain ledger says what must be stored and delivered, and what must not.
"""

import itertools
import json
import random
import time
from collections import Counter
from dataclasses import dataclass, field

import pytest

from agenteye._base.clock import format_timestamp
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.retention.erasure import erasing, selecting
from agenteye._store.retention.pruning import Criteria, prune
from tests.kit import indexed, spool
from tests.server.receiving import DAY, SECOND, Receiving
from tests.server.rig import agent_span, model_span, tool_span

USERS = ("ann", "ann\0x", "bob", "Zoë, 1")
TYPES = {"agent": ("agent_start", "agent_end"), "tool": ("tool_use", "tool_result")}
TYPES["model"] = "model_request", "model_response"
TWIN = 500  # Added to a call's number, it gives that of the client's span.
FIGURES = "SELECT session_id, events, turns, model_calls, tool_calls, input_tokens FROM sessions ORDER BY 1"


def now():
    return time.time_ns() // 1000


@dataclass
class Run:
    """One turn. Its root is its first step, and its number is its trace's."""

    number: int
    user: str
    way: str  # "spans", "named spans" that each have the session, "twins" with a client's too, or "events".
    began_at: int = field(default_factory=lambda: now() - 2)  # Before its first step.
    steps: dict = field(default_factory=dict)  # The kind of each, by its span's number.
    is_erased: bool = False

    def step(self, kind):
        """What it sends for a step that ends now."""
        root, end = 1000 * self.number, now()
        number, start = (root, self.began_at) if kind == "agent" else (root + 1 + len(self.steps), end - 1)
        parent = None if kind == "agent" else root
        self.steps[number] = kind
        if self.way == "events":
            own = {"session_id": self.user, "trace_id": f"{self.number:032x}", "span_id": f"{number:016x}"}
            own |= {"parent_span_id": f"{parent:016x}"} if parent else {}
            times = map(format_timestamp, (start, end))
            return [
                own | {"timestamp": at, "type": type_} for at, type_ in zip(times, TYPES[kind], strict=True)
            ]
        if kind == "agent":
            span = agent_span(number, trace=self.number, session=self.user)
        else:
            named = {"gen_ai__conversation__id": self.user} if self.way == "named spans" else {}
            span = {"tool": tool_span, "model": model_span}[kind](number, parent, trace=self.number, **named)
        times = {"startTimeUnixNano": str(start * 1000), "endTimeUnixNano": str(end * 1000)}
        span |= times | {"library": f"library {self.number % 3}"}
        if self.way != "twins" or kind != "model":
            return [span]
        twin = model_span(
            number + TWIN, None, trace=number, library="client", gen_ai__response__id=f"r{number}"
        )
        span["attributes"] = twin["attributes"]
        return [span, twin | times | {"startTimeUnixNano": str(start * 1000 + 1)}]

    def events(self):
        return {(f"{number:016x}", type_) for number, kind in self.steps.items() for type_ in TYPES[kind]}


class World:
    def __init__(self, home, receiving, dice):
        self.home, self.server, self.store, self.dice = home, receiving, receiving.store, dice
        self.runs, self.open_runs = [], []
        self.sent, self.in_flight = [], []
        self.final = {}  # By id, what a destination has had.
        self.pruned = set()
        self.numbers = itertools.count(1)

    def stored(self, condition="TRUE"):
        """By id, each event's span id, type and session."""
        rows = self.store.db.execute(f"SELECT id, line FROM events WHERE {condition}")
        events = {id_: json.loads(line) for id_, line in rows}
        return {id_: (each["span_id"], each["type"], each["session_id"]) for id_, each in events.items()}

    def work(self):
        dice = self.dice
        if not self.open_runs or dice.random() < 0.3:
            way = dice.choice(["spans", "named spans", "twins", "events"])
            self.runs.append(Run(next(self.numbers), dice.choice(USERS), way))
            self.open_runs.append(self.runs[-1])
        self.take_step(dice.choice(self.open_runs), dice.choice(list(TYPES)))

    def take_step(self, run, kind):
        parts = run.step(kind)
        if run.way == "twins":  # They end together, and so are sent together.
            parts = [parts]
        self.sent += parts
        self.in_flight += parts
        if kind == "agent":
            self.open_runs.remove(run)

    def resend(self):
        self.in_flight += self.dice.sample(self.sent, min(3, len(self.sent)))

    def arrive(self):
        self.dice.shuffle(self.in_flight)
        parts, self.in_flight = self.in_flight[:4], self.in_flight[4:]
        parts = [each for part in parts for each in (part if isinstance(part, list) else [part])]
        spool(self.home, [each for each in parts if "type" in each])
        for path in Indexer(self.store).take().files:
            path.unlink()
        wait = self.dice.choice([0, 3 * SECOND, 10 * SECOND])
        self.server.send(*(each for each in parts if "type" not in each), then_wait=wait)

    def erase(self):
        user = self.dice.choice(USERS)
        erasing.show_held_spans(self.store)
        selection = selecting.select(self.store, [user], {})
        if selection.sessions == [user]:
            assert not erasing.erase(self.store, selection).left
            assert user not in {session for _, _, session in self.stored().values()}
            for run in self.runs:
                run.is_erased |= run.user == user

    def prune(self):
        before = self.stored()
        old = Criteria(before=self.dice.choice(self.runs).began_at)
        prune(self.store, self.dice.choice([old, Criteria(sessions=[self.dice.choice(USERS)])]))
        self.pruned |= {before[id_][:2] for id_ in before.keys() - self.stored().keys()}

    def restart(self):
        self.server.restart()

    def check_and_deliver(self):
        final = self.stored("NOT provisional")
        may_go = self.pruned.union(*(run.events() for run in self.runs if run.is_erased))
        for id_, event in self.final.items():
            assert final.get(id_) == event or (id_ not in final and event[:2] in may_go)
        new = final.keys() - self.final.keys()
        assert all(id_ > max(self.final, default=0) for id_ in new)
        self.final |= final
        for span_id, _, session in self.stored().values():
            run = self.runs[int(span_id, 16) // 1000 - 1]
            assert session in (run.user, f"{run.number:032x}", f"{int(span_id, 16) - TWIN:032x}")

    def finish(self):
        for run in list(self.open_runs):
            self.take_step(run, "agent")
        self.in_flight += self.sent
        while self.in_flight:
            self.arrive()
        self.server.send(then_wait=2 * DAY)
        self.check_and_deliver()


@pytest.mark.parametrize("seed", range(6))
def test_the_store_agrees_with_a_ledger(home, tmp_path, monkeypatch, seed):
    dice = random.Random(seed)
    with Store(home) as store:
        store.db.execute("PRAGMA synchronous = OFF")
        world = World(home, Receiving(store, monkeypatch), dice)
        weights = {world.work: 24, world.arrive: 12, world.resend: 3, world.restart: 2}
        weights |= {world.erase: 1, world.prune: 1}
        for move in [world.work, *dice.choices(list(weights), list(weights.values()), k=150)]:
            move()
            if move != world.work:
                world.check_and_deliver()
        world.finish()

        expected = set().union(*(run.events() for run in world.runs if not run.is_erased))
        stored = Counter(event[:2] for event in world.stored().values())
        assert expected - world.pruned <= stored.keys() <= expected
        assert set(stored.values()) == {1}
        delivered = Counter(event[:2] for event in world.final.values())
        assert all(delivered[event] == 1 for event in expected - world.pruned)
        assert not store.value("SELECT count(*) FROM events WHERE provisional")

        lines = "\n".join(line for (line,) in store.db.execute("SELECT line FROM events"))
        with indexed(tmp_path, lines.encode()) as anew:
            assert store.db.execute(FIGURES).fetchall() == anew.db.execute(FIGURES).fetchall()
