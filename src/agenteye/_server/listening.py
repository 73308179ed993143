"""Where the server listens, and where people reach it."""

import ipaddress
import re
import ssl
from pathlib import Path

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from agenteye._base.errors import UserError
from agenteye._dashboard.guard import Site
from agenteye._dashboard.server import listen

_USUAL_PORTS = {"http": 80, "https": 443}
_is_prefix = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII).fullmatch


class Listening:
    """Checks the options, and binds the ports."""

    def __init__(
        self,
        host: str,
        port: int,
        *,
        grpc_port: int | None,
        public_url: str | None,
        tls_cert: Path | None,
        tls_key: Path | None,
    ) -> None:
        if public_url is None and not _is_loopback(host):
            raise UserError(
                f"Listening on {host} needs --public-url: the URL that people will open, like"
                " https://eye.example.com."
            )
        self.is_public = public_url is not None
        public_site = None if public_url is None else _site_at(public_url)
        self.tls = _tls(tls_cert, tls_key)
        self.socket = listen(port, host)
        self._name = f"[{host}]" if ":" in host else host
        origin = f"{'https' if self.tls else 'http'}://{self._name}"
        self.url = f"{origin}:{self.socket.getsockname()[1]}"
        self.site = public_site or Site(self.url)

        self._grpc_socket = None if grpc_port is None else listen(grpc_port, host, "--grpc-port")
        self.grpc_url = self._grpc_socket and f"{origin}:{self._grpc_socket.getsockname()[1]}"
        # The private key and the certificate chain, as grpcio wants them.
        self.pem = ((tls_key or tls_cert).read_bytes(), tls_cert.read_bytes()) if tls_cert else None

    def free_grpc_port(self) -> str:
        """grpcio takes no socket, so the port is held only until it binds it. Return the address."""
        assert self._grpc_socket is not None
        with self._grpc_socket as held:
            return f"{self._name}:{held.getsockname()[1]}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _site_at(public_url: str) -> Site:
    """Its origin is spelled as a browser spells it."""
    try:
        url = parse_url(public_url.strip())
    except LocationParseError:
        url = Url()
    prefix = (url.path or "").rstrip("/")
    has_more = url.auth or url.query or url.fragment
    if url.scheme not in _USUAL_PORTS or not url.host or has_more or not _is_prefix(prefix):
        raise UserError("--public-url must be like https://eye.example.com or https://example.com/eye.")
    port = None if url.port == _USUAL_PORTS[url.scheme] else url.port
    return Site(Url(url.scheme, host=url.host, port=port).url, prefix)


def _tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise UserError("--tls-key needs --tls-cert.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        reason = error.strerror
        if isinstance(error, ssl.SSLError):
            reason = "they must be a certificate and its unencrypted key, in PEM"
        raise UserError(f"Cannot load --tls-cert and --tls-key: {reason}.") from error
    return context
