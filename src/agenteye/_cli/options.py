"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agenteye._base.errors import UserError

DEFAULT_LIMIT = 50

Home = Annotated[
    Path | None,
    Option("--home", metavar="DIR", help="The folder to use, instead of $AGENTEYE_HOME or ~/.agenteye."),
]
Limit = Annotated[int, Option("--limit", "-n", min=0, metavar="N", help="Show at most N; 0 shows all.")]
SessionName = Annotated[str, Argument(metavar="SESSION", help="A session's id, the start of one, or `last`.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
AsCsv = Annotated[bool, Option("--csv", help="Print CSV.")]

FILTERS = {
    "environment": ("LIST", "Only these environments."),
    "agent": ("LIST", "Only these agent ids."),
    "session": ("LIST", "Only these session ids."),
    "type": ("LIST", "Only these event types."),
    "status": ("LIST", "Only sessions with these statuses."),
    "since": ("TIME", "From this time: an age like 15m, or an ISO time (UTC unless it has an offset)."),
    "until": ("TIME", "Up to this time."),
    "where": ("FIELD=VALUE", "Only where a field has this value."),
    "search": ("TEXT", "Only where an event holds this text, in any letter case."),
}


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the filter options in place of its first parameter, which receives them as `Filters`."""

    @functools.wraps(command)
    def with_filters(**options: Any) -> None:
        from agenteye._store.queries.filters import Filters

        given = {name: options.pop(name) or [] for name in FILTERS}
        for name in "since", "until", "search":
            if len(given[name]) > 1:
                raise UserError(f"--{name} can be given only once.")
        where = given.pop("where")
        command(
            Filters.parse(where=where, **{name: ",".join(texts) for name, texts in given.items()}), **options
        )

    # `Filters` is not imported until a command runs, so its annotation is given a stand-in.
    signature = inspect.signature(command, eval_str=True, locals={"Filters": object})
    parameters = list(signature.parameters.values())[1:]
    for name, (metavar, text) in FILTERS.items():
        option = Option(f"--{name}", metavar=metavar, help=text)
        annotation = Annotated[list[str] | None, option]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    with_filters.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_filters.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_filters
