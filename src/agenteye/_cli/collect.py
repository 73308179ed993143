"""`agenteye collect`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from agenteye._base.errors import UserError
from agenteye._cli.options import Home
from agenteye._cli.packages import require
from agenteye._cli.text import printable

_PACKAGES = {"urllib3": "urllib3", "isal": "isal", "opentelemetry.proto": "opentelemetry-proto"}


def collect(
    otlp: Annotated[
        list[str] | None,
        Option(metavar="URL", help="Send spans to this OTLP/HTTP back end. May be repeated."),
    ] = None,
    forward: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="Send events, as recorded, to this ingest URL with $AGENTEYE_KEY. May be repeated.",
        ),
    ] = None,
    local: Annotated[bool, Option("--local", help="Send nothing, and keep only the store.")] = False,
    content: Annotated[
        bool, Option("--content", help="Put prompts, replies and other content in spans.")
    ] = False,
    once: Annotated[
        bool, Option("--once", help="Drain and exit, with 1 if anything is left undelivered.")
    ] = False,
    final: Annotated[
        bool,
        Option(
            "--final", help="When draining, also send open spans, as unfinished: the disk is about to go."
        ),
    ] = False,
    drain_timeout: Annotated[
        float,
        Option(metavar="SECONDS", min=0, max=10**6, help="The longest that --once, or stopping, may take."),
    ] = 25,
    retry_rejected: Annotated[
        bool, Option("--retry-rejected", help="First send again what was set aside.")
    ] = False,
    unfinished_after: Annotated[
        str,
        Option(metavar="AGE", help="Send open spans as unfinished once their session is silent for so long."),
    ] = "1h",
    keep: Annotated[
        str | None,
        Option(metavar="AGE", help="Delete delivered sessions that are older than this, like 14d."),
    ] = None,
    max_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="Delete the oldest delivered sessions to fit a size like 2GB."),
    ] = None,
    forget: Annotated[
        str | None,
        Option(metavar="NAME", help="Retire a destination, so that nothing is kept for it, and exit."),
    ] = None,
    home: Home = None,
) -> None:
    """Move events from the spool into the store, and deliver them.

    With no destination on the command line, $AGENTEYE_URL stands for --forward.
    """
    require("agenteye collect", _PACKAGES)
    from agenteye._collector import daemon, registry
    from agenteye._record.settings import resolve_base_dir
    from agenteye._store.quantities import parse_age, parse_size

    base_dir = resolve_base_dir(home)
    if forget is not None:
        if otlp or forward or local:
            raise UserError("--forget is a command of its own: give it without --otlp, --forward or --local.")
        print(*map(printable, registry.forget(base_dir, forget)), sep="\n")
        return
    options = daemon.Options(
        once=once,
        final=final,
        drain_timeout=drain_timeout,
        retry_rejected=retry_rejected,
        unfinished_after=parse_age(unfinished_after),
        keep=None if keep is None else parse_age(keep),
        max_size=None if max_size is None else parse_size(max_size),
    )
    destinations = registry.choose(otlp or (), forward or (), local=local, content=content)
    _log_to_stderr()
    if left := daemon.collect(base_dir, destinations, options):
        _report(left, base_dir, failed=once or final)


def _report(left: list[str], base_dir: Path, *, failed: bool) -> None:
    """A daemon that is stopped has not failed: the next one carries on."""
    message = f"Not delivered, and kept in {base_dir}: {'; '.join(left)}."
    if failed:
        raise UserError(message)
    print(f"agenteye: {printable(message)}", file=sys.stderr)


def _log_to_stderr() -> None:
    import logging
    import time

    class Plain(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
            return f"{moment} {record.levelname} {printable(record.getMessage().removeprefix('agenteye: '))}"

    handler = logging.StreamHandler()
    handler.setFormatter(Plain())
    logger = logging.getLogger("agenteye")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
