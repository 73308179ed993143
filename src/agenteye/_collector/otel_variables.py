"""The standard `OTEL_*` variables."""

import os
import ssl
from urllib.parse import unquote

from agenteye._base.errors import UserError
from agenteye._collector.address import RemoteAddress
from agenteye._collector.endpoint import header

TRACES_PATH = "/v1/traces"
PROTOCOL = "http/protobuf"
DEFAULT_SERVICE = "agenteye"
DEFAULT_TIMEOUT = 10
MAX_TIMEOUT_SECONDS = 300


def exporter_variable(setting: str) -> tuple[str, str]:
    """The name and value of the variable for traces if that is set, and else of the general one."""
    return _first_set(f"OTEL_EXPORTER_OTLP_TRACES_{setting}", f"OTEL_EXPORTER_OTLP_{setting}")


def traces_address(url: str) -> RemoteAddress:
    """Where spans go, given a back end's URL."""
    address = RemoteAddress.parse(url, "--otlp")
    if exporter_variable("ENDPOINT") == ("$OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url):
        return address  # By the standard, that one is complete whatever its path.
    path = (address.url.path or "").rstrip("/")
    return RemoteAddress(address.url._replace(path=path if path.endswith("/traces") else path + TRACES_PATH))


def check_protocol() -> None:
    source, protocol = exporter_variable("PROTOCOL")
    if protocol.lower() not in ("", PROTOCOL):
        raise UserError(
            f"{source} is {protocol!r}, but the collector sends only {PROTOCOL}. Give it the back end's HTTP"
            f" URL, and set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL={PROTOCOL} for it."
        )


def compression() -> str | None:
    """The `Content-Encoding` of requests."""
    source, text = exporter_variable("COMPRESSION")
    name = text.lower() or "gzip"
    if name not in ("gzip", "deflate", "none"):
        raise UserError(f"{source} is {text!r}, but the collector knows only gzip, deflate and none.")
    return None if name == "none" else name


def attribute_length_limit() -> int | None:
    source, text = _first_set("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
    if text and not text.isdecimal():
        raise UserError(f"{source} is {text!r}, which is not a number of characters.")
    return int(text) if text else None


def headers(suffix: str) -> tuple[str, dict[str, str]]:
    """The variable that gives them, and the headers."""
    source, text = exporter_variable(f"HEADERS{suffix}")
    found: dict[str, str] = {}
    for name, value in _pairs(source, text).items():
        found |= header(name, value, source)
    return source, found


def timeout() -> float:
    """Python's SDK reads seconds, and the specification says milliseconds. The size tells which is meant."""
    source, text = exporter_variable("TIMEOUT")
    try:
        number = float(text or DEFAULT_TIMEOUT)
    except ValueError:
        number = 0
    if not 0 < number < 10**9:
        raise UserError(f"{source} is {text!r}, which is not a positive number of seconds.")
    return number if number <= MAX_TIMEOUT_SECONDS else number / 1000


def tls() -> ssl.SSLContext | None:
    """None if the system's own certificates will do."""
    source, authority = exporter_variable("CERTIFICATE")
    client_source, certificate = exporter_variable("CLIENT_CERTIFICATE")
    if not authority and not certificate:
        return None
    try:
        context = ssl.create_default_context(cafile=authority or None)
        if certificate:
            source = f"{client_source}, or its key"
            context.load_cert_chain(certificate, exporter_variable("CLIENT_KEY")[1] or None, password="")
    except OSError as error:
        raise UserError(f"Cannot load {source}: {error.strerror}.") from error
    return context


def resource() -> dict[str, str]:
    attributes = _pairs("$OTEL_RESOURCE_ATTRIBUTES", os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    service = os.environ.get("OTEL_SERVICE_NAME", "").strip() or attributes.get("service.name")
    return attributes | {"service.name": service or DEFAULT_SERVICE}


def _first_set(*names: str) -> tuple[str, str]:
    for name in names:
        if value := os.environ.get(name, "").strip():
            break
    return f"${name}", value


def _pairs(source: str, text: str) -> dict[str, str]:
    pairs = {}
    for item in filter(str.strip, text.split(",")):
        name, equals, value = item.partition("=")
        if not equals or not name.strip():
            raise UserError(f"{source} must be a list like name=value,name=value.")
        pairs[unquote(name).strip()] = unquote(value).strip()
    return pairs
