"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from agenteye._base.errors import UserError
from agenteye._model.filters import Filters
from agenteye._sources.address import default_server

DEFAULT_LIMIT = 50


def refuse_beside_server(context: Context, home: Path | None) -> Path | None:
    """A command that has no --server would change a folder, where the user may mean the server."""
    is_local_only = context.parent and all(option.name != "server" for option in context.command.params)
    if home is None and is_local_only and default_server():
        raise UserError(
            f"`{context.command_path}` works only on a folder, and $AGENTEYE_SERVER is set."
            " Run it on the server, or name a folder here with --home."
        )
    return home


_HOME_HELP = "The folder to use, instead of $AGENTEYE_HOME or ~/.agenteye."
_SERVER_HELP = "Read from this `agenteye serve`, with $AGENTEYE_READ_KEY. Default: $AGENTEYE_SERVER."
Home = Annotated[Path | None, Option("--home", metavar="DIR", help=_HOME_HELP, callback=refuse_beside_server)]
UncheckedHome = Annotated[Path | None, Option("--home", metavar="DIR", help=_HOME_HELP)]
Server = Annotated[str | None, Option("--server", metavar="URL", help=_SERVER_HELP)]
Limit = Annotated[int, Option("--limit", "-n", min=0, metavar="N", help="Show at most N; 0 shows all.")]
SessionName = Annotated[
    str, Argument(metavar="SESSION", help="A session's id, the start of a random one, or `last`.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
AsCsv = Annotated[bool, Option("--csv", help="Print CSV.")]
Reverse = Annotated[bool, Option("--reverse", help="Oldest or smallest first.")]
_TZ_HELP = (
    "The time zone of days, hours, and times typed or shown, like Europe/Berlin or local. Default: UTC."
)
TimeZone = Annotated[str | None, Option("--tz", metavar="ZONE", help=_TZ_HELP)]

# By name, each filter's placeholder and help. One without a placeholder is a flag.
FILTERS = {
    "environment": ("LIST", "Only these environments."),
    "agent": ("LIST", "Only these agent ids."),
    "session": ("LIST", "Only these session ids."),
    "type": ("LIST", "Only these event types."),
    "status": ("LIST", "Only sessions, or turns, with these statuses."),
    "failed": ("", "Only what failed, and the sessions and turns that hold a failure."),
    "since": ("TIME", "From this time: an age like 15m, today, yesterday, or an ISO date or time."),
    "until": ("TIME", "Up to this time."),
    "tz": ("ZONE", _TZ_HELP),
    "where": ("CONDITION", "Only where a field, score or figure passes, like tenant_id=acme or 'cost>0.5'."),
    "unscored": ("LIST", "Only what has no score of these names."),
    "search": ("TEXT", "Only what holds this text as it is shown, in any letter case."),
}
_GIVEN_ONCE = ("since", "until", "tz", "search")


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the filter options in place of its first parameter, which gets them as keywords."""

    @functools.wraps(command)
    def with_filters(**options: Any) -> None:
        filters = {name: options.pop(name) or None for name in FILTERS}
        for name in _GIVEN_ONCE:
            filters[name], *more = filters[name] or [None]
            if more:
                raise UserError(f"--{name} can be given only once.")
        Filters.parse(**filters)  # A mistake is named before a long wait for indexing.
        command(filters, **options)

    _, *parameters = inspect.signature(command, eval_str=True).parameters.values()
    for name, (metavar, text) in FILTERS.items():
        option = Option(f"--{name}", metavar=metavar or None, help=text)
        annotation = Annotated[list[str] | None, option] if metavar else Annotated[bool, option]
        default = None if metavar else False
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    return with_parameters(with_filters, parameters)


def with_parameters(command: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Tell typer which options a function of `**options` takes."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def refuse_second_home(arguments: list[str]) -> None:
    """The parser would keep the last one, and so read one folder where the user meant two."""
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if sum(option.partition("=")[0] == "--home" for option in options) > 1:
        raise UserError("--home can be given only once. To read two folders as one, export and import.")
    if sum(option.partition("=")[0] in ("--home", "--server") for option in options) > 1:
        raise UserError("Give either one --home or one --server.")
