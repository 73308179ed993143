"""`agenteye run`. It needs none of the packages that the other commands do."""

import os
import sys
from argparse import REMAINDER, ArgumentParser
from pathlib import Path
from typing import NoReturn

from agenteye._base.platforms import system
from agenteye._record.settings import resolve_base_dir

_STARTUP = Path(__file__).parents[1] / "_instrument" / "startup"
_CANNOT_RUN, _NOT_FOUND = 126, 127  # As a shell has them.


def main(arguments: list[str]) -> NoReturn:
    """`arguments` are those of the command line, without the word `run`."""
    parser = ArgumentParser(
        "agenteye run",
        usage="%(prog)s [--home DIR] COMMAND...",
        description="Run a program, and record the model calls of every Python process in it.",
    )
    parser.add_argument(
        "--home", metavar="DIR", help="The folder to use, instead of $AGENTEYE_HOME or ~/.agenteye."
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND...", help="Such as: python app.py")
    options = parser.parse_args(arguments)
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.exit(2, "agenteye: run needs a command, as in: agenteye run python app.py\n")
    launch(command, options.home)


def launch(command: list[str], home: str | Path | None) -> NoReturn:
    """Become the command, which so gets the signals and gives the exit status."""
    environment = os.environ | {
        "AGENTEYE_HOME": str(resolve_base_dir(home)),  # A child may start in another folder.
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
    }
    try:
        system.become(command, environment)
    except (OSError, ValueError) as error:
        hint = f". Try: agenteye run python {command[0]}" if command[0].endswith(".py") else ""
        print(
            f"agenteye: cannot run {command[0]!r}: {getattr(error, 'strerror', error)}{hint}", file=sys.stderr
        )
        sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN)
