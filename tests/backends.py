"""Servers on loopback, for tests and benchmarks: an OTLP sink, rotel, Phoenix, ClickHouse and nginx."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import urllib.error
import urllib.parse
import urllib.request
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import zstandard

ENVIRONMENTS = Path(__file__).resolve().parent.parent / ".venvs"
PHOENIX_PORT = 6006  # Inside its own network namespace, where every port is free.

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(check, what, timeout=60):
    """Poll until `check()` gives something true, and return that."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}")
        time.sleep(pause := min(pause * 2, 0.05))
    return result


def post(url, text):
    """The text of the reply. If that is an error, the exception quotes it."""
    try:
        with _direct.open(url, text.encode()) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        raise RuntimeError(error.read().decode()) from None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def require(found, what):
    """Skip a test that needs something absent, except in CI, where nothing may be skipped."""
    if not found:
        raise (RuntimeError if os.environ.get("CI") else unittest.SkipTest)(f"{what} is missing")
    return found


def sized(quick, in_ci):
    """The size of a soak: one that shows every case in `make test`, and the full one in CI."""
    return in_ci if os.environ.get("CI") else quick


def installed(environment, pattern):
    if os.environ.get("WITHOUT_BACKENDS"):
        raise unittest.SkipTest("Back ends are left out (make backends test BACKENDS=1)")
    found = next((ENVIRONMENTS / environment).glob(pattern), None)
    return require(found, f"The {environment} environment (make backends)")


@dataclass
class ReceivedSpan:
    name: str
    trace_id: str
    span_id: str
    parent_span_id: str  # Empty for a root.
    kind: int
    start_ns: int
    end_ns: int
    failed: bool
    status_message: str
    attributes: dict
    resource: dict
    scope: str


def decode_spans(body):
    """The spans of one OTLP protobuf request."""
    return [
        ReceivedSpan(
            span.name,
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.kind,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            span.status.code == span.status.STATUS_CODE_ERROR,
            span.status.message,
            _attributes(span.attributes),
            _attributes(resource.resource.attributes),
            scope.scope.name,
        )
        for resource in _parse(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def _parse(body):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    return ExportTraceServiceRequest.FromString(body)


def _attributes(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value):
    match kind := value.WhichOneof("value"):
        case "array_value":
            return tuple(_value(item) for item in value.array_value.values)
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
    return kind and getattr(value, kind)


class Sink:
    """An OTLP/HTTP server that keeps what it accepts. Use it as a context manager.

    `respond(handler, body)` may return `(status, headers, reply)` to refuse a request, or None to accept it.
    """

    def __init__(self, respond=None, port=0):
        self.respond = respond
        self.bodies = []
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _SinkHandler)
        self._server.sink = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.traces_url = f"{self.url}/v1/traces"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def spans(self):
        return [span for body in list(self.bodies) for span in decode_spans(body)]

    def count(self):
        requests = map(_parse, list(self.bodies))
        return sum(
            len(s.spans) for request in requests for r in request.resource_spans for s in r.scope_spans
        )

    def wait_for_spans(self, count, timeout=60):
        wait_for(lambda: self.count() >= count, f"{count} spans", timeout)
        return self.spans()


class _SinkHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sink = self.server.sink
        body = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(body) < length:  # Its sender was killed, and no real server would take half a request.
            self.close_connection = True
            return
        if (encoding := self.headers["Content-Encoding"]) == "zstd":
            body = zstandard.decompress(body)
        elif encoding:
            body = zlib.decompress(body, {"gzip": 31, "deflate": 15}[encoding])
        refusal = sink.respond and sink.respond(self, body)
        if not refusal:
            sink.bodies.append(body)
        status, headers, reply = refusal or (200, {"Content-Type": "application/x-protobuf"}, b"")
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextmanager
def _running(command, ready, **options):
    """Run a server in a process group of its own, from when it is ready until the block ends."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
        try:
            wait_for(lambda: process.poll() is not None or ready(), f"{command[0]} to start", timeout=240)
            if process.returncode is not None:
                log.seek(0)
                raise RuntimeError(f"{command[0]} exited with {process.returncode}:\n{log.read()}")
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def clickhouse():
    """Run the real engine, from chdb, behind a stand-in for its HTTP interface, and give the URL.

    $CLICKHOUSE_ENGINE names another environment than `chdb`.
    """
    python, port = installed(os.environ.get("CLICKHOUSE_ENGINE", "chdb"), "bin/python"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [python, Path(__file__).with_name("clickhouse_front.py"), str(port), folder]
        with _running(command, lambda: _is_listening(port)):
            yield f"http://127.0.0.1:{port}"


@contextmanager
def rotel(sink, *options):
    """Run a real collector that forwards to `sink.url`, and give its base URL for OTLP/HTTP."""
    port = free_port()
    command = [
        *(installed("rotel", "lib/*/site-packages/rotel/rotel-agent"), "start"),
        *("--otlp-grpc-endpoint", f"127.0.0.1:{free_port()}", "--otlp-http-endpoint", f"127.0.0.1:{port}"),
        *("--exporter", "otlp", "--otlp-exporter-protocol", "http", "--otlp-exporter-endpoint", sink.url),
        *options,
    ]
    with _running(command, lambda: _is_listening(port), env={}):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def nginx(port, server):
    """Run a real nginx. `server` is the inside of its one server block, which listens on `port`."""
    program = require(shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"), "nginx")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid;
            events {{}}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{ {server} }}
            }}""")
        command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with _running(command, lambda: _is_listening(port)):
            yield


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Phoenix:
    def __init__(self, url, folder):
        self.url = url
        self.folder = Path(folder)
        self.pid = None
        self.traces_url = f"{url}/v1/traces"

    def get(self, path, **query):
        with _direct.open(f"{self.url}{path}?{urllib.parse.urlencode(query)}", timeout=60) as reply:
            return reply.read()

    def ready(self):
        with suppress(OSError):
            return self.get("/healthz")

    def spans(self, project="default"):
        """Every span as Phoenix's REST API gives it, with `name`, `span_kind` and `attributes`."""
        spans, query = [], {"limit": 1000}
        while True:
            page = json.loads(self.get(f"/v1/projects/{project}/spans", **query))
            spans += page["data"]
            if not page["next_cursor"]:
                return spans
            query["cursor"] = page["next_cursor"]

    def wait_for_spans(self, count, timeout=120):
        wait_for(lambda: len(self.spans()) >= count, f"{count} spans in Phoenix", timeout)
        return self.spans()


