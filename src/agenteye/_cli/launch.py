"""`agenteye run`. It needs none of the packages that the other commands do."""

import os
import shutil
import signal
import subprocess
import sys
from argparse import REMAINDER, ArgumentParser
from pathlib import Path
from typing import NoReturn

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
        if sys.platform == "win32":
            sys.exit(_wait_for(command, environment))
        for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        hint = f". Try: agenteye run python {command[0]}" if command[0].endswith(".py") else ""
        print(
            f"agenteye: cannot run {command[0]!r}: {getattr(error, 'strerror', error)}{hint}", file=sys.stderr
        )
        sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN)


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    """Windows cannot replace a process. Its console sends Ctrl-C to the child too, which may go on."""
    for name in "SIGINT", "SIGBREAK":
        signal.signal(getattr(signal, name), lambda *_: None)
    # Left to itself, Windows would look beside this Python before PATH, and only for an .exe.
    return subprocess.call([shutil.which(command[0]) or command[0], *command[1:]], env=environment)
