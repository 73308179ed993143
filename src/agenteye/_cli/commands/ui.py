"""The `ui` command."""

from typing import Annotated

from typer import Option

from agenteye._cli.options import Home
from agenteye._cli.packages import require
from agenteye._record.settings import resolve_base_dir

PACKAGES = {"jinja2": "jinja2", "starlette": "starlette", "uvicorn": "uvicorn"}

Port = Annotated[
    int | None,
    Option(min=0, max=65535, metavar="N", help="The port on 127.0.0.1. Default: 4747, or else a free one."),
]
NoBrowser = Annotated[bool, Option("--no-browser", help="Print the link, and do not open it.")]


def ui(port: Port = None, no_browser: NoBrowser = False, home: Home = None) -> None:
    """Serve the dashboard on this machine, and open it."""
    require("agenteye ui", PACKAGES)
    from agenteye._dashboard.server import listen, serve

    serve(resolve_base_dir(home), listen(port), browser=not no_browser)
