"""URLs, keys, TLS and the standard variables."""

import base64
import ssl

import pytest
import trustme

from agenteye._collector.address import RemoteAddress
from agenteye._collector.otel_variables import traces_address
from tests.backends import Sink
from tests.collector.rig import Ingest, collector, destinations, once, record_tools, spool, tools
from tests.commands import refusal, run


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("http://localhost:4318", "http://localhost:4318/v1/traces"),
        ("HTTPS://Host.test/otlp/?a=1", "https://host.test/otlp/v1/traces?a=1"),
        ("http://[::1]:4318/v1/traces", "http://[::1]:4318/v1/traces"),
        ("https://host.test/api/v0/traces", "https://host.test/api/v0/traces"),
        ("https://host.test/v2/trace/otlp", "https://host.test/v2/trace/otlp"),
    ],
)
def test_a_base_url_gets_the_traces_path(monkeypatch, given, used):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "https://host.test/v2/trace/otlp")
    assert traces_address(given).url.url == used


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("https://h.test/?api-key=1&org=a", "https://h.test/?org=a&api-key=2", True),
        ("https://me:old@h.test/", "https://me:new@h.test/", True),
        ("https://h.test/?org=a", "https://h.test/?org=b", False),
        ("https://me:x@h.test/", "https://you:x@h.test/", False),
        ("https://h.test/a1b2c3d4e5/in", "https://h.test/f6a7b8c9d0/in", False),
        ("https://h.test/#one", "https://h.test/#two", False),
    ],
)
def test_which_urls_are_one_destination(one, other, same):
    assert (RemoteAddress.parse(one, "").fingerprint == RemoteAddress.parse(other, "").fingerprint) is same


def test_the_standard_variables_are_honoured():
    requests = []
    record_tools("a")
    with Sink(lambda handler, _: requests.append(handler.headers)) as sink:
        once(
            *("--otlp", sink.url),
            OTEL_EXPORTER_OTLP_HEADERS="x-general=1",
            OTEL_EXPORTER_OTLP_TRACES_HEADERS="Authorization=Basic%20YTpi==, x-team = agents,",
            OTEL_SERVICE_NAME="support",
            OTEL_RESOURCE_ATTRIBUTES="service.name=other,region=eu%2Cwest",
            AGENTEYE_KEY="for-ingest-only",
        )
    (headers,) = requests
    assert (headers["Authorization"], headers["x-team"], headers["x-general"]) == (
        "Basic YTpi==",
        "agents",
        None,
    )
    assert (headers["Content-Type"], headers["Content-Encoding"]) == ("application/x-protobuf", "gzip")
    assert sink.spans()[0].resource == {"service.name": "support", "region": "eu,west"}


def test_keys_reach_the_server_and_nothing_else(home):
    keys = ["bearerSECRET", "header SECRET", "passSECRET", "query/SECRET", "path5SECRET", "userSECRET"]
    heard = []

    def quote_the_request(handler, _body):
        said = " ".join([handler.path, handler.headers["Authorization"], handler.headers.get("x-api", "")])
        heard.append(said)
        return 401, {}, said.encode()

    record_tools("a")
    with Sink(quote_the_request) as sink:
        url = sink.url.replace("//", "//userSECRET:passSECRET@") + "/path5SECRET?k=query%2FSECRET"
        environment = {"AGENTEYE_KEY": keys[0], "OTEL_EXPORTER_OTLP_HEADERS": f"x-api={keys[1]}"}
        with collector("--otlp", url, "--forward", sink.url, "--drain-timeout", 0, **environment) as running:
            running.wait_for_log("/v1/traces?k=***: HTTP 401")
            running.wait_for_log("(check the key): / ***")
            running.stop()
            shown = running.log + run("status").stdout + run("status", "--json").stdout
    basic = base64.b64encode(b"userSECRET:passSECRET").decode()
    assert set(heard) == {
        f"/path5SECRET/v1/traces?k=query%2FSECRET Basic {basic} header SECRET",
        "/ Bearer bearerSECRET ",
    }
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode("latin-1")
    for secret in "SECRET", basic:
        assert secret not in shown + stored


