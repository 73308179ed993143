"""The `score` command."""

from typing import Annotated

from typer import Argument, Option

import agenteye
from agenteye._base.errors import UserError
from agenteye._cli.options import Home, Server
from agenteye._cli.reading import reading
from agenteye._model.vocabulary import Direction
from agenteye._sources.recording import recording_into

_SESSION = "The session: its id, the start of a random one, or `last`."
_SPAN = "The turn or step, by its span id or its id. Default: the whole session."


def score(
    name: Annotated[str, Argument(metavar="NAME", help="What is judged, such as helpful.")],
    value: Annotated[str, Argument(metavar="VALUE", help="A number, true, false, or a short category.")],
    session: Annotated[str, Option("--session", metavar="SESSION", help=_SESSION)],
    span: Annotated[str | None, Option("--span", metavar="ID", help=_SPAN)] = None,
    source: Annotated[str | None, Option(metavar="TEXT", help="Who judged.")] = None,
    comment: Annotated[str | None, Option(metavar="TEXT", help="Why.")] = None,
    better: Annotated[Direction | None, Option(help="Which values of this score are good.")] = None,
    home: Home = None,
    server: Server = None,
) -> None:
    """Score a session, a turn or a step. This replaces its earlier score of that name and source."""
    with reading(home, server) as reader:
        found = reader.session(session)
        span_id = None if span is None else reader.find.score_target(found.session_id, span)
        agenteye.configure(environment=found.environment)
        with recording_into(reader):
            try:
                agenteye.score(
                    name,
                    _typed(value),
                    session_id=found.session_id,
                    span_id=span_id,
                    source=source,
                    comment=comment,
                    better=better,
                )
            except ValueError as error:
                raise UserError(f"{str(error).capitalize()}.") from error


def _typed(text: str) -> bool | int | float | str:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in int, float:
        try:
            return number(text)
        except ValueError:
            continue
    if text.replace(",", "").replace(".", "").removesuffix("%").lstrip("-").isdecimal():
        raise UserError(f"{text!r} is not a number. Write one like 0.8.")
    return text