@contextmanager
def phoenix():
    """Run a real Phoenix, which takes about half a minute to start, and give a `Phoenix`.

    Its gRPC port binds every interface, so it runs in a network namespace that has only loopback. The one
    way in is a loopback socket that is opened here and served from there.
    """
    program = installed("phoenix", "bin/phoenix")
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    usable = shutil.which("unshare") and shutil.which("ip") and not subprocess.call([*unshare, "true"])
    require(usable, "A private network namespace (unshare, ip)")
    with socket.create_server(("127.0.0.1", 0)) as door, tempfile.TemporaryDirectory() as folder:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "PHOENIX_WORKING_DIR": folder,
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(PHOENIX_PORT),
            "PHOENIX_GRPC_PORT": str(PHOENIX_PORT + 1),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
            "PHOENIX_ENABLE_MCP_SERVER": "false",
        }
        server = Phoenix(f"http://127.0.0.1:{door.getsockname()[1]}", folder)
        command = [*unshare, sys.executable, "-P", __file__, str(program), str(door.fileno())]
        with _running(command, server.ready, env=environment, pass_fds=[door.fileno()]):
            server.pid = int(Path(folder, "pid").read_text())
            yield server


def _host_phoenix(program, door):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    threading.Thread(target=_relay, args=(door,), daemon=True).start()
    process = subprocess.Popen([program, "serve"])
    Path(os.environ["PHOENIX_WORKING_DIR"], "pid").write_text(str(process.pid))
    sys.exit(process.wait())


def _relay(door):
    while True:
        outer, _ = door.accept()
        try:
            inner = socket.create_connection(("127.0.0.1", PHOENIX_PORT))
        except ConnectionRefusedError:
            outer.close()
            continue
        for ends in (outer, inner), (inner, outer):
            threading.Thread(target=_pipe, args=ends, daemon=True).start()


def _pipe(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    _host_phoenix(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
