"""The `mcp` command."""

import re
from typing import Annotated

from typer import Option

from agenteye._base.errors import UserError
from agenteye._cli.options import FILTERS, Home, Server
from agenteye._cli.packages import require
from agenteye._cli.reading import location_of

_OLDEST_SDK = 2, 3

Timeout = Annotated[
    int, Option(min=1, max=3600, metavar="SECONDS", help="The longest that a query may take.")
]


def mcp(timeout: Timeout = 20, home: Home = None, server: Server = None) -> None:
    """Give a coding agent read-only tools, as an MCP server on standard input and output."""
    _require_sdk()
    from agenteye._mcp.server import serve

    filter_help = {name: text for name, (_, text) in FILTERS.items()}
    serve(location_of(home, server), seconds=timeout, filter_help=filter_help)


def _require_sdk() -> None:
    from importlib.metadata import version

    wanted = "'mcp>={}.{}'".format(*_OLDEST_SDK)
    require("agenteye mcp", {"mcp": wanted})
    installed = version("mcp")
    if tuple(map(int, re.findall(r"\d+", installed)[:2])) < _OLDEST_SDK:
        raise UserError(
            f"agenteye mcp needs {wanted}, and {installed} is installed."
            " Upgrade it, or give the server an environment of its own."
        )
