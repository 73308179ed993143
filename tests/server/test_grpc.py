"""OTLP over gRPC, from real clients."""

import os
import re
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import grpc
import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from agenteye._keys import Keys
from tests.commands import ROOT, refusal
from tests.server.rig import EXPORT, PROTOBUF, query, server

APP = """from opentelemetry import trace
attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "auto"}
trace.get_tracer("app").start_span("invoke_agent", attributes=attributes).end()"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with server("--grpc-port", 0, home=tmp_path_factory.mktemp("server")) as running:
        yield running


def request(session, *span_ids):
    message = ExportTraceServiceRequest()
    spans = message.resource_spans.add().scope_spans.add().spans
    for span_id in span_ids or [os.urandom(8)]:
        span = spans.add(trace_id=os.urandom(16), span_id=span_id, name="invoke_agent")
        span.start_time_unix_nano = span.end_time_unix_nano = 1_780_000_000 * 10**9
        for key, value in ("gen_ai.operation.name", "invoke_agent"), ("gen_ai.conversation.id", session):
            span.attributes.add(key=key).value.string_value = value
    return message.SerializeToString()


def connect(running, credentials=None):
    address = running.grpc_url.partition("://")[2]
    return grpc.secure_channel(address, credentials) if credentials else grpc.insecure_channel(address)


def export(running, body, key=None, credentials=None, **options):
    metadata = [("authorization", f"Bearer {key or running.write_key}")]
    with connect(running, credentials) as channel:
        reply = channel.unary_unary(EXPORT)(body, metadata=metadata, timeout=120, **options)
    return ExportTraceServiceResponse.FromString(reply)


def refused(*arguments, **options):
    with pytest.raises(grpc.RpcError) as error:
        export(*arguments, **options)
    return error.value


def turns(running, session):
    return query(running.home, f"SELECT count(*) FROM turns WHERE session_id = '{session}'")[0][0]


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_a_request_counts_once_however_it_is_sent(running, compression):
    body = request(session := compression.name * 50)
    assert not export(running, body, compression=compression).HasField("partial_success")
    assert turns(running, session) == 1
    export(running, body)
    assert running.post("/v1/traces", body, PROTOBUF).status == 200
    assert turns(running, session) == 1


def test_a_malformed_span_is_counted_and_the_rest_kept(running):
    assert export(running, request("partly", b"12345678", b"short")).partial_success.rejected_spans == 1
    assert turns(running, "partly") == 1
    assert export(running, b"") == ExportTraceServiceResponse()


def test_it_needs_a_write_key_that_is_still_valid(running):
    key = Keys(running.home).add("brief", "write")
    export(running, b"", key)
    Keys(running.home).revoke("brief")
    assert refused(running, request("no"), key).code() is grpc.StatusCode.UNAUTHENTICATED
    assert refused(running, request("no"), running.read_key).code() is grpc.StatusCode.PERMISSION_DENIED
    assert turns(running, "no") == 0


def test_what_is_not_otlp_or_too_large_is_refused(running):
    assert refused(running, b"\xff nonsense").code() is grpc.StatusCode.INVALID_ARGUMENT
    for compression in grpc.Compression.NoCompression, grpc.Compression.Gzip:
        error = refused(running, bytes(65 * 2**20), compression=compression)
        assert error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_sender_is_told_to_come_back_while_the_store_is_held(running):
    with closing(sqlite3.connect(running.home / "store.db", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        error = refused(running, request("later"))
    assert error.code() is grpc.StatusCode.UNAVAILABLE
    assert "google.rpc.retryinfo-bin" in dict(error.trailing_metadata())


def test_a_sender_that_gives_up_while_its_request_is_being_stored_does_no_harm(running):
    metadata = [("authorization", f"Bearer {running.write_key}")]
    with (
        closing(sqlite3.connect(running.home / "store.db", timeout=60)) as other,
        connect(running) as channel,
    ):
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(grpc.RpcError):
            channel.unary_unary(EXPORT)(request("impatient"), metadata=metadata, timeout=0.5)
        never = threading.Event()
        with pytest.raises(grpc.RpcError):
            channel.stream_unary(EXPORT)(iter(never.wait, True), metadata=metadata, timeout=0.2)
        never.set()
    export(running, request("patient"))
    assert "could not be stored" not in running.log
    assert "never retrieved" not in running.log


def test_stalled_calls_hold_up_no_other_for_long(running):
    ended, metadata = threading.Event(), [("authorization", f"Bearer {running.write_key}")]
    with connect(running) as channel:
        call = channel.stream_unary(EXPORT)
        stalled = [call.future(iter(ended.wait, True), metadata=metadata) for _ in range(200)]
        try:
            channel.unary_unary(EXPORT)(request("beside"), metadata=metadata, timeout=120)
        finally:
            ended.set()
        assert {each.exception().code() for each in stalled} == {grpc.StatusCode.INVALID_ARGUMENT}


def test_tls_covers_it_and_what_was_acknowledged_outlives_a_kill(home, tmp_path):
    authority, pem = trustme.CA(), tmp_path / "both.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    with server("--grpc-port", 0, "--tls-cert", pem) as running:
        assert refused(running, request("clear")).code() is grpc.StatusCode.UNAVAILABLE
        export(running, request("safe"), credentials=grpc.ssl_channel_credentials(authority.cert_pem.bytes()))
    with server("--grpc-port", 0) as running:
        assert running.stop() == 0
    assert (turns(running, "safe"), turns(running, "clear")) == (1, 0)


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--grpc-port" in refusal("serve", "--port", 0, "--grpc-port", taken.getsockname()[1])


def test_the_log_says_that_grpc_came_to_the_http_port(running):
    with grpc.insecure_channel(f"127.0.0.1:{running.port}") as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary(EXPORT)(b"", timeout=60)
    running.wait_for_log("speaks gRPC to the HTTP port")


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_the_manuals_lines_for_opentelemetry_instrument(running, tmp_path, protocol):
    manual = (ROOT / "docs/reference/serve.md").read_text()
    shared = re.search(r"^export OTEL_.*?[^\\]$", manual, re.MULTILINE | re.DOTALL)[0]
    (line,) = (each for each in manual.splitlines() if f"PROTOCOL={protocol} " in each)
    script = f"{shared}\n{line}".replace("https://eye.example.com:4317", running.grpc_url)
    script = script.replace("https://eye.example.com", running.url).replace("...", running.write_key)
    (tmp_path / "app.py").write_text(APP.replace("auto", protocol))
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert turns(running, protocol) == 1
