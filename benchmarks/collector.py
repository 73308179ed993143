"""What it costs to get spans to a back end through the collector, how soon they arrive, and in what memory.

python -m benchmarks.collector [cpu] [long] [odd] [latency] [memory]

Without a name it runs all but `odd` and `memory`, which take a minute or two each.
"""

import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks import long_histories, workload
from benchmarks.bridge import CROWD, ODD_INPUTS, _provider, event_runs, plain
from benchmarks.harness import expect_delivered, measure, otlp_sink, report, table, time_runs
from benchmarks.workload import SPANS_PER_RUN

RUNS = {"small": 3_000, "chat": 1_500}
BACKLOGS = (100_000, 1000), (1_000_000, 1000), (115_000, 1)  # Events in all, and in each file.
LATENCY_RUNS = 60


@contextmanager
def collector(*arguments, home=None):
    """Run a collector until the block ends, and give a dict that then has its CPU seconds and peak MB."""
    command = [sys.executable, "-m", "agenteye", "collect", "--drain-timeout", "600", *arguments]
    usage = {}
    with subprocess.Popen([*command, *(["--home", home] if home else [])], stderr=subprocess.PIPE) as process:
        process.stderr.readline()  # It has started.
        try:
            yield usage
        finally:
            if "--once" not in arguments:
                process.terminate()
            log = process.stderr.read()
            _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(log.decode())
    usage.update(cpu=used.ru_utime + used.ru_stime, memory=used.ru_maxrss / 1024)


def through_collector(url, inputs, record, finish):
    import agenteye

    with collector("--otlp", url, "--content") as idle:  # The SDK's start-up is not counted either.
        pass
    with collector("--otlp", url, "--content") as usage:
        agent = time_runs(record, lambda: (finish(), agenteye.flush(120)), inputs)
    return {"agent": agent["total"], "collector": (usage["cpu"] - idle["cpu"]) / len(inputs) * 1e6}


def through_sdk(url, inputs, crowd=False):
    """The same spans with the same attributes. It does not compress, as by default."""
    os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "100000"  # Or it drops spans.
    return {"agent": time_runs(*plain(url, crowd), inputs)["total"], "collector": 0}


ROUTES = {
    "collector": lambda url, inputs, crowd=False: through_collector(url, inputs, *event_runs(crowd)),
    "sdk": through_sdk,
}


def run_case(route, size):
    inputs = ODD_INPUTS[size]() if size in ODD_INPUTS else workload.runs(size, RUNS[size])
    with otlp_sink() as (url, count):
        figures = ROUTES[route](url, inputs, crowd=size == CROWD)
        expect_delivered(count(), len(inputs) * SPANS_PER_RUN)
    report(**figures)


def check_routes_agree():
    from tests.backends import Sink

    def parsed(value):
        return json.loads(value) if isinstance(value, str) and value[0] in "[{" else value

    seen = []
    for route in ROUTES.values():
        with Sink() as sink:
            route(sink.url, workload.runs("chat", 1))
            seen.append(
                {(s.name, s.kind): {k: parsed(v) for k, v in s.attributes.items()} for s in sink.spans()}
            )
    if seen[0] != seen[1] or len(seen[0]) != SPANS_PER_RUN:
        sys.exit(f"The two routes send different spans: {seen}")


def cpu():
    check_routes_agree()
    compare("CPU µs to get a run's 3 spans to a loopback sink, with content", RUNS, rounds=3)


def odd():
    compare("The same on odd inputs", ODD_INPUTS, rounds=2)


def compare(title, sizes, rounds):
    least = measure(
        "benchmarks.collector", [(route, size) for size in sizes for route in ROUTES], rounds, pick=min
    )
    rows = []
    for size in sizes:
        sdk, ours = least["sdk", size]["agent"], least["collector", size]
        agent, both = ours["agent"], ours["agent"] + ours["collector"]
        rows.append([size, sdk, agent, ours["collector"], agent / sdk, both / sdk])
    header = ["input", "OpenTelemetry SDK", "agent", "collector", "agent / SDK", "agent and collector / SDK"]
    table(title, header, rows)


