"""Send requests to one URL, and say what the answer means without repeating a key."""

import io
import re
import ssl
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlencode

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, ProtocolError, ReadTimeoutError
from urllib3.util import Retry, Url, make_headers

from agenteye._base.errors import UserError
from agenteye._base.version import __version__
from agenteye._base.wording import one_line
from agenteye._collector.address import HIDDEN, RemoteAddress
from agenteye._collector.reply import Outcome, Reply

MAX_REPLY_BYTES = 1024 * 1024
_SHORTEST_KEY = 4

# Any other status says nothing about the records: the key, the URL or the server's state is at fault.
_OUTCOMES = {
    **dict.fromkeys((400, 422), Outcome.REFUSED),
    413: Outcome.TOO_LARGE,
    # 403 is also how a firewall answers a prompt that looks like an attack.
    **dict.fromkeys((403, 408, 500, 502, 504), Outcome.SERVER_ERROR),
}
_ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "redirects are not followed"),
    **dict.fromkeys((401, 403), "check the key"),
    **dict.fromkeys((404, 405, 415), "check the URL"),
}

# From the body of a 2xx reply to its meaning, or to None if it is not of the protocol.
Reader = Callable[[bytes], Reply | None]
# They are added to the URL's own, or replace them. None leaves one out.
Parameters = Mapping[str, str | None]


class Endpoint:
    """Use it from one thread at a time."""

    def __init__(
        self,
        address: RemoteAddress,
        protocol: dict[str, str],
        credentials: dict[str, str],
        *,
        timeout: float,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """`protocol` and `credentials` are headers. No value of the second is ever shown."""
        self.address = address
        self._url = address.url._replace(auth=None, fragment=None)
        credentials = credentials | _basic(address.url, "basic_auth")
        self._headers = {"user-agent": f"agenteye/{__version__}"} | credentials | protocol
        self._pool = _pool(address.url, timeout, tls)
        words = [word for value in credentials.values() for word in (value, *value.split()[-1:])]
        secrets = {secret for secret in (*address.secrets, *words) if len(secret) >= _SHORTEST_KEY}
        self._secrets = sorted(secrets, key=len, reverse=True)

    def post(
        self,
        body: bytes,
        read: Reader | None,
        parameters: Parameters | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """Without `read`, any 2xx is an acceptance."""
        try:
            with self._open("POST", parameters, body, headers) as response:
                data = response.read(MAX_REPLY_BYTES)
        except ReadTimeoutError:
            seconds = self._pool.connection_pool_kw["timeout"]
            reply = Reply(Outcome.SERVER_ERROR, f"no reply: timed out after {seconds:g} seconds")
        except ProtocolError as error:
            reply = Reply(Outcome.SERVER_ERROR, f"no reply: {_cause(error)}")
        except (HTTPError, OSError) as error:
            reply = Reply(Outcome.UNAVAILABLE, f"cannot connect: {_cause(error)}")
        else:
            reply = _meaning(response, data, read)
        return reply._replace(reason=self._without_secrets(reply.reason))

    def get_lines(self, parameters: Parameters) -> Iterator[bytes]:
        """The lines of a reply, as they come. It is for commands, so a failure raises UserError."""
        try:
            with self._open("GET", parameters) as response:
                if response.status != 200:
                    body = response.read(MAX_REPLY_BYTES)
                    raise self.failure(f"HTTP {response.status}: {_words(response, body)}")
                response.auto_close = False  # type: ignore[attr-defined]  # Or the buffer's end is lost.
                yield from io.BufferedReader(response)
        except (HTTPError, OSError) as error:
            raise self.failure(f"no whole reply: {_cause(error)}") from None

    def failure(self, reason: str) -> UserError:
        return UserError(f"{self.address.name}: {self._without_secrets(reason).rstrip('.')}.")

    def _open(
        self,
        method: str,
        parameters: Parameters | None,
        body: bytes | None = None,
        more_headers: Mapping[str, str] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        url = self._url
        if parameters:
            merged = {**dict(parse_qsl(url.query or "")), **parameters}
            given = {name: value for name, value in merged.items() if value is not None}
            url = url._replace(path=url.path or "/", query=urlencode(given))
        headers = {**self._headers, **(more_headers or {})}
        return self._pool.urlopen(
            method, url.url, body=body, headers=headers, redirect=False, preload_content=False
        )

    def _without_secrets(self, reason: str) -> str:
        for secret in self._secrets:  # A server may quote what it was sent.
            reason = reason.replace(secret, HIDDEN)
        return one_line(reason, 300)


def header(name: str, value: str, source: str) -> dict[str, str]:
    """Check a header now, because the HTTP client's own complaint would quote it."""
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]*", value):
        raise UserError(f"{source} holds a character that an HTTP header cannot.")
    return {name.lower(): value}


def _meaning(response: urllib3.BaseHTTPResponse, data: bytes, read: Reader | None) -> Reply:
    status, words = response.status, _words(response, data)
    if 200 <= status < 300:
        if read is None:
            return Reply(Outcome.ACCEPTED)
        reply = None if _is_page(response, data) else read(data)
        unknown = f"HTTP {status}, but not the reply of this protocol (check the URL): {words or 'no body'}"
        return reply or Reply(Outcome.UNAVAILABLE, unknown)
    reason = f"HTTP {status}" + (f" ({_ADVICE[status]})" if status in _ADVICE else "")
    retry_after = 0.0
    with suppress(InvalidHeader, ValueError, OverflowError):
        retry_after = Retry().get_retry_after(response) or 0
    return Reply(
        _OUTCOMES.get(status, Outcome.UNAVAILABLE), f"{reason}: {words}" if words else reason, retry_after
    )


def _is_page(response: urllib3.BaseHTTPResponse, data: bytes) -> bool:
    content_type = response.headers.get("content-type", "").lower()
    return "html" in content_type or data.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html"))


def _words(response: urllib3.BaseHTTPResponse, data: bytes) -> str:
    """The text in a body, which in OTLP is protobuf."""
    if _is_page(response, data):
        return "a web page"
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffd]+", " ", data.decode(errors="replace")).strip()


def _cause(error: BaseException) -> str:
    while cause := error.__cause__ or next((arg for arg in error.args if isinstance(arg, Exception)), None):
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _basic(url: Url, option: str) -> dict[str, str]:
    if not url.auth:
        return {}
    user, _, password = url.auth.partition(":")
    pair = f"{unquote(user, 'latin-1')}:{unquote(password, 'latin-1')}"
    return make_headers(**{option: pair})  # type: ignore[arg-type]


def _pool(url: Url, timeout: float, tls: ssl.SSLContext | None) -> urllib3.PoolManager:
    proxy = urllib.request.getproxies().get(url.scheme or "")
    is_local = re.fullmatch(r"localhost|127(\.\d+){3}|\[::1\]", url.host or "")
    if not proxy or is_local or urllib.request.proxy_bypass(url.netloc or ""):
        return urllib3.PoolManager(timeout=timeout, retries=False, ssl_context=tls)
    through = RemoteAddress.parse(proxy if "://" in proxy else f"http://{proxy}", f"${url.scheme}_proxy").url
    return urllib3.ProxyManager(
        through._replace(auth=None).url,
        proxy_headers=_basic(through, "proxy_basic_auth"),
        timeout=timeout,
        retries=False,
        ssl_context=tls,
    )
