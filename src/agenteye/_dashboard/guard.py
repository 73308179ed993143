"""Let in only the holder of a read key, and nothing that another site asks a browser to do.

A browser sends a cookie to every port of its host, and on loopback the other ports are other people's
programs. So there it keeps the key in `localStorage`, which belongs to one port. A navigation arrives with no
key and gets the sign-in page, whose script fetches the real page with the key (`templates/sign_in.js`). The
only cookie there opens the static files. On a public host, the key is a cookie as usual.
"""

import re
import secrets
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agenteye._dashboard import sign_in
from agenteye._keys import Key

COOKIE_SECONDS = 30 * 86400
MAX_FORM_BYTES = 4096

_is_loopback = re.compile(r"(127(\.\d{1,3}){3}|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE).fullmatch
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self' {sign_in.SCRIPT_HASH}; style-src 'self' {sign_in.STYLE_HASH};"
        " img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # Under no-referrer, a browser would hide the origin of our own forms.
    "X-Content-Type-Options": "nosniff",
}
_DOORS = ("/sign-in", "/sign-out")
_PROBLEMS = {
    "write": "That is a write key, which reads nothing.",
    "unknown": "That key is not known here. It may have been revoked, or have come from an old link.",
}
_RESTARTED = "That key is not known here. agenteye makes a new one each time it is restarted."

FindKey = Callable[[str], Key | None]


class Site(NamedTuple):
    """Where browsers find the pages, if not only on loopback."""

    origin: str = ""  # Like https://eye.example.com
    prefix: str = ""  # Like /eye


