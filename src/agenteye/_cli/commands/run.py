"""`run`, as the help and the manual show it. `__main__` starts it sooner, without these packages."""

from typing import Annotated

from typer import Argument

from agenteye._cli.launch import launch
from agenteye._cli.options import UncheckedHome


def run(
    command: Annotated[list[str], Argument(metavar="COMMAND...", help="Such as: python app.py")],
    home: UncheckedHome = None,
) -> None:
    """Run a program, and record the model calls of every Python process in it.

    It is `agenteye.instrument()` with no change to the code. Signals and the exit status pass through.
    """
    launch(command, home)
