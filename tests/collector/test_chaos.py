"""Four writers, back ends that fail at random, and a collector that is killed again and again."""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

from tests.backends import Sink, sized, wait_for
from tests.collector.rig import Ingest, collector, destinations, once, spool

WRITERS = 4
KILLS = sized(6, in_ci=20)

# Half of them use scopes, whose events have ids, and half plain events, whose spans get derived ones.
WRITER = """
import itertools, select, sys
import agenteye
from benchmarks import workload

number = int(sys.argv[1])
agenteye.configure(flush_interval=0.02)
record = workload.with_scopes(agenteye) if number % 2 else workload.with_events(agenteye.event)
for count in itertools.count(1):
    record(workload.Run(f"{number}-{count}", workload.conversation(500)))
    if select.select([sys.stdin], [], [], 0.03)[0]:
        break
print(count)
"""


def failing(seed, take):
    chance = random.Random(seed)

    def respond(handler, body):
        match chance.randrange(16):
            case 0:
                return chance.choice([401, 404, 408, 429, 500, 502, 503]), {}, b""
            case 1:
                return 200, {"Content-Type": "text/html"}, b"<h1>Maintenance</h1>"
            case 2 | 3 as case:  # The connection drops, before or after the request is taken.
                if case == 3:
                    take(body)
                handler.connection.shutdown(2)
                return 200, {}, b""
        time.sleep(chance.random() / 20)
        return None

    return respond


def test_every_event_and_span_is_delivered(home, pytestconfig):
    chance = random.Random(0)
    with ExitStack() as stack:
        sink = stack.enter_context(Sink(failing(1, lambda body: sink.bodies.append(body))))
        ingest = stack.enter_context(Ingest(failing(2, lambda body: ingest.take(body))))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": pytestconfig.rootpath}
        writers = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", WRITER, str(number)], **pipes))
            for number in range(WRITERS)
        ]
        flags = "--otlp", sink.url, "--forward", ingest.url, "--content"
        for kill in range(KILLS):
            taken = (sink.bodies, ingest.lines)[kill % 2]
            before = len(taken)
            with collector(*flags) as running:
                if kill % 3:  # However slow the machine, most kills come in mid-delivery.
                    wait_for(lambda taken=taken, before=before: len(taken) > before, "a delivery")
                time.sleep(chance.uniform(0, 0.4))
                assert running.process.poll() is None, running.log
        counts = [int(writer.communicate(b"stop")[0]) for writer in writers]
        once(*flags)

    sessions = [f"{number}-{run + 1}" for number, count in enumerate(counts) for run in range(count)]
    assert Counter(json.loads(line)["session_id"] for line in ingest.lines) == dict.fromkeys(sessions, 6)

    spans = {}
    for span in sink.spans():
        assert spans.setdefault((span.trace_id, span.span_id), span) == span  # A resend is identical.
    assert Counter(s.attributes["gen_ai.conversation.id"] for s in spans.values()) == dict.fromkeys(
        sessions, 3
    )
    for span in spans.values():
        assert "agenteye.unfinished" not in span.attributes
        assert span.name == "invoke_agent planner" or (span.trace_id, span.parent_span_id) in spans
    assert spool(home) == []
    assert [(each["behind"], each["set_aside"]) for each in destinations(home)] == [(0, 0), (0, 0)]
