"""What recording costs the agent's process.

By default each case runs once. `--full` takes the best of several rounds, and adds latency and memory.
"""

import resource
import statistics
import sys
import threading
import time
from importlib import import_module

from benchmarks.harness import expect_delivered, measure, report, table, time_runs
from benchmarks.recording_contenders import CONTENDERS
from benchmarks.workload import (
    EVENTS_PER_RUN,
    ODD_SHAPES,
    OVERSIZE_SHAPES,
    RUNS,
    SIZES,
    conversation,
    odd_runs,
    runs,
)

MODULE = "benchmarks.recording"
PEER = "failproofai-sdk"
LATENCY_CONTENDERS = ("agenteye", "agenteye, memory buffer", PEER, "structlog")
OPENTELEMETRY = ("OpenTelemetry SDK, to a file", "OpenTelemetry SDK, over HTTP")
WARM_UP = 5


def cpu(name, size, text):
    count = RUNS.get(size, 30) // (10 if "masking" in name else 1) + WARM_UP
    inputs = odd_runs(size, count) if size in ODD_SHAPES else runs(size, count, fresh=text == "new")
    with CONTENDERS[name]() as contender:
        time_runs(contender.record, contender.flush, inputs[:WARM_UP])
        figures = time_runs(contender.record, contender.flush, inputs[WARM_UP:])
        expect_delivered(contender.runs_delivered(), len(inputs))
    report(**figures)


def _microseconds(call, argument):
    started = time.perf_counter()
    call(argument)
    return (time.perf_counter() - started) * 1e6


