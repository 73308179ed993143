"""`agenteye serve` beside Phoenix with the same OTLP requests, its pages under that load, and kills.

python -m benchmarks.serve [phoenix] [pages] [kills] [huge]
"""

import gzip
import json
import multiprocessing
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import grpc
import urllib3
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks import workload
from benchmarks.bridge import same_spans
from benchmarks.harness import expect_delivered, table
from benchmarks.workload import SPANS_PER_RUN
from tests.backends import phoenix, wait_for
from tests.server.rig import EXPORT, JSON, PROTOBUF, agent_span, bearer, model_span, query, request_of, server

BATCH = 512  # Spans in a request, as the SDK's batch processor sends them. It cuts some traces in two.
SENDERS = 20
PHOENIX_REQUESTS, OUR_REQUESTS = 3, 45  # Multiples of three, which end with a whole trace.
PAGES = "/sessions", "/events", "/stats?since=1s", "/sessions/run-5", "/errors"
KILLS = 20
HEADERS = PROTOBUF | {"Content-Encoding": "gzip"}


@cache
def requests(count, batch=BATCH):
    """Gzipped requests of the plain SDK's spans, with chat content, and how many spans they have."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    record = same_spans(provider.get_tracer("benchmark"))
    for run in workload.runs("chat", count * batch // SPANS_PER_RUN):
        record(run)
    spans = exporter.get_finished_spans()
    bodies = (encode_spans(spans[start : start + batch]) for start in range(0, len(spans), batch))
    return [gzip.compress(body.SerializeToString(), 1) for body in bodies], len(spans)


def send(url, headers, bodies):
    """Send each once it is accepted, from many senders at once, as exporters that never give up would."""
    pool = urllib3.PoolManager(maxsize=SENDERS, timeout=300, retries=False)

    def deliver(body):
        while (response := pool.request("POST", url, body=body, headers=HEADERS | headers)).status != 200:
            assert response.status == 503, response.data
            time.sleep(float(response.headers.get("Retry-After", 1)))

    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(deliver, bodies))


def send_by_grpc(running, bodies):
    """As `send`, with a connection for each sender. The client packs each body itself."""
    metadata = [("authorization", f"Bearer {running.write_key}")]

    def deliver(share):
        own_connection = [("grpc.use_local_subchannel_pool", 1)]
        address = running.grpc_url.partition("://")[2]
        with grpc.insecure_channel(address, own_connection, grpc.Compression.Gzip) as channel:
            for body in share:
                while error := channel.unary_unary(EXPORT).future(body, metadata=metadata).exception():
                    assert error.code() is grpc.StatusCode.UNAVAILABLE, error
                    time.sleep(2)

    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(deliver, (bodies[start::SENDERS] for start in range(SENDERS))))


def usage(pid):
    """CPU seconds so far, and peak MB."""
    times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, times)) / 100, int(peak) / 1024


def time_intake(pid, send_all, spans, count_stored):
    """Spans a second until all can be queried, spans a CPU second, and peak MB."""
    cpu_before, started = usage(pid)[0], time.perf_counter()
    send_all()
    while count_stored() < spans:
        time.sleep(0.05)
    seconds = time.perf_counter() - started
    cpu, megabytes = usage(pid)
    return [spans / seconds, spans / (cpu - cpu_before), megabytes]


def count_rows(path, rows):
    """Both are asked through their SQLite files, which costs neither server anything."""
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=60)) as db:
        return db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def time_ours(protocol, bodies, spans):
    with tempfile.TemporaryDirectory() as home, server("--grpc-port", 0, home=home) as running:
        if protocol == "gRPC":
            send_all = partial(send_by_grpc, running, list(map(gzip.decompress, bodies)))
        else:
            send_all = partial(send, f"{running.url}/v1/traces", bearer(running.write_key), bodies)
        count = partial(count_rows, f"{home}/store.db", "spans")
        figures = time_intake(running.process.pid, send_all, spans, count)
        stored = query(home, "SELECT sum(turns + model_calls + tool_calls) FROM sessions")
        expect_delivered(stored, [(spans,)])
    return figures


def beside_phoenix():
    (warm_up,), warm_spans = requests(1, 30)
    bodies, spans = requests(2 * OUR_REQUESTS)[0][:OUR_REQUESTS], OUR_REQUESTS * BATCH
    with phoenix() as peer:
        count = partial(count_rows, peer.folder / "phoenix.db", "spans")
        to_peer = partial(send, peer.traces_url, {})
        time_intake(peer.pid, partial(to_peer, [warm_up]), warm_spans, count)
        some = PHOENIX_REQUESTS * BATCH
        theirs = time_intake(
            peer.pid, partial(to_peer, bodies[:PHOENIX_REQUESTS]), some, lambda: count() - warm_spans
        )
    rows = [["Phoenix", some, *theirs]]
    for protocol in "HTTP", "gRPC":
        ours = time_ours(protocol, bodies, spans)
        rows.append([f"agenteye, {protocol}", spans, *ours])
        rows.append(["÷ Phoenix", "", *(a / b for a, b in zip(ours, theirs, strict=True))])
    header = ["", "spans", "spans a second", "spans a CPU second", "peak MB"]
    table(f"OTLP from {SENDERS} senders, until every span can be queried", header, rows)


def page_times(running, goes_on):
    """Median milliseconds for each page, while a reader opens one every 50 ms."""
    times = {path: [] for path in PAGES}
    while goes_on(len(times[PAGES[-1]])):
        for path in PAGES:
            started = time.perf_counter()
            assert running.get(path).status == 200
            times[path].append(1000 * (time.perf_counter() - started))
            time.sleep(0.05)
    return {path: statistics.median(each) for path, each in times.items()}


def pages():
    bodies, _ = requests(2 * OUR_REQUESTS)
    before, during = bodies[:OUR_REQUESTS], bodies[OUR_REQUESTS:]
    with tempfile.TemporaryDirectory() as home, server(home=home) as running:
        destination = f"{running.url}/v1/traces", bearer(running.write_key)
        send(*destination, before)
        idle_before = page_times(running, lambda rounds: rounds < 7)
        load = multiprocessing.get_context("fork").Process(target=send, args=(*destination, during))
        started = time.perf_counter()
        load.start()
        loaded = page_times(running, lambda _: load.is_alive())
        rate = len(during) * BATCH / (time.perf_counter() - started)
        idle_after = page_times(running, lambda rounds: rounds < 7)
    idle = {path: (idle_before[path] + idle_after[path]) / 2 for path in PAGES}  # The store grows meanwhile.
    rows = [[f"`{path}`", idle[path], loaded[path], loaded[path] / idle[path]] for path in PAGES]
    title = f"Pages, in ms, while {SENDERS} senders deliver {rate:,.0f} spans a second"
    table(title, ["page", "idle", "under load", "ratio"], rows)


def kills():
    """Only what was not acknowledged is sent again, so a span that is missing in the end was lost."""
    bodies, spans = requests(400, 50)
    chance, due = random.Random(1), set(bodies)

    def deliver(running, body):
        if running.post("/v1/traces", body, HEADERS).status == 200:
            due.remove(body)

    with tempfile.TemporaryDirectory() as home:
        for _ in range(KILLS):
            with ThreadPoolExecutor(SENDERS) as senders, server(home=home) as running:
                target = len(due) - chance.randint(1, 8)
                for body in chance.sample(sorted(due), len(due)):
                    senders.submit(deliver, running, body)
                while len(due) > max(target, 0):
                    time.sleep(0.001)
                time.sleep(chance.random() / 20)
        acknowledged = len(bodies) - len(due)
        with server(home=home) as running:
            send(f"{running.url}/v1/traces", bearer(running.write_key), list(due))
            running.stop()
        ((stored,),) = query(home, "SELECT count(*) FROM spans")
    header = ["kills", "requests acknowledged between them", "spans sent", "spans stored"]
    table("SIGKILL under load", header, [[KILLS, acknowledged, spans, stored]])
    expect_delivered(stored, spans)


def huge():
    """Memory for one model call with a long history. An emoji makes Python take four bytes a character."""
    message = {"role": "user", "parts": [{"type": "text", "content": "😀" + "word " * 200}]}
    rows = []
    for messages in 8_000, 12_000, 56_000:
        history = json.dumps([message] * messages, ensure_ascii=False)
        request = request_of(agent_span(1), model_span(2, 1, gen_ai__input__messages=history))
        body = json.dumps(request, ensure_ascii=False).encode()
        with tempfile.TemporaryDirectory() as home, server(home=home) as running:
            assert running.post("/v1/traces", body, JSON).status == 200
            wait_for(lambda home=home: count_rows(f"{home}/store.db", "spans") == 2, "the spans")
            rows.append([len(body) / 2**20, usage(running.process.pid)[1]])
    table("One huge span", ["MiB", "peak MB"], rows)


PARTS = {"phoenix": beside_phoenix, "pages": pages, "kills": kills, "huge": huge}

if __name__ == "__main__":
    for name in sys.argv[1:] or ("phoenix", "pages"):
        PARTS[name]()
