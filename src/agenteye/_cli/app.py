"""The commands, gathered."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from agenteye import __version__
from agenteye._cli.options import Home, refuse_second_home
from agenteye._cli.text import printable

# By name, in the order of the help, the module and the function or group of each command.
_COMMANDS = {
    "sessions": "sessions.sessions",
    "turns": "sessions.turns",
    "show": "show.show",
    "events": "events.events",
    "tail": "events.tail",
    "stats": "stats.stats",
    "errors": "errors.errors",
    "diagnose": "diagnose.diagnose",
    "compare": "compare.compare",
    "waiting": "sessions.waiting",
    "sql": "sql.sql",
    "score": "score.score",
    "check": "check.check",
    "export": "transfer.export",
    "import": "transfer.import_",
    "collect": "collect.collect",
    "alerts": "alerts.alerts",
    "status": "maintenance.status",
    "prune": "maintenance.prune",
    "erase": "erase.erase",
    "ui": "ui.ui",
    "serve": "serve.serve",
    "keys": "keys.app",
    "mcp": "mcp.mcp",
    "demo": "demo.demo",
    "skill": "skill.app",
}


def _agenteye(
    context: typer.Context,
    home: Home = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Ask what your agents did."""
    if home is not None:
        os.environ["AGENTEYE_HOME"] = str(home)
    if version or context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())
        raise typer.Exit


def build_app(only: str | None = None) -> typer.Typer:
    """Loading every command takes a tenth of the time of a short one, so that can be left at `only`."""
    app = typer.Typer(
        callback=_agenteye,
        invoke_without_command=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in [only] if only in _COMMANDS else _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(".")
        command = getattr(import_module(f"agenteye._cli.commands.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            takes_negative_numbers = name == "score"
            app.command(name, context_settings={"ignore_unknown_options": takes_negative_numbers})(command)
    return app


def run() -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    refuse_second_home(sys.argv[1:])
    app = build_app(only=next(iter(sys.argv[1:]), None))
    try:
        return int(app(prog_name="agenteye", standalone_mode=False) or 0)
    except typer.Abort:
        return 1
    except typer.TyperException as error:
        print(f"agenteye: {printable(' '.join(error.format_message().split()))}", file=sys.stderr)
        return error.exit_code
    finally:
        gc.freeze()  # Spares the exit its passes over every object.