def test_a_labelled_destination_has_a_key_of_its_own():
    keys = []
    record_tools("a")
    with Sink(lambda handler, _: keys.append(handler.headers["x-key"])) as sink, Ingest() as ingest:
        once(
            *("--otlp", sink.url, "--otlp", f"{sink.url}#eu-1", "--otlp", f"{sink.url}#open"),
            *("--forward", f"{ingest.url}#eu-1"),
            OTEL_EXPORTER_OTLP_HEADERS="x-key=general",
            OTEL_EXPORTER_OTLP_HEADERS_EU_1="x-key=european",
            AGENTEYE_KEY="general",
            AGENTEYE_KEY_EU_1="european",
        )
    assert sorted(keys, key=str) == [None, "european", "general"]
    assert [(path, headers["Authorization"]) for path, headers, _ in ingest.requests] == [
        ("/", "Bearer european")
    ]


@pytest.mark.parametrize(
    ("option", "variable"),
    [
        ("--otlp", "OTEL_EXPORTER_OTLP_HEADERS"),
        ("--otlp", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"),
        ("--forward", "AGENTEYE_KEY"),
        ("--clickhouse", "CLICKHOUSE_PASSWORD"),
    ],
)
def test_two_hosts_never_share_a_key_without_a_label(monkeypatch, option, variable):
    with Sink() as sink:
        other = sink.url.replace("127.0.0.1", "localhost")
        once(option, sink.url, option, other)
        monkeypatch.setenv(variable, "key=SECRET")
        said = refusal("collect", "--once", option, sink.url, option, other)
        assert f"${variable} would go to both 127.0.0.1 and localhost" in said
        assert "SECRET" not in said
        once(option, sink.url, option, f"{other}#other")


@pytest.mark.parametrize(("given", "sent"), [("none", None), ("GZIP", "gzip"), ("deflate", "deflate")])
def test_the_compression_can_be_chosen(given, sent):
    encodings = []
    record_tools("a")
    with Sink(lambda handler, _: encodings.append(handler.headers["Content-Encoding"])) as sink:
        once(
            *("--otlp", sink.url),
            OTEL_EXPORTER_OTLP_COMPRESSION=given,
            OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
            OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="http/protobuf",
        )
    assert (encodings, tools(sink)) == ([sent], ["a"])


def test_the_length_of_attributes_can_be_limited():
    record_tools("look_up_the_order", input={"q": "é" * 100})
    with Sink() as sink:
        limits = {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "2", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT": "8"}
        once("--otlp", sink.url, "--content", **limits)
    (span,) = sink.spans()
    assert span.attributes["gen_ai.tool.call.arguments"] == '{"q":"éé'
    assert (span.name, tools(sink)) == ("execute_tool look_up_the_order", ["look_up_"])


def test_one_connection_serves_many_requests():
    clients = set()
    with Sink(lambda handler, _: clients.add(handler.client_address)) as sink, collector("--otlp", sink.url):
        for count in 1, 2, 3:
            record_tools(f"tool{count}")
            sink.wait_for_spans(count)
    assert len(clients) == 1


def test_a_rotated_key_carries_on_from_the_same_cursor(home):
    with Sink() as sink, Ingest() as ingest:
        for key in "old", "new":
            record_tools(key)
            once("--otlp", f"{sink.url}?token={key}", "--forward", ingest.url, AGENTEYE_KEY=key)
    assert (tools(sink), len(destinations(home))) == (["new", "old"], 2)
    sent = [(headers["Authorization"], body.count(b"\n")) for _, headers, body in ingest.requests]
    assert sent == [("Bearer old", 2), ("Bearer new", 2)]


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ([], {}, "Say where events should go"),
        (["--local", "--forward", "http://127.0.0.1:1"], {}, "--local sends nothing"),
        (["--otlp", "localhost:4318?key=SECRET"], {}, "--otlp must be a URL"),
        (["--forward", "http://SECRET@localhost:port"], {}, "--forward must be a URL"),
        ([], {"AGENTEYE_URL": "SECRET"}, "$AGENTEYE_URL must be a URL"),
        (["--otlp", "http://localhost?key=SECRET", "--otlp", "http://localhost?key=2"], {}, "is given twice"),
        (
            ["--forward", "http://127.0.0.1:1"],
            {"AGENTEYE_KEY": "SECRET\nx"},
            "$AGENTEYE_KEY holds a character",
        ),
        (["--otlp", "http://127.0.0.1:1"], {"OTEL_EXPORTER_OTLP_HEADERS": "SECRET"}, "name=value"),
        (["--otlp", "http://127.0.0.1:1"], {"OTEL_EXPORTER_OTLP_TIMEOUT": "5s"}, "TIMEOUT is '5s'"),
        (["--otlp", "http://127.0.0.1:1"], {"OTEL_EXPORTER_OTLP_CERTIFICATE": "no.pem"}, "No such file"),
        (["--otlp", "http://127.0.0.1:1"], {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "PROTOCOL is 'grpc'"),
        (["--otlp", "http://127.0.0.1:1"], {"OTEL_EXPORTER_OTLP_COMPRESSION": "br"}, "COMPRESSION is 'br'"),
        (["--otlp", "http://127.0.0.1:1"], {"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "4k"}, "LIMIT is '4k'"),
        (["--local", "--keep", "14"], {}, "not a length of time"),
        (["--local", "--drain-timeout", "nan"], {}, "--drain-timeout"),
        (["--forget", "http://SECRET@localhost"], {}, "not a destination"),
    ],
)
def test_a_mistake_gets_one_line_and_takes_no_file(home, arguments, environment, message):
    record_tools("a")
    result = run("collect", *arguments, status=None, env=environment)
    assert result.returncode
    (said,) = result.stderr.splitlines()
    assert message in said
    assert "SECRET" not in said
    assert spool(home)


class TlsSink(Sink):
    def __init__(self, authority, host="127.0.0.1", clients=False):
        super().__init__()
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(host).configure_cert(context)
        if clients:
            authority.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.path = str(tmp_path / "ca.pem")
    authority.cert_pem.write_to_path(authority.path)
    record_tools("a")
    return authority


@pytest.mark.parametrize("flag", ["--otlp", "--forward"])
def test_tls_is_verified(authority, flag):
    with TlsSink(authority) as sink, collector(flag, sink.url) as running:
        running.wait_for_log("certificate verify failed")
    assert sink.bodies == []


def test_a_trusted_certificate_must_be_for_the_host(authority):
    trust = {"OTEL_EXPORTER_OTLP_CERTIFICATE": authority.path}
    with TlsSink(authority, "other.test") as sink, collector("--otlp", sink.url, **trust) as running:
        running.wait_for_log("mismatch")
    assert sink.bodies == []


@pytest.mark.parametrize("variable", ["OTEL_EXPORTER_OTLP_CERTIFICATE", "SSL_CERT_FILE"])
def test_a_private_authority_can_be_trusted(authority, variable):
    with TlsSink(authority) as sink:
        once("--otlp", sink.url, **{variable: authority.path})
    assert tools(sink) == ["a"]


def test_a_client_certificate_is_presented(authority, tmp_path):
    client = authority.issue_cert("collector.test")
    client.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    client.private_key_pem.write_to_path(tmp_path / "client.key")
    with TlsSink(authority, clients=True) as sink:
        once(
            *("--otlp", sink.url),
            OTEL_EXPORTER_OTLP_CERTIFICATE=authority.path,
            OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=str(tmp_path / "client.pem"),
            OTEL_EXPORTER_OTLP_CLIENT_KEY=str(tmp_path / "client.key"),
        )
    assert tools(sink) == ["a"]


def test_a_proxy_is_used_but_not_for_loopback():
    asked = []
    record_tools("a")
    with Sink(lambda handler, _: asked.append(handler.path)) as proxy, Sink() as local:
        once("--otlp", "http://back-end.invalid", "--otlp", local.url, http_proxy=proxy.url, no_proxy="")
    assert asked == ["http://back-end.invalid/v1/traces"]
    assert tools(proxy) == tools(local) == ["a"]
