"""The `mcp` command."""

from typing import Annotated

from typer import Option

from agenteye._cli.options import FILTERS, Home
from agenteye._cli.packages import require
from agenteye._record.settings import resolve_base_dir

Timeout = Annotated[
    int, Option(min=1, max=3600, metavar="SECONDS", help="The longest that a query may take.")
]


def mcp(timeout: Timeout = 20, home: Home = None) -> None:
    """Give a coding agent read-only tools, as an MCP server on standard input and output."""
    require("agenteye mcp", {"mcp.server.mcpserver": "'mcp>=2.4'"})
    from agenteye._mcp.server import serve

    filter_help = {name: text for name, (_, text) in FILTERS.items()}
    serve(resolve_base_dir(home), seconds=timeout, filter_help=filter_help)
