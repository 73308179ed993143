"""`agenteye collect`, and the options that `agenteye serve` shares with it."""

import functools
import inspect
import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from agenteye._base.errors import UserError
from agenteye._base.inert import printable
from agenteye._base.quantities import parse_age, parse_size
from agenteye._cli.options import Home, with_parameters
from agenteye._cli.packages import require
from agenteye._record.settings import resolve_base_dir

if TYPE_CHECKING:
    from agenteye._audit.sealing import Sealer
    from agenteye._collector.daemon import Options
    from agenteye._collector.destination import Destination

PACKAGES = {"urllib3": "urllib3", "isal": "isal", "opentelemetry.proto": "opentelemetry-proto"}
DRAIN_SECONDS = 25
_DRAIN_TIMEOUT_HELP = (
    f"The longest that a drain, or stopping, may take. Default: {DRAIN_SECONDS}, but --local --once takes"
    " as long as the spool needs."
)


@dataclass
class CollectorOptions:
    """Each field is an option of both commands."""

    otlp: Annotated[
        list[str] | None,
        Option(metavar="URL", help="Send spans to this OTLP/HTTP back end. May be repeated."),
    ] = None
    forward: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="Send events, as recorded, to this ingest URL with $AGENTEYE_KEY. May be repeated.",
        ),
    ] = None
    clickhouse: Annotated[
        list[str] | None,
        Option(metavar="URL", help="Keep a copy of the SQL views in this ClickHouse. May be repeated."),
    ] = None
    clickhouse_cluster: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Create those tables on this cluster, replicated and sharded by session."
        ),
    ] = None
    local: Annotated[bool, Option("--local", help="Send nothing, and keep only the store.")] = False
    content: Annotated[
        bool, Option("--content", help="Send prompts, replies and other content to --otlp and --clickhouse.")
    ] = False
    final: Annotated[
        bool,
        Option(
            "--final", help="When draining, also send open spans, as unfinished: the disk is about to go."
        ),
    ] = False
    drain_timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", min=0, max=10**6, help=_DRAIN_TIMEOUT_HELP),
    ] = None
    retry_rejected: Annotated[
        bool, Option("--retry-rejected", help="First send again what was set aside.")
    ] = False
    unfinished_after: Annotated[
        str,
        Option(metavar="AGE", help="Send open spans as unfinished once their session is silent for so long."),
    ] = "1h"
    keep: Annotated[
        str | None,
        Option(metavar="AGE", help="Delete what is delivered and older than this, like 14d."),
    ] = None
    max_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="Delete the oldest of what is delivered, to fit a size like 2GB."),
    ] = None
    seal: Annotated[
        Path | None, Option(metavar="DIR", help="Seal the new events each minute, into this folder.")
    ] = None
    seal_key: Annotated[
        Path | None, Option(metavar="FILE", help="The Ed25519 private key that signs them, in PEM.")
    ] = None

    @property
    def says_where(self) -> bool:
        """Whether it says where events go, which is the permission to take them from the spool."""
        return bool(self.otlp or self.forward or self.clickhouse or self.local)

    def destinations(self) -> "list[Destination]":
        from agenteye._collector import registry

        return registry.choose(
            self.otlp or (),
            self.forward or (),
            self.clickhouse or (),
            cluster=self.clickhouse_cluster,
            local=self.local,
            content=self.content,
        )

    def for_daemon(self, *, once: bool, takes_spool: bool) -> "Options":
        from agenteye._collector.daemon import Options

        return Options(
            once=once,
            final=self.final,
            drain_timeout=DRAIN_SECONDS if self.drain_timeout is None else self.drain_timeout,
            is_patient=self.local and self.drain_timeout is None,
            retry_rejected=self.retry_rejected,
            unfinished_after=parse_age(self.unfinished_after),
            keep=None if self.keep is None else parse_age(self.keep),
            max_size=None if self.max_size is None else parse_size(self.max_size),
            takes_spool=takes_spool,
            sealer=self._sealer(),
        )

    def _sealer(self) -> "Sealer | None":
        if self.seal is None and self.seal_key is None:
            return None
        if self.seal is None or self.seal_key is None:
            raise UserError("Give --seal and --seal-key together.")
        require("--seal", {"cryptography": "cryptography"})
        from agenteye._audit.sealing import Sealer

        return Sealer(self.seal, self.seal_key)


def collecting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the collector's options in place of its first parameter, which gets them together."""
    shared = inspect.signature(CollectorOptions).parameters

    @functools.wraps(command)
    def with_options(**options: Any) -> None:
        command(CollectorOptions(**{name: options.pop(name) for name in shared}), **options)

    _, *own = inspect.signature(command).parameters.values()
    return with_parameters(with_options, [*own, *shared.values()])


@collecting
def collect(
    given: CollectorOptions,
    once: Annotated[
        bool, Option("--once", help="Drain and exit, with 1 if anything is left undelivered.")
    ] = False,
    forget: Annotated[
        str | None,
        Option(metavar="NAME", help="Retire a destination, so that nothing is kept for it, and exit."),
    ] = None,
    home: Home = None,
) -> None:
    """Move events from the spool into the store, and deliver them.

    With no destination on the command line, $AGENTEYE_URL stands for --forward.
    """
    require("agenteye collect", PACKAGES)
    from agenteye._collector import daemon, registry

    base_dir = resolve_base_dir(home)
    if forget is not None:
        if given.says_where:
            raise UserError("--forget is a command of its own: give it without a destination or --local.")
        print(*map(printable, registry.forget(base_dir, forget)), sep="\n")
        return
    options = given.for_daemon(once=once, takes_spool=True)
    destinations = given.destinations()
    if not given.says_where:
        destinations.append(registry.from_environment())
    log_to_stderr()
    if left := daemon.collect(base_dir, destinations, options):
        report_undelivered(left, base_dir, failed=once or given.final)


def report_undelivered(left: list[str], base_dir: Path, *, failed: bool) -> None:
    """A daemon that is stopped has not failed: the next one carries on."""
    message = f"Not delivered, and kept in {base_dir}: {'; '.join(left)}."
    if failed:
        raise UserError(message)
    print(f"agenteye: {printable(message)}", file=sys.stderr)


def log_to_stderr() -> None:
    class Plain(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
            return f"{moment} {record.levelname} {printable(record.getMessage().removeprefix('agenteye: '))}"

    handler = logging.StreamHandler()
    handler.setFormatter(Plain())
    logger = logging.getLogger("agenteye")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