def run_long_case(encoder, compression, events_file):
    """`encoder` is the JSON library of the plain SDK's user, or `collector` for our way."""
    import orjson

    os.environ.update(OTEL_EXPORTER_OTLP_COMPRESSION=compression, OTEL_BSP_MAX_QUEUE_SIZE="100000")
    os.environ["OTEL_BSP_MAX_EXPORT_BATCH_SIZE"] = "32"  # It drops a batch that is over 64 MiB.
    events = pickle.loads(Path(events_file).read_bytes())
    with otlp_sink() as (url, count):
        if encoder == "collector":
            figures = through_collector(url, events, long_histories.as_event, lambda: None)
        else:
            dumps = (
                long_histories.with_json if encoder == "json" else lambda value: orjson.dumps(value).decode()
            )
            provider = _provider(url)
            record = long_histories.as_spans(provider.get_tracer("benchmark"), dumps)
            figures = {"agent": time_runs(record, provider.force_flush, events)["total"], "collector": 0}
        expect_delivered(count(), len(events) // 2)
    calls = sum(event["type"] == "model_request" for event in events)
    report(**{name: figure * len(events) / calls for name, figure in figures.items()})


def long():
    """Our default is gzip, and the SDK's is none."""
    ways = [
        ("json", "none"),
        ("orjson", "none"),
        ("collector", "gzip"),
        ("collector", "none"),
    ]
    rows = []
    for shape in long_histories.SHAPES:
        with tempfile.NamedTemporaryFile() as file:
            # A pickle keeps what the events share.
            Path(file.name).write_bytes(pickle.dumps(long_histories.events_of(shape)))
            cases = [("long", *way, file.name) for way in ways]
            figures = list(measure("benchmarks.collector", cases, rounds=1).values())
        by_json, by_orjson, ours, ours_plain = (each["agent"] + each["collector"] for each in figures)
        ratios = ours / by_json, ours / by_orjson, ours_plain / by_json
        rows.append([shape, by_json, by_orjson, figures[2]["agent"], figures[2]["collector"], *ratios])
    header = [
        "input",
        "SDK, json",
        "SDK, orjson",
        "agent",
        "collector",
        "both / SDK, json",
        "both / SDK, orjson",
        "both without gzip / SDK, json",
    ]
    table("CPU µs for each model call of a long history, with content", header, rows)


def latency():
    import agenteye
    from tests.backends import Sink, decode_spans, wait_for

    delays = []

    def note(_handler, body):
        arrived = time.time_ns()
        delays.extend((arrived - span.end_ns) / 1e9 for span in decode_spans(body))

    record = workload.with_events(agenteye.event)
    with Sink(note) as sink, collector("--otlp", sink.url, "--content"):
        for run in workload.runs("chat", LATENCY_RUNS):
            record(run)
            time.sleep(0.05)
        wait_for(lambda: len(delays) >= LATENCY_RUNS * SPANS_PER_RUN, "every span")
    row = [len(delays), statistics.median(delays), max(delays)]
    table(
        "Seconds from a span's end to the back end, at 20 runs a second", ["spans", "median", "most"], [row]
    )


def memory():
    from benchmarks.store_events import write_spool

    rows = []
    for events, per_file in BACKLOGS:
        with tempfile.TemporaryDirectory() as home, otlp_sink() as (url, count):
            write_spool(Path(home), events, per_file=per_file)
            started = time.perf_counter()
            with collector("--otlp", url, "--content", "--once", home=home) as usage:
                pass
            seconds = time.perf_counter() - started
            expect_delivered(count(), _finished_spans(home))
        counts = f"{events:,}", f"{events // per_file:,}"
        rows.append([*counts, usage["memory"], seconds, usage["cpu"] / events * 1e6])
    header = ["events", "files", "peak MB", "seconds", "CPU µs an event"]
    table("Draining a backlog to a loopback sink", header, rows)


def _finished_spans(home):
    from agenteye._store.database import Store

    with Store(Path(home)) as store:
        return store.value("SELECT count(*) FROM spans WHERE ended_at IS NOT NULL")


PARTS = {"cpu": cpu, "long": long, "odd": odd, "latency": latency, "memory": memory}


def main(names):
    with tempfile.TemporaryDirectory() as home:
        import agenteye

        for name in names or ("cpu", "long", "latency"):
            os.environ["AGENTEYE_HOME"] = f"{home}/{name}"
            agenteye.configure(base_dir=None)
            PARTS[name]()


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in ROUTES:
        run_case(*sys.argv[1:])
    elif len(sys.argv) == 5 and sys.argv[1] == "long":
        run_long_case(*sys.argv[2:])
    else:
        main(sys.argv[1:])
