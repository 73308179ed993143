"""`agenteye keys`."""

from enum import StrEnum
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from agenteye._cli.options import AsJson, Home
from agenteye._cli.output import Column, format_of, note, print_rows
from agenteye._keys import Keys
from agenteye._record.settings import resolve_base_dir

app = typer.Typer(help="Manage the keys of `agenteye serve`.", rich_markup_mode=None)

Name = Annotated[str, Argument(metavar="NAME", help="Who or what uses the key, like on-call or hosts.")]


_COLUMNS = [
    Column("NAME", itemgetter("name")),
    Column("SCOPE", itemgetter("scope")),
    Column("CREATED", itemgetter("created_at")),
]


class Access(StrEnum):
    READ = "read"
    WRITE = "write"


@app.command()
def add(
    name: Name,
    scope: Annotated[Access, Option(help="A read key opens the pages. A write key sends events and spans.")],
    home: Home = None,
) -> None:
    """Make a key and print it. That is the only time it is shown."""
    print(_keys(home).add(name, scope.value))
    note(f"Added the {scope} key {name}. Keep it now: it cannot be shown again.")


@app.command("list")
def list_(as_json: AsJson = False, home: Home = None) -> None:
    """List the keys, without their secrets."""
    rows = [key._asdict() for key in _keys(home).all()]
    if not print_rows(rows, format_of(as_json, False), _COLUMNS):
        note("No keys. Make one with `agenteye keys add NAME --scope read`.")


@app.command(short_help="Stop a key from working.")
def revoke(name: Name, home: Home = None) -> None:
    """Stop a key from working, at once, also in a running server and its open tabs."""
    _keys(home).revoke(name)
    note(f"Revoked {name}.")


def _keys(home: Path | None) -> Keys:
    return Keys(resolve_base_dir(home))
