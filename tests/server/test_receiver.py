"""The two protocols: their replies, their limits, and what an acknowledgement promises."""

import gzip
import itertools
import json
import random
import socket
import sqlite3
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
import urllib3
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from agenteye._server.bodies import MAX_BODY_BYTES
from tests.backends import Sink, wait_for
from tests.collector.rig import Ingest, line, publish, spool
from tests.server.rig import JSON, PROTOBUF, agent_span, bearer, lines, query, request_of, server, tool_span

GZIP = {"Content-Encoding": "gzip"}


def test_events_are_kept_as_they_came_and_a_resend_counts_once(home):
    good = [
        line("agent_start", goal="é"),
        b'{ "type":"new", "session_id":"s", "timestamp":"2026-04-01T12:00:00Z" }',
    ]
    body = b"\xef\xbb\xbf" + b"\r\n".join([good[0], b"", b"not json", good[1]])
    with server() as running:
        for data, headers in (body, {}), (gzip.compress(body), GZIP):
            response = running.post("/events", data, headers)
            assert (response.status, response.json()) == (200, {"accepted": 2, "skipped": 1})
        assert "not json" in running.get("/rejected").data.decode()
    assert lines(home) == sorted(map(bytes.decode, good))


@pytest.mark.parametrize(
    ("path", "headers", "reply"),
    [
        ("/events", {}, b'{"accepted":0,"skipped":0}'),
        ("/v1/traces", PROTOBUF, b""),
        ("/v1/traces", {"Content-Type": "application/json; charset=utf-8"}, b"{}"),
    ],
)
def test_an_empty_request_succeeds(shared, path, headers, reply):
    response = shared.post(path, b"", headers)
    assert (response.status, response.data) == (200, reply)


