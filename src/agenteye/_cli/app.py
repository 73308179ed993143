"""The commands, gathered."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from agenteye import __version__
from agenteye._cli import (
    alerts,
    check,
    collect,
    compare,
    demo,
    diagnose,
    erase,
    errors,
    events,
    keys,
    maintenance,
    mcp,
    score,
    serve,
    sessions,
    skill,
    sql,
    stats,
    transfer,
    ui,
)
from agenteye._cli.options import Home, refuse_second_home
from agenteye._cli.text import printable

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback(invoke_without_command=True)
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


app.command()(sessions.sessions)
app.command()(sessions.turns)
app.command()(sessions.show)
app.command()(events.events)
app.command()(events.tail)
app.command()(stats.stats)
app.command()(errors.errors)
app.command()(diagnose.diagnose)
app.command()(compare.compare)
app.command()(sessions.waiting)
app.command()(sql.sql)
app.command(context_settings={"ignore_unknown_options": True})(score.score)  # So that -1 is a value.
app.command()(check.check)
app.command()(transfer.export)
app.command("import")(transfer.import_)
app.command()(collect.collect)
app.command()(alerts.alerts)
app.command()(maintenance.status)
app.command()(maintenance.prune)
app.command()(erase.erase)
app.command()(ui.ui)
app.command()(serve.serve)
app.add_typer(keys.app, name="keys")
app.command()(mcp.mcp)
app.command()(demo.demo)
app.add_typer(skill.app, name="skill")


def run() -> int:
    """Run the command line, and return its exit status."""
    gc.set_threshold(100_000)  # Indexing makes many objects and few cycles; this saves it a seventh.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    refuse_second_home(sys.argv[1:])
    try:
        return int(app(prog_name="agenteye", standalone_mode=False) or 0)
    except typer.Abort:
        return 1
    except typer.TyperException as error:
        print(f"agenteye: {printable(' '.join(error.format_message().split()))}", file=sys.stderr)
        return error.exit_code
    finally:
        gc.freeze()  # Spares the exit its passes over every object.
