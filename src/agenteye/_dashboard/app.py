"""The routes, and what every page shares."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agenteye._base.errors import UserError
from agenteye._dashboard.address import Address, link_prefix, link_token
from agenteye._dashboard.pages import breakdown, events, lists, session
from agenteye._dashboard.pages.page import NotFound, Page
from agenteye._dashboard.rendering import render
from agenteye._dashboard.watcher import Watcher
from agenteye.read import Explorer

View = Callable[..., Page]
Panel = Callable[..., Page | None]


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # Unlike a path, an id may hold a line break.


register_url_convertor("any_text", _AnyText())


def _no_such_page(reader: Explorer, address: Address, rest: str) -> Page:
    raise NotFound(f"There is no page /{rest}.")


# Each page, and the panel that it opens beside its list.
_VIEWS: list[tuple[str, View, Panel | None]] = [
    ("/events", events.stream, events.panel),
    ("/sessions", lists.sessions, None),
    ("/sessions/{session_id:any_text}", session.timeline, session.panel),
    ("/stats", breakdown.breakdown, None),
    ("/calls", breakdown.calls, None),
    ("/errors", lists.errors, None),
    ("/waiting", lists.waiting, None),
    ("/rejected", lists.rejected, None),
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
        query = [pair for pair in request.query_params.multi_items() if pair[0] != "part"]
        address = Address(quote(request.scope["raw_path"], safe="/%"), query)
        # The version is read first, so that a change made meanwhile leads to one more refresh.
        shared = {"address": address, "watcher": self._watcher, "version": self._watcher.version}
        shared["key"] = request.state.key
        try:
            with Explorer(self._watcher.base_dir, live=False) as reader:
                return HTMLResponse(self._html(reader, request, address, shared))
        except UserError as error:
            template = "parts/problem.html" if request.query_params.get("part") == "panel" else "problem.html"
            status = 404 if isinstance(error, NotFound) else 400
            return HTMLResponse(render(template, shared | {"problem": error, "status": status}), status)

    def _html(self, reader: Explorer, request: Request, address: Address, shared: dict[str, Any]) -> str:
        part = request.query_params.get("part")
        panel = ""
        if self._panel and part != "page" and (found := self._panel(reader, address, **request.path_params)):
            panel = render(found.template, shared | found.context)
        if part == "panel":
            return panel
        page = self._view(reader, address, **request.path_params)
        counts = {
            "is_empty": reader.is_empty(),
            "waiting_count": reader.count_waiting(),
            "rejected_count": reader.count_rejected(),
        }
        return render(page.template, shared | counts | page.context | {"panel": panel})
