"""Let in only the holder of the token, only by a loopback name, and only to read."""

import hashlib
import re
import secrets
from urllib.parse import quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::(\d{1,5}))?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._key = _digest(token)
        self._tickets: set[str] = set()

    def issue_ticket(self) -> str:
        """A token that is good for one request."""
        ticket = secrets.token_urlsafe(24)
        self._tickets.add(_digest(ticket))
        return ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Prompts stay out of the browser's disk cache. Static files are checked on each use.
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        respond = self._intercept(Request(scope)) or self._app
        await respond(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        if not (host := _LOOPBACK.fullmatch(request.headers.get("host", ""))):
            return PlainTextResponse("This dashboard answers only as 127.0.0.1 or localhost.\n", 400)
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("This dashboard is read-only.\n", 405, {"Allow": "GET, HEAD"})
        cookie = f"agenteye-{host[1] or 80}"  # Cookies ignore ports, and several dashboards may be open.
        known = secrets.compare_digest(request.cookies.get(cookie, "").encode(), self._key.encode())
        token = request.query_params.get("token")
        if token is not None and (self._accepts(token) or known):
            response = RedirectResponse(_without_token(request), 303)
            response.set_cookie(cookie, self._key, httponly=True, samesite="lax")
            return response
        if known:
            return None
        return PlainTextResponse(
            "This dashboard needs its token. Open the link that agenteye printed.\n", 401
        )

    def _accepts(self, token: str) -> bool:
        digest = _digest(token)
        if digest in self._tickets:
            self._tickets.remove(digest)
            return True
        return secrets.compare_digest(digest, self._key)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _without_token(request: Request) -> str:
    # With one leading slash, since a browser reads two as another host.
    path = "/" + quote(request.scope["raw_path"].lstrip(b"/"), safe="/%")
    rest = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
    return f"{path}?{urlencode(rest, safe=',')}" if rest else path
