"""The routes, and what every page shares."""

import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agenteye._base.errors import UserError
from agenteye._base.quantities import parse_zone
from agenteye._dashboard import export, rating
from agenteye._dashboard.address import Address, link_prefix, link_token
from agenteye._dashboard.captions import shown_zone
from agenteye._dashboard.pages import (
    breakdown,
    calls,
    compare,
    events,
    findings,
    lists,
    session,
    sessions,
    turns,
)
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._dashboard.rendering import render
from agenteye._dashboard.watcher import Watcher
from agenteye._explorer import Explorer

View = Callable[..., Page | Response]
Panel = Callable[..., Page | None]

_ZONE_COOKIE = "agenteye-zone"  # Set by static/live.js.


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # Unlike a path, an id may hold a line break.


register_url_convertor("any_text", _AnyText())


def _no_such_page(reader: Explorer, address: Address, rest: str) -> Page:
    raise NotFound(f"There is no page /{rest}.")


# Each page, and the panel that it opens beside its list.
_VIEWS: list[tuple[str, View, Panel | None]] = [
    ("/events", events.stream, events.panel),
    ("/sessions", sessions.sessions, None),
    ("/turns", turns.turns, turns.panel),
    ("/sessions/{session_id:any_text}", session.session, session.panel),
    ("/stats", breakdown.breakdown, None),
    ("/calls", calls.calls, None),
    ("/compare", compare.compare, compare.changes),
    ("/errors", lists.errors, None),
    ("/waiting", lists.waiting, None),
    ("/findings", findings.findings, None),
    ("/export", export.download, None),
    ("/oversight.csv", export.oversight_csv, None),
    ("/rejected", lists.rejected, lists.rejected_line),
    ("/{rest:any_text}", _no_such_page, None),
]


def create_app(watcher: Watcher) -> Starlette:
    async def pulse(_: Request) -> Response:
        return PlainTextResponse(watcher.version)

    async def front(request: Request) -> Response:
        query = f"?{request.url.query}" if request.url.query else ""
        return RedirectResponse(f"{request.state.site.prefix}/sessions{query}")

    return Starlette(
        routes=[
            Route("/", front),
            Route("/pulse", pulse),
            Route("/rate", partial(rating.rate, watcher.base_dir), methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            *(Route(path, _Endpoint(watcher, view, panel).respond) for path, view, panel in _VIEWS),
        ]
    )


class _Endpoint:
    """Serves a whole page, or for the page's script just `part=page` or `part=panel`."""

    def __init__(self, watcher: Watcher, view: View, panel: Panel | None) -> None:
        self._watcher = watcher
        self._view = view
        self._panel = panel

    def respond(self, request: Request) -> Response:
        link_prefix.set(request.state.site.prefix)
        link_token.set(request.query_params.get("token"))
        part = request.query_params.get("part")
        query = [pair for pair in request.query_params.multi_items() if pair[0] != "part"]
        browser_zone = unquote(request.cookies.get(_ZONE_COOKIE, ""))
        address = Address(quote(request.scope["raw_path"], safe="/%"), query, _known_zone(browser_zone))
        shared = {
            "address": address,
            "browser_zone": browser_zone,
            "key": request.state.key,
            "site": request.state.site,
            "watcher": self._watcher,
            # These are read first, so that a change made meanwhile leads to one more refresh.
            "version": self._watcher.version,
            "state": self._watcher.state,
        }
        try:
            shown_zone.set(parse_zone(address.zone))
            if address.get("typed"):
                return RedirectResponse(address.with_fixed_times(), 303)
            with Explorer(self._watcher.base_dir, live=False) as reader:
                shared["erasures"] = reader.log.last_erasure()
                panel, status = ("", 200) if part == "page" else self._panel_html(reader, request, shared)
                if part == "panel":
                    return _panel_response(panel, status)
                page = self._view(reader, address, **request.path_params)
                if isinstance(page, Response):
                    return page
                context = shared | _top_bar(reader) | page.context | {"panel": panel}
                return HTMLResponse(render(page.template, context), status)
        except UserError as error:
            status = _status_of(error)
            shared |= {"problem": error, "status": status} | ({"state": "stopped"} if status == 503 else {})
            if part == "panel":
                return _panel_response(render("parts/problem.html", shared), status)
            return HTMLResponse(render("problem.html", shared), status)

    def _panel_html(self, reader: Explorer, request: Request, shared: dict[str, Any]) -> tuple[str, int]:
        """With the response's status. A row that is gone leaves the list beside it in use."""
        try:
            found = self._panel(reader, shared["address"], **request.path_params) if self._panel else None
        except NotFound as error:
            return render("parts/problem.html", shared | {"problem": error}), 404
        return render(found.template, shared | found.context) if found else "", 200


def _top_bar(reader: Explorer) -> dict[str, Any]:
    return {
        "is_empty": reader.health.is_empty(),
        "waiting_count": reader.figures.count_waiting(),
        "rejected_count": reader.health.count_rejected(),
    }


def _panel_response(html: str, status: int) -> Response:
    return HTMLResponse(f'<aside id="panel">{html}</aside>', status)


def _status_of(error: UserError) -> int:
    if isinstance(error, NotFound):
        return 404
    return 503 if isinstance(error.__cause__, sqlite3.Error | OSError | MemoryError) else 400


def _known_zone(name: str) -> str:
    """The browser's time zone, or else this machine's."""
    try:
        parse_zone(name or "local")
    except UserError:
        return "local"
    return name or "local"