class Guard:
    """Pages find the key that opened them as `request.state.key`, and the site as `request.state.site`.

    `advice` tells a visitor who has no key how to get one.
    """

    def __init__(self, app: ASGIApp, find_key: FindKey, site: Site, advice: str) -> None:
        self._app = app
        self._find_key = find_key
        self._site = site
        self._advice = advice
        self._tickets: dict[str, str] = {}
        self._static_pass = secrets.token_urlsafe(24)

    def issue_ticket(self, secret: str) -> str:
        """A token that signs one browser in with a key, once."""
        ticket = secrets.token_urlsafe(24)
        self._tickets[ticket] = secret
        return ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        refusal = self._refuse_other_sites(request) or await self._answer_or_admit(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Prompts stay out of the browser's disk cache. Static files are checked on each use.
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
                if not refusal and not request.scope["path"].startswith("/static/"):
                    static = f"{self._site.prefix}/static"
                    cookie = f"{_cookie_name('static', request)}={self._static_pass}"
                    headers.append("Set-Cookie", f"{cookie}; HttpOnly; Path={static}; SameSite=strict")
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refuse_other_sites(self, request: Request) -> Response | None:
        host, public_host = request.headers.get("host", ""), urlsplit(self._site.origin).hostname
        if not _is_loopback(host) and _without_port(host) != public_host:
            names = f"{public_host or '127.0.0.1'} or localhost"
            return PlainTextResponse(f"This dashboard answers only as {names}.\n", 400)
        if request.method in ("GET", "HEAD"):
            return None
        # Browsers name the origin of every POST. Other programs name none, and have no key but their own.
        if request.headers.get("origin") not in (None, self._site.origin, f"{request.url.scheme}://{host}"):
            return PlainTextResponse("This dashboard takes nothing from another site.\n", 403)
        return None

    async def _answer_or_admit(self, request: Request) -> Response | None:
        """None lets the request through to the pages."""
        path = request.scope["path"]
        if (request.method, path) == ("POST", "/sign-in"):
            return await self._sign_in(request)
        if (request.method, path) == ("POST", "/sign-out"):
            return self._hand_to_browser(request, "", "/")
        if path.startswith("/static/") and self._has_static_pass(request):
            return None
        token = request.query_params.get("token")
        secret = bearer_token(request.headers) or unquote(
            request.cookies.get(_cookie_name("key", request), "")
        )
        if token is not None:
            token = self._tickets.pop(token, token)
            if not secret or self._find_key(token):
                secret = token
        key, page = self._find_key(secret), _wanted_page(request)
        if key is None or key.scope != "read":
            refused = request.query_params.get("refused", "") if path == "/sign-in" else ""
            return self._ask_for_key(request, refused or (_refusal(key) if secret else ""), page)
        if token is not None and _can_keep_a_key(request):
            return self._hand_to_browser(request, secret, page)
        if path in _DOORS and request.method == "GET":
            return RedirectResponse(self._site.prefix + page, 303)
        request.state.key, request.state.site = key, self._site
        return None

    async def _sign_in(self, request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MAX_FORM_BYTES:
            return PlainTextResponse("That is too long for a key.\n", 413)
        secret = parse_qs((await request.body()).decode(errors="replace")).get("key", [""])[0].strip()
        key, page = self._find_key(secret), _wanted_page(request)
        if key is not None and key.scope == "read":
            return self._hand_to_browser(request, secret, page)
        if not _wants_html(request):
            return self._ask_for_key(request, _refusal(key), page)
        # A form in answer to the POST would stay in the browser's history, and Back would ask to resend it.
        query = urlencode({"next": page, "refused": _refusal(key)})
        return RedirectResponse(f"{self._site.prefix}/sign-in?{query}", 303)

    def _hand_to_browser(self, request: Request, secret: str, page: str) -> Response:
        """Have the browser keep a key, or with "" forget it, and go on to a page."""
        page = self._site.prefix + page
        if _is_loopback(request.headers["host"]):
            return sign_in.handover(self._site.prefix, page, secret)
        response = RedirectResponse(page, 303)
        response.set_cookie(
            _cookie_name("key", request),
            quote(secret, safe=""),
            max_age=COOKIE_SECONDS if secret else 0,
            path=self._site.prefix or "/",
            secure=self._site.origin.startswith("https:"),
            httponly=True,
            samesite="lax",
        )
        return response

    def _ask_for_key(self, request: Request, refusal: str, page: str) -> Response:
        """`refusal` is why the key that was shown does not work, or "" if none was."""
        problems = _PROBLEMS if self._site.origin else _PROBLEMS | {"unknown": _RESTARTED}
        status, problem = 403 if refusal == "write" else 401, problems.get(refusal, "")
        if _wants_html(request):
            response = sign_in.form(
                self._site.prefix, page, problem=problem, if_refused=problems["unknown"], advice=self._advice
            )
        else:
            response = PlainTextResponse(f"{problem or 'This dashboard needs a key.'} {self._advice}\n")
        response.status_code = status
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _has_static_pass(self, request: Request) -> bool:
        offered = request.cookies.get(_cookie_name("static", request), "")
        return secrets.compare_digest(offered.encode(), self._static_pass.encode())


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return unquote(token.strip()) if scheme.lower() == "bearer" else ""


def _refusal(key: Key | None) -> str:
    return "write" if key else "unknown"


def _wants_html(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _can_keep_a_key(request: Request) -> bool:
    """Whether the client is a browser that can store a key.

    Any other gets the page at once, with the token in each of its links.
    """
    headers = request.headers
    if not _is_loopback(headers["host"]):
        return _wants_html(request)
    runs_no_script = headers.get("sec-fetch-site") == "same-origin"  # It has followed such a link.
    return headers.get("sec-fetch-mode") == "navigate" and not runs_no_script


def _cookie_name(purpose: str, request: Request) -> str:
    """Cookies ignore ports, and several dashboards may be open."""
    port = re.search(r":(\d+)$", request.headers["host"])
    return f"agenteye-{purpose}-{port[1]}" if port else f"agenteye-{purpose}"


def _without_port(host: str) -> str:
    return re.sub(r":\d{1,5}$", "", host).strip("[]").lower()


def _wanted_page(request: Request) -> str:
    """Where to go once signed in, without the token."""
    if request.scope["path"] in _DOORS:
        return _local(request.query_params.get("next", ""))
    path = _local(quote(request.scope["raw_path"], safe="/%"))
    rest = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
    return f"{path}?{urlencode(rest, safe=',')}" if rest else path


def _local(page: str) -> str:
    """With exactly one leading slash, since a browser reads two as another host."""
    return "/" + quote(page, safe="/%?&=,+").lstrip("/")