def test_a_bad_span_is_a_partial_success_in_the_form_of_the_request(shared):
    spans = agent_span(1, session="partial"), tool_span(2, 1) | {"spanId": "abcd"}
    partial = shared.post("/v1/traces", json.dumps(request_of(*spans)), JSON).json()["partialSuccess"]
    assert (partial["rejectedSpans"], "'abcd'" in partial["errorMessage"]) == ("1", True)
    assert query(shared.home, "SELECT turns FROM sessions WHERE session_id = 'partial'") == [(1,)]

    request = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{"name": "no ids"}]}]}])
    response = shared.post("/v1/traces", request.SerializeToString(), PROTOBUF)
    assert (response.status, response.headers["Content-Type"]) == (200, "application/x-protobuf")
    assert ExportTraceServiceResponse.FromString(response.data).partial_success.rejected_spans == 1


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "message"),
    [
        ("/v1/traces", b"\xff\xff", PROTOBUF, 400, "not an OTLP request"),
        ("/v1/traces", b"{", JSON, 400, "not JSON"),
        ("/v1/traces", b'{"resourceSpans": [7]}', JSON, 400, "not OTLP/JSON"),
        ("/v1/traces", b"[" * 100_000, JSON, 400, "not JSON"),
        ("/v1/traces", b"plain", PROTOBUF | GZIP, 400, "not gzip"),
        ("/v1/traces", gzip.compress(b"{}")[:-5], JSON | GZIP, 400, "not gzip"),
        ("/v1/traces", zlib.compress(b"{}")[:-5], JSON | {"Content-Encoding": "deflate"}, 400, "not deflate"),
        ("/v1/traces", b"{}", JSON | {"Content-Encoding": "br"}, 415, "Content-Encoding"),
        ("/v1/traces", b"{}", {"Content-Type": "text/plain"}, 415, "Content-Type"),
        ("/v1/logs", b"{}", JSON, 404, "traces only"),
        ("/", b"{}", JSON, 404, "Events go to /events"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_is_a_status_message_in_the_form_of_the_request(
    shared, path, body, headers, status, message
):
    response = shared.post(path, body, headers)
    is_json = headers["Content-Type"] == "application/json"
    assert response.status == status
    assert message in (response.json()["message"] if is_json else Status.FromString(response.data).message)


def peak_megabytes(running):
    status = Path(f"/proc/{running.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


@pytest.mark.parametrize(("path", "headers"), [("/events", {}), ("/v1/traces", PROTOBUF)])
def test_a_body_past_the_limit_is_refused_in_bounded_memory(shared, path, headers):
    bomb = gzip.compress(bytes(2**24)) * 256
    assert shared.post(path, bomb, headers | GZIP).status == 413
    assert shared.post(path, itertools.repeat(bytes(2**20), 65), headers).status == 413  # With no length.
    with sending_slowly(shared, path, MAX_BODY_BYTES + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert peak_megabytes(shared) < 250


def test_a_request_of_countless_lines_is_refused(shared):
    assert shared.post("/events", b"x\n" * 250_001).status == 413
    crowded = shared.post("/events", b'{"timestamp": "2026-04-01T12:00:00Z"}\n' * 50_001)
    assert (crowded.status, b"share their timestamps" in crowded.data) == (413, True)


def sending_slowly(running, path, length):
    """A connection that has sent a request's head, and one byte of its body."""
    connection = socket.create_connection(("127.0.0.1", running.port), timeout=60)
    headers = JSON | bearer(running.write_key) | {"Host": "127.0.0.1", "Content-Length": length}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n{{".encode())
    return connection


def test_slow_senders_hold_up_nobody(shared):
    connections = [sending_slowly(shared, "/events", 1000) for _ in range(200)]
    assert shared.post("/events", line("note")).status == 200
    assert shared.get("/sessions").status == 200
    for connection in connections:
        connection.close()


def test_while_the_store_is_locked_senders_are_told_to_come_back_and_pages_work(shared):
    with closing(sqlite3.connect(shared.home / "store.db", timeout=60)) as db:
        db.execute("BEGIN IMMEDIATE")
        response = shared.post("/events", line("note"))
        assert (response.status, response.headers["Retry-After"]) == (503, "2")
        assert shared.get("/events").status == 200
    assert shared.post("/events", line("note")).status == 200


@pytest.mark.parametrize("size", [10**4, 10**6])  # The larger waits in a file.
def test_a_full_disk_gets_503_until_there_is_room(small_disk, tmp_path, size):
    disk, enter = small_disk
    sent = [line("note", text=random.Random(seed).randbytes(size // 2).hex()) for seed in range(2)]
    with server(home=tmp_path, inside=enter, seen_at=disk) as running:
        assert running.post("/events", sent[0]).status == 200
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(5 * 10**6))
        for path, body in ("/events", sent[1]), ("/v1/traces", json.dumps(request_of(agent_span(1)))):
            response = running.post(path, body, JSON)
            assert (response.status, response.headers["Retry-After"]) == (503, "2")
        assert running.get("/sessions").status == 200
        (disk / "filler").unlink()
        assert running.post("/events", sent[1]).status == 200
        assert running.get("/events").data.count(b"data-row") == 2


def test_a_host_that_catches_up_has_none_of_its_old_spans_sent_on_as_unfinished():
    lone_result = line("tool_result", 60, "other", tool_name="lone", tool_call_id="1")
    with Sink() as sink, server("--otlp", sink.url) as running:
        running.post("/events", b"\n".join([line("agent_start", 7200), lone_result]))
        sink.wait_for_spans(1)  # So the spans that lack a half have been looked at.
        running.post("/events", line("agent_end", 7100))
        assert running.stop() == 0
    assert [span.attributes.get("agenteye.unfinished") for span in sink.spans()] == [None, None]


def test_nothing_is_acknowledged_into_a_store_that_was_removed(home):
    with server() as running:
        (home / "store.db").unlink()
        assert running.post("/events", line("note")).status == 503
        assert running.process.wait(60) == 1


def test_kills_lose_nothing_that_was_acknowledged(home):
    numbers, acknowledged = itertools.count(1), set()

    def send_until_killed(running):
        with suppress(urllib3.exceptions.HTTPError):
            for number in numbers:
                children = request_of(tool_span(2, 1, trace=number))
                root = request_of(agent_span(1, trace=number, session=f"spans {number}"))
                for name, path, body in (
                    ("events", "/events", line("note", session=f"events {number}")),
                    (None, "/v1/traces", json.dumps(children)),
                    ("spans", "/v1/traces", json.dumps(root)),
                ):
                    if running.post(path, body, JSON).status != 200:
                        break
                    acknowledged.add(name and f"{name} {number}")

    for kill in range(5):
        with ThreadPoolExecutor(8) as pool, server() as running:
            for _ in range(8):
                pool.submit(send_until_killed, running)
            before = len(acknowledged)
            wait_for(lambda before=before: len(acknowledged) > before + 10, "acknowledgements")
            time.sleep(kill / 50)
    stored = dict(query(home, "SELECT session_id, events FROM sessions"))
    for session in acknowledged - {None}:
        assert stored[session] == (4 if session.startswith("spans") else 1)


def test_this_machines_spool_is_shown_and_left_alone_unless_it_is_told_where_events_go(home):
    publish(home, line("agent_start", goal="Recorded here"))
    with Ingest() as ingest, server(AGENTEYE_URL=ingest.url) as running:
        wait_for(lambda: b"Recorded here" in running.get("/sessions").data, "the session")
        assert running.stop() == 0
    assert (len(spool(home)), ingest.requests) == (1, [])
    with server("--local") as running:
        wait_for(lambda: not spool(home), "the spool to empty")
