"""Ask a reader's queries of `agenteye serve`."""

import inspect
import ipaddress
import os
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from io import BufferedReader, RawIOBase
from itertools import chain, islice
from typing import Any, get_args, get_origin, get_type_hints
from urllib.parse import SplitResult, quote, unquote, urlsplit

import orjson

from agenteye._base.errors import UserError
from agenteye._base.version import __version__
from agenteye._sources import wire
from agenteye._sources.address import default_server
from agenteye._sources.folder import SharedRows
from agenteye._store.ingest.indexing import Indexed, Progress

ALLOW_HTTP = "AGENTEYE_ALLOW_HTTP"

_CHUNK_BYTES = 256 * 1024
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 600  # A first diagnosis of a large store takes minutes.


class Server:
    """Each request has a connection of its own. It follows no redirect, which would take the key along."""

    def __init__(self, url: str, key: str | None = None) -> None:
        self.location = _checked(url)
        self._read_key = key or self._key_from("AGENTEYE_READ_KEY")
        self._address = urlsplit(self.location)
        if not (
            self._address.scheme == "https" or _is_loopback(self.location) or os.getenv(ALLOW_HTTP) == "1"
        ):
            raise UserError(
                f"A key would go to {self.location} in the clear. Use https, or set ${ALLOW_HTTP} to 1."
            )

    def close(self, error: BaseException | None = None) -> None:
        """Nothing stays open between two queries."""

    def refresh(self, progress: Progress | None = None) -> Indexed:
        return Indexed()  # A server keeps up by itself.

    def ask(
        self, name: str, method: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        body = wire.encode(_by_name(method, arguments, keywords))
        reply = self._post(f"/api/v1/{name}", body, self._read_key, "AGENTEYE_READ_KEY")
        hint = _return_type(method)
        if get_origin(hint) not in (Iterator, list):
            with self._reading(reply):
                return wire.restore(hint, orjson.loads(reply.read())["result"])
        rows = chain.from_iterable(self._batches(reply, list[get_args(hint)[0]]))  # type: ignore[misc]
        return SharedRows(rows, threading.RLock()) if get_origin(hint) is Iterator else list(rows)

    def send(self, events: bytes) -> None:
        """Add lines, with the write key."""
        key = self._key_from("AGENTEYE_WRITE_KEY")
        if not key and os.environ.get("AGENTEYE_URL", "").strip() == f"{self.location}/events":
            key = os.environ.get("AGENTEYE_KEY", "")
        with self._reading(self._post("/events", events, key, "AGENTEYE_WRITE_KEY")) as reply:
            if skipped := orjson.loads(reply.read())["skipped"]:
                raise UserError(f"{self.location} rejected {skipped:,} of the lines. Its status says why.")

    def _key_from(self, variable: str) -> str:
        """Beside $AGENTEYE_SERVER, a key in the environment is that server's alone."""
        return os.environ.get(variable, "") if self._owns_keys() else ""

    def _owns_keys(self) -> bool:
        owner = default_server()
        return not owner or owner.rstrip("/").lower() == self.location.lower()

    def _post(self, path: str, body: bytes, key: str, variable: str) -> BufferedReader:
        """The body of a successful reply, which closes the connection with itself."""
        headers = {"Content-Type": "application/json", "User-Agent": f"agenteye/{__version__}"}
        if key.strip():
            headers["Authorization"] = f"Bearer {quote(key.strip(), errors='replace')}"
        connection = self._connection()
        try:
            connection.connect()
            connection.sock.settimeout(_SILENCE_SECONDS)
            connection.request("POST", quote(self._address.path, safe="/%") + path, body, headers)
            reply = connection.getresponse()
            if reply.status != 200:
                raise self._refusal(reply, bool(key), variable)
        except (OSError, HTTPException) as error:
            raise UserError(
                f"Cannot reach {self.location}: {getattr(error, 'strerror', 0) or error}."
            ) from None
        finally:
            if connection.sock:
                connection.sock.close()  # It stays open for as long as the reply does.
        return BufferedReader(_Body(reply), _CHUNK_BYTES)

    def _connection(self) -> HTTPConnection:
        if self._address.scheme == "http":
            return HTTPConnection(self._address.netloc, timeout=_CONNECT_SECONDS)
        proxy = None if _is_loopback(self.location) else _https_proxy(self._address.netloc)
        host = proxy.netloc.rpartition("@")[2] if proxy else self._address.netloc
        connection = HTTPSConnection(host, timeout=_CONNECT_SECONDS, context=self._tls)
        if proxy:
            login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
            headers = {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {}
            connection.set_tunnel(self._address.netloc, headers=headers)
        return connection

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _refusal(self, reply: HTTPResponse, had_key: bool, variable: str) -> Exception:
        error = wire.error_in(reply.read(2**20))
        if error is None:
            moved = f", and points to {reply.headers['location']}" if "location" in reply.headers else ""
            return UserError(
                f"{self.location} answered {reply.status} {reply.reason}{moved}."
                f" Is it `agenteye serve`, of version {__version__} or later?"
            )
        if reply.status == 401 and not had_key:
            whose = "" if self._owns_keys() else ", which goes only to the server in $AGENTEYE_SERVER"
            return UserError(f"{self.location} needs a key. Put one in ${variable}{whose}.")
        if reply.status == 401:
            return UserError(f"{self.location} does not know that key. It may have been revoked.")
        return error

    def _batches(self, reply: BufferedReader, hint: Any) -> Iterator[list[Any]]:
        with self._reading(reply):
            if reply.readline() != wire.LIST_START:
                raise EOFError
            while (line := reply.readline()) != wire.LIST_END:
                if line.startswith(b"#"):
                    piece = reply.read(int(line[1:]))
                    if reply.read(1) != b"\n":
                        raise EOFError
                    yield [piece]
                    continue
                try:
                    rows = orjson.loads(b"[%b]" % line.removesuffix(b",\n"))
                except orjson.JSONDecodeError:
                    raise next(filter(None, map(wire.error_in, islice(reply, 2))), EOFError()) from None
                if not line.endswith(b"\n"):
                    raise EOFError
                yield wire.restore(hint, rows)

    @contextmanager
    def _reading(self, reply: BufferedReader) -> Iterator[BufferedReader]:
        try:
            with reply:
                yield reply
        except (OSError, EOFError, HTTPException, orjson.JSONDecodeError):
            raise UserError(f"The answer from {self.location} was cut off, or is not agenteye's.") from None
        except KeyError as error:
            raise UserError(
                f"The answer from {self.location} lacks {error}. Is it an older agenteye?"
            ) from None


class _Body(RawIOBase):
    """A reply as it arrives. By itself, it would find its lines 8 KB at a time."""

    def __init__(self, reply: HTTPResponse) -> None:
        self._reply = reply

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._reply.read1(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self._reply.close()
        super().close()


def _checked(url: str) -> str:
    url = url.strip().rstrip("/")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isprintable() and not set(" @?#").intersection(url)
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    # The text is not repeated, since it may hold a key.
    raise UserError("A server is a URL like https://eye.example.com, with no user, key or query in it.")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _https_proxy(host: str) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get("https")
    return urlsplit(proxy if "//" in proxy else f"//{proxy}") if proxy and not proxy_bypass(host) else None


def _by_name(method: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> object:
    """Without callbacks, which cannot go along, and with this machine's time zone by its name."""
    call = inspect.signature(method).bind(None, *arguments, **keywords)
    given = dict(zip(list(call.arguments)[1:], arguments, strict=False)) | keywords
    if str(given.get("tz")).strip().lower() == "local":
        given["tz"] = wire.zone_name(None)
    return {name: value for name, value in given.items() if not callable(value)}


@cache
def _return_type(method: Callable[..., Any]) -> Any:
    return get_type_hints(method)["return"]