def latency(name):
    """Wall time of a run after a pause of over a flush interval, and of runs in 8 threads at once."""
    inputs = runs("small", 1_210)
    with CONTENDERS[name]() as contender:
        contender.record(inputs[0])
        paused, busy = [], []
        for run in inputs[1:10]:
            time.sleep(0.7)
            paused.append(_microseconds(contender.record, run))

        def work(share):
            for run in share:
                busy.append(_microseconds(contender.record, run))
                time.sleep(0.001)  # An agent's threads mostly wait.

        threads = [threading.Thread(target=work, args=(inputs[10 + n :: 8],)) for n in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        contender.flush()
        idle = time.process_time()
        time.sleep(2)
        idle = (time.process_time() - idle) / 2 * 100
        expect_delivered(contender.runs_delivered(), len(inputs))
    cuts = statistics.quantiles(busy, n=100)
    report(paused=statistics.median(paused), p50=cuts[49], p99=cuts[98], idle=idle)


def beside_busy_thread(name):
    """Wall time of a run while another thread computes in Python. Whoever lets go of the GIL waits for it."""
    inputs, done = runs("small", 41), threading.Event()

    def compute():
        while not done.is_set():
            pass

    with CONTENDERS[name]() as contender:
        contender.record(inputs[0])
        thread = threading.Thread(target=compute)
        thread.start()
        times = []
        for run in inputs[1:]:
            time.sleep(0.001)
            times.append(_microseconds(contender.record, run))
        done.set()
        thread.join()
        contender.flush()
        expect_delivered(contender.runs_delivered(), len(inputs))
    report(median=statistics.median(times), mean=statistics.mean(times), worst=max(times))


def oversize(shape):
    """CPU for an event that has to be cut, and for merely encoding its payload."""
    import orjson

    import agenteye

    payload = OVERSIZE_SHAPES[shape]()

    def record(messages):
        agenteye.event.model_request(session_id="s", agent_id="a", messages=messages)

    def milliseconds(call):
        return min(time_runs(call, agenteye.flush, [payload])["caller"] for _ in range(3)) / 1e3

    report(encoding=milliseconds(orjson.dumps), recording=milliseconds(record))


def importing(module):
    started = time.process_time()
    import_module(module)
    report(milliseconds=(time.process_time() - started) * 1e3)


def memory():
    [run] = runs("small", 1)
    peaks, done = {}, 0
    with CONTENDERS["agenteye"]() as contender:
        for events in 500_000, 5_000_000:
            while done < events // EVENTS_PER_RUN:
                contender.record(run._replace(session_id=f"run-{done}"))
                done += 1
            peaks[f"{events:,}"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        contender.flush()
        expect_delivered(contender.runs_delivered(), done)
    report(**peaks)


def masking(name, shape):
    import orjson

    event = {
        "prose": {"output": conversation(200_000)},  # As `messages`, it would be searched only once.
        "records": {
            "output": [
                {"id": n, "url": f"https://shop.example/o/{n}", "state": "shipped"} for n in range(3_000)
            ]
        },
        "code": {
            "output": "def get(key, token=None):\n    return my_cache.get(key) - 1  # see: docs\n" * 3_000
        },
    }[shape]
    line = orjson.dumps(event).decode()
    if name == PEER:
        mask, argument = import_module("failproofai_sdk._redact").redact_json_line, line
    else:
        mask, argument = import_module("agenteye").mask_secrets, event
    mask(argument)
    report(rate=len(line.encode()) / min(_microseconds(mask, argument) for _ in range(3)))


def compare_cpu(title, names, peer, columns, rounds):
    cases = [("cpu", name, *column) for column in columns for name in names]
    figures = measure(MODULE, cases, rounds, pick=min)
    header = ["µs a run (times cheaper)", *(size + " (all new)" * (text == "new") for size, text in columns)]
    for clock, meaning in ("caller", "CPU in the caller"), ("total", "total CPU, flushes included"):

        def cell(name, column, clock=clock):
            cost, peer_cost = (figures["cpu", each, *column][clock] for each in (name, peer))
            return f"{cost:,.1f} ({peer_cost / cost:.2f}×)"

        table(f"{title}: {meaning}", header, [[name, *(cell(name, c) for c in columns)] for name in names])


def main(full):
    def rounds(count):
        return count if full else 1

    usual = [(size, "resent") for size in SIZES]
    plain = [*LATENCY_CONTENDERS, *OPENTELEMETRY, "floor: orjson.dumps", "floor: dumps and write"]
    compare_cpu("Plain events", plain, PEER, [*usual, ("large", "new")], rounds=rounds(7))
    scoped = ["agenteye, scopes", "agenteye, decorators", f"{PEER}, scopes", "Langfuse", "Logfire"]
    compare_cpu("Scopes", scoped, f"{PEER}, scopes", usual[:2], rounds=rounds(5))
    compare_cpu(
        "With masking",
        ["agenteye, masking", f"{PEER}, masking"],
        f"{PEER}, masking",
        usual[:2],
        rounds=rounds(3),
    )
    odd = ["agenteye", "agenteye, decorators", "agenteye, masking", PEER]
    compare_cpu("Odd inputs", odd, PEER, [(shape, "resent") for shape in ODD_SHAPES], rounds=rounds(3))

    shapes = "prose", "records", "code"
    rates = measure(
        MODULE, [("masking", name, shape) for shape in shapes for name in ("agenteye", PEER)], rounds(3)
    )
    rows = [
        [shape, *(rates["masking", name, shape]["rate"] for name in ("agenteye", PEER))] for shape in shapes
    ]
    table("Masking alone", ["MB/s", "agenteye", PEER, "ratio"], [[*row, row[1] / row[2]] for row in rows])

    figures = measure(MODULE, [("beside_busy_thread", name) for name in LATENCY_CONTENDERS], rounds=1)
    header = ["wall µs a run", "median", "mean", "worst"]
    table("Beside a CPU-bound thread", header, [[case[1], *each.values()] for case, each in figures.items()])

    figures = measure(MODULE, [("oversize", shape) for shape in OVERSIZE_SHAPES], rounds=1)
    header = ["CPU ms", "orjson.dumps alone", "recording it, cut"]
    table("Events past 8 MiB", header, [[case[1], *each.values()] for case, each in figures.items()])

    figures = measure(
        MODULE, [("importing", "agenteye"), ("importing", "failproofai_sdk")], rounds=15, pick=min
    )
    table("Import", ["module", "CPU ms"], [[case[1], *each.values()] for case, each in figures.items()])

    if not full:
        return
    figures = measure(MODULE, [("latency", name) for name in LATENCY_CONTENDERS], rounds=rounds(3))
    header = ["wall µs a run", "after a pause", "8 threads, p50", "8 threads, p99", "idle CPU, %"]
    table("Latency", header, [[case[1], *each.values()] for case, each in figures.items()])

    table("Peak memory", ["events", "MiB"], measure(MODULE, [("memory",)], rounds=1)["memory",].items())


if __name__ == "__main__":
    match sys.argv[1:]:
        case [] | ["--full"]:
            main(full=bool(sys.argv[1:]))
        case [case, *arguments]:
            globals()[case](*arguments)
