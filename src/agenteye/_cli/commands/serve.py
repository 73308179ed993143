"""`agenteye serve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from agenteye._cli.commands import collect, ui
from agenteye._cli.options import Home
from agenteye._cli.packages import require
from agenteye._record.settings import resolve_base_dir

PACKAGES = collect.PACKAGES | ui.PACKAGES | {"google.rpc": "googleapis-common-protos"}


@collect.collecting
def serve(
    given: collect.CollectorOptions,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The address to listen on. Off loopback, give --public-url too.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The port; 0 takes a free one.")] = 4747,
    grpc_port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="Take OTLP over gRPC too, usually on 4317.")
    ] = None,
    public_url: Annotated[
        str | None, Option(metavar="URL", help="Where people reach it, like https://example.com/eye.")
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="Serve TLS with this certificate chain, in PEM.")
    ] = None,
    tls_key: Annotated[
        Path | None, Option(metavar="FILE", help="Its private key, unless that is in the same file.")
    ] = None,
    sql_timeout: Annotated[
        int, Option(min=1, max=3600, metavar="SECONDS", help="The longest that a read key's SQL may take.")
    ] = 20,
    home: Home = None,
) -> None:
    """Take events and OTLP spans from other hosts, and serve the dashboard to a team.

    It removes this machine's spool files only with --local or a destination, and ignores $AGENTEYE_URL.
    """
    require("agenteye serve", PACKAGES)
    if grpc_port is not None:
        require("--grpc-port", {"grpc": "grpcio"})
    from agenteye._server import running
    from agenteye._server.listening import Listening

    base_dir = resolve_base_dir(home)
    options = given.for_daemon(once=False, takes_spool=given.says_where)
    destinations = given.destinations()
    listening = Listening(
        host, port, grpc_port=grpc_port, public_url=public_url, tls_cert=tls_cert, tls_key=tls_key
    )
    options = replace(options, dashboard=listening.site.origin + listening.site.prefix)
    collect.log_to_stderr()
    if left := running.serve(base_dir, listening, destinations, options, sql_timeout):
        collect.report_undelivered(left, base_dir, failed=given.final)
