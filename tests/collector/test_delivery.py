"""Back ends that fail, refuse, hang and lie."""

import json
import re
import signal
import threading
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.backends import Sink, decode_spans, free_port, wait_for
from tests.collector.rig import (
    JSON,
    Ingest,
    collector,
    destinations,
    line,
    once,
    publish,
    record_tools,
    spool,
    spool_lines,
    tools,
)
from tests.commands import run

NAMES = [f"tool{number:02}" for number in range(20)]
HTML = {"Content-Type": "text/html"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
MIB = 1024 * 1024


def test_forward_speaks_the_ingest_protocol(home):
    record_tools("搜索", big=2**53 + 1)
    publish(
        home, b'{ "type":"new",   "session_id":"s", "timestamp":"2026-04-01T12:00:00.000000Z", "x":1.50 }'
    )
    lines = spool_lines(home)
    with Ingest() as ingest:
        once(AGENTEYE_URL=f"{ingest.url}/events?org=1", AGENTEYE_KEY="hunter22\n")
        once(AGENTEYE_URL=f"{ingest.url}/events?org=1")
    ((path, headers, body),) = ingest.requests
    assert (path, sorted(body.split(b"\n"))) == ("/events?org=1", sorted([*lines, b""]))
    assert (headers["Content-Type"], headers["Authorization"]) == ("application/x-ndjson", "Bearer hunter22")
    assert "Content-Encoding" not in headers
    assert spool(home) == []


def test_no_request_passes_8_mib_and_a_longer_line_is_set_aside(home):
    largest = line("big", pad="x" * (8 * MIB - 1 - len(line("big", pad=""))))
    fitting = [line("small"), largest, *(line("big", pad="x" * 3 * MIB) for _ in range(3))]
    publish(home, *fitting, largest.replace(b"xx", b"yyy", 1))
    with Ingest() as ingest:
        assert "over 8 MiB" in once("--forward", ingest.url, expect=1)
    assert ingest.lines == set(fitting)
    assert max(len(body) for *_, body in ingest.requests) == 8 * MIB


FAILURES = {
    "HTTP 400": (400, {}, b"no such project"),
    "HTTP 401 (check the key)": (401, {}, b""),
    "HTTP 403 (check the key)": (403, {}, b""),
    "HTTP 404 (check the URL)": (404, HTML, b"<h1>Not found</h1>"),
    "HTTP 408": (408, {}, b""),
    "HTTP 413": (413, {}, b""),
    "HTTP 429": (429, {"Retry-After": "soon"}, b""),
    "HTTP 500": (500, {}, b""),
    "HTTP 503: \\u202e [31m down": (503, {}, "\u202e\x1b[31m\ndown".encode()),
    "redirects are not followed": (307, {"Location": "/elsewhere"}, b""),
    "(check the URL): a web page": (200, HTML, b"<h1>Sign in</h1>"),
    "this protocol (check the URL): a web page": (200, {}, b"<!DOCTYPE html>"),
    '(check the URL): {"error"': (200, JSON, b'{"error": "quota"}'),
}


@pytest.mark.parametrize("why", FAILURES)
def test_a_destination_that_fails_everything_waits_and_says_why(home, why):
    failure, paths = FAILURES[why], set()

    def refuse(handler, _body):
        paths.add(handler.path)
        return failure

    record_tools(*NAMES)
    lines = spool_lines(home)
    with (
        Sink(refuse) as sink,
        Ingest(refuse) as ingest,
        collector("--otlp", sink.url, "--forward", ingest.url) as running,
    ):
        wait_for(lambda: running.log.count(why) >= 2, why)
        wait_for(lambda: all(each["last_error"] for each in destinations(home)), "status to say why")
        assert [(each["behind"], each["set_aside"]) for each in destinations(home)] == [(20, 0), (40, 0)]
        failure = None
        assert running.stop() == 0
        assert running.log.count("is taking deliveries again") == 2
    assert (sorted(set(tools(sink))), ingest.lines) == (NAMES, set(lines))
    assert {(each["behind"], each["set_aside"], each["last_error"]) for each in destinations(home)} == {
        (0, 0, None)
    }
    assert paths == {"/", "/v1/traces"}


@pytest.mark.parametrize("reply", [b"", b"OK", b"{}", b'{"accepted": 2}', b'{"accepted": 0, "skipped": 2}'])
def test_forward_takes_no_other_2xx_for_success(home, reply):
    record_tools("a")
    with Ingest(lambda *_: (200, JSON, reply)) as ingest, collector("--forward", ingest.url) as running:
        running.wait_for_log("Waiting to try again")
    assert [(each["behind"], each["set_aside"]) for each in destinations(home)] == [(2, 0)]


@pytest.mark.parametrize(
    "reply",
    [
        (202, JSON, b"{}"),
        (204, {}, b""),
        (200, PROTOBUF, b"\n\0"),
        (200, PROTOBUF, b"\x78\x01"),  # A field of some later version.
        (200, JSON, b'{"partialSuccess":{}}'),
        (200, JSON, b'"accepted"'),
        (200, {"Content-Type": "text/plain"}, b"OK"),
    ],
)
def test_otlp_takes_the_usual_forms_of_success(reply):
    record_tools("a")
    with Sink(lambda *_: reply) as sink:
        assert "WARNING" not in once("--otlp", sink.url)


def test_a_warning_with_an_acceptance_is_logged():
    reply = ExportTraceServiceResponse(partial_success={"error_message": "near your quota"})
    record_tools("a")
    with Sink(lambda *_: (200, PROTOBUF, reply.SerializeToString())) as sink:
        assert "took everything, but warns: near your quota" in once("--otlp", sink.url)


@pytest.mark.parametrize(("status", "failures"), [(429, 1), (413, 1), (502, 3)])
def test_retry_after_holds_for_whatever_is_sent_next(status, failures):
    times = []

    def throttle(*_):
        times.append(time.monotonic())
        return len(times) <= failures and (status, {"Retry-After": "1"}, b"")

    record_tools("a", "b")
    with Sink(throttle) as sink:
        once("--otlp", sink.url)
    assert times[failures] - times[failures - 1] >= 1  # A lower bound, which no load can break.


def test_a_batch_whose_reply_is_lost_is_sent_again_unchanged():
    def lose_first_reply(handler, body):
        if not sink.bodies:
            sink.bodies.append(body)
            handler.connection.shutdown(2)
            return 200, {}, b""
        return None

    record_tools(*NAMES)
    with Sink(lose_first_reply) as sink:
        assert "no reply" in once("--otlp", sink.url)
    first, second = sink.bodies
    assert first == second


@pytest.mark.parametrize("status", [400, 413, 422, 500])
def test_one_bad_span_is_set_aside_and_can_be_retried(home, status):
    record_tools(*NAMES[:2], "poison", *NAMES[2:4])
    with Sink(lambda _, body: b"poison" in body and (status, {}, b"cannot parse")) as sink:
        assert "1 span set aside" in once("--otlp", sink.url, expect=1)
        assert sorted(set(tools(sink))) == NAMES[:4]
        (state,) = json.loads(run("status", "--json").stdout)["destinations"]
        assert (state["behind"], state["set_aside"]) == (0, 1)
        assert state["last_error"] == f"HTTP {status}: cannot parse"
        sink.respond = None
        once("--otlp", sink.url, expect=1)
        assert "poison" not in tools(sink)
        once("--otlp", sink.url, "--retry-rejected")
        assert tools(sink).count("poison") == 1
    assert destinations(home)[0]["set_aside"] == 0


def test_skipped_lines_are_found_also_when_they_come_alone_or_in_a_long_run(home):
    good = [line("good"), line("good")]
    with Ingest(skip=b"a,b") as ingest:
        publish(home, *(line("bad", environment="a,b") for _ in range(100)), good[0])
        once("--forward", ingest.url, expect=1)
        publish(home, line("bad", environment="a,b"))
        once("--forward", ingest.url, expect=1)
        publish(home, good[1])
        once("--forward", ingest.url, "--retry-rejected", expect=1)
    assert ingest.lines == set(good)
    assert [(each["behind"], each["set_aside"]) for each in destinations(home)] == [(0, 101)]


@pytest.mark.parametrize("form", ["protobuf", "json"])
def test_rejected_spans_are_final_until_a_retry_finds_them(home, form):
    requests = []

    def reject_poison(_handler, body):
        requests.append(decode_spans(body))
        if b"poison" not in body:
            return None
        if form == "json":
            return 200, JSON, b'{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}}'
        reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too old"})
        return 200, PROTOBUF, reply.SerializeToString()

    record_tools(*NAMES, "poison")
    with Sink(reject_poison) as sink:
        assert "1 span set aside (rejected: too old)" in once("--otlp", sink.url, expect=1)
        assert len(requests) == 1
        once("--otlp", sink.url, "--retry-rejected", expect=1)
        sink.respond, sink.bodies = None, []
        once("--otlp", sink.url, "--retry-rejected")
    assert tools(sink) == ["poison"]


def test_a_size_limit_is_learnt_and_only_a_span_above_it_is_set_aside(home):
    refused = []

    def limit(_handler, body):
        if len(body) > 300_000:
            refused.append(len(decode_spans(body)))
            return 413, {}, b""
        return None

    record_tools("giant", input={"text": "x" * 3 * MIB})
    names = [f"tool{number:03}" for number in range(400)]
    record_tools(*names, input={"text": "x" * 50_000})
    with Sink(limit) as sink:
        once("--otlp", sink.url, "--content", expect=1)
        assert tools(sink) == names
        assert len(refused) < 20
        once("--otlp", sink.url, "--retry-rejected")  # It fits without its content.
    assert tools(sink) == ["giant", *names]


def test_a_dead_destination_holds_up_no_other_and_catches_up_later(home):
    port = free_port()
    with Sink() as sink, collector("--otlp", sink.url, "--otlp", f"http://127.0.0.1:{port}") as running:
        record_tools("a", "b")
        running.wait_for_log("cannot connect: Connection refused")
        record_tools("c")
        sink.wait_for_spans(3)
        wait_for(lambda: not spool(home), "the spool to empty")
        with Sink(port=port) as late:
            assert late.wait_for_spans(3) == sink.spans()


def test_a_new_destination_starts_at_the_oldest_event_and_says_so():
    record_tools(*NAMES)
    once("--local")
    with Sink() as sink, Ingest() as ingest:
        log = once("--otlp", sink.url, "--forward", ingest.url)
        once("--otlp", f"{sink.traces_url}/", "--forward", ingest.url)
    assert re.findall(r"is new and starts at the oldest of (\d+ \w+)", log) == ["20 spans", "40 events"]
    assert (tools(sink), len(ingest.lines)) == (NAMES, 40)


@pytest.fixture
def hung():
    """A back end that never answers. `arrived` is set when it has a request."""
    release, arrived = threading.Event(), threading.Event()

    def hang(*_):
        arrived.set()
        release.wait()
        return 503, {}, b""

    with Sink(hang) as sink:
        sink.arrived = arrived
        yield sink
        release.set()


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--final"], 1)])
def test_sigterm_during_a_hung_request_ends_at_the_drain_timeout(home, hung, flags, status):
    record_tools("a")
    with collector(
        "--otlp", hung.url, "--drain-timeout", 1, *flags, OTEL_EXPORTER_OTLP_TIMEOUT="300"
    ) as running:
        assert hung.arrived.wait(60)
        assert running.stop() == status
        assert "has 1 span behind" in running.log
    hung.respond = None
    once("--otlp", hung.url)
    assert tools(hung) == ["a"]


def test_an_interrupt_ends_a_drain_at_once(hung):
    record_tools("a")
    with collector("--otlp", hung.url, "--once", "--drain-timeout", 900) as running:
        assert hung.arrived.wait(60)
        running.process.send_signal(signal.SIGINT)
        assert running.process.wait(60) == 1


@pytest.mark.parametrize("timeout", ["0.4", "400"])
def test_a_request_times_out_in_seconds_or_milliseconds(hung, timeout):
    record_tools("a")
    with collector("--otlp", hung.url, OTEL_EXPORTER_OTLP_TRACES_TIMEOUT=timeout) as running:
        running.wait_for_log("no reply: timed out after 0.4 seconds")


def test_once_gives_up_at_the_drain_timeout():
    record_tools("a")
    log = once("--otlp", f"http://127.0.0.1:{free_port()}", "--drain-timeout", 0.5, expect=1)
    assert "Not delivered" in log


def test_each_collector_says_why_it_waits():
    record_tools("a")
    url = f"http://127.0.0.1:{free_port()}"
    for _ in range(2):
        with collector("--otlp", url) as running:
            running.wait_for_log("Connection refused. Waiting")


def test_sigterm_delivers_what_was_just_recorded():
    with Sink() as sink, collector("--otlp", sink.url) as running:
        record_tools(*NAMES)
        assert running.stop() == 0
    assert tools(sink) == NAMES
