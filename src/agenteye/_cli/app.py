"""The commands, gathered."""

import gc
import io
import os
import sys
from collections.abc import Container
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from agenteye import __version__
from agenteye._base.inert import printable
from agenteye._cli.options import Home, refuse_second_home

# By task, in the order of the help: each command's name, its module and function or group, and its summary.
_TASKS = {
    "Record": {
        "run": ("run.run", "Run a program, and record its model calls."),
        "import": ("importing.import_", "Add events, spans, or coding agents' logs."),
        "check": ("check.check", "Look for instrumentation mistakes."),
        "status": ("maintenance.status", "Show the folder, and each destination's lag."),
    },
    "Investigate": {
        "demo": ("demo.demo", "Open the dashboard on example runs."),
        "ui": ("ui.ui", "Open the dashboard."),
        "sessions": ("sessions.sessions", "List sessions."),
        "turns": ("sessions.turns", "List turns, with their questions and answers."),
        "show": ("show.show", "Show one session, or one of its steps."),
        "events": ("events.events", "Print the newest events."),
        "tail": ("events.tail", "Follow new events."),
        "stats": ("stats.stats", "Sum up calls: failures, latency, tokens, cost and scores."),
        "errors": ("errors.errors", "Group failures by their cause."),
        "diagnose": ("diagnose.diagnose", "Name what went wrong, why, and what it cost."),
        "waiting": ("sessions.waiting", "List open questions to people, and pauses."),
        "sql": ("sql.sql", "Run read-only SQL."),
        "mcp": ("mcp.mcp", "Give a coding agent read-only tools."),
        "skill": ("skill.app", "Install the skill for coding agents."),
    },
    "Reproduce and test": {
        "export": ("transfer.export", "Print a session's events, or make a page or a test of it."),
        "replay": ("replay.replay", "Run your code on recorded sessions, offline."),
    },
    "Compare": {
        "score": ("score.score", "Score a session, a turn or a step."),
        "judge": ("judge.judge", "Score finished turns with your own functions."),
        "compare": ("compare.compare", "Tell whether B really differs from A."),
    },
    "Run for a team": {
        "serve": ("serve.serve", "Take events from other hosts, and serve a team."),
        "keys": ("keys.app", "Manage the server's keys."),
        "collect": ("collect.collect", "Move events into the store, and deliver them."),
        "alerts": ("alerts.alerts", "Judge the alert rules now."),
        "prune": ("maintenance.prune", "Delete old sessions, and free the disk."),
    },
    "Audit": {
        "oversight": ("oversight.oversight", "List who decided what."),
        "erase": ("erase.erase", "Remove sessions for good."),
        "seal": ("seals.seal", "Add a signed seal over the new events."),
        "verify": ("seals.verify", "Check the store, or exports, against their seals."),
    },
}
_COMMANDS = {name: path for commands in _TASKS.values() for name, (path, _) in commands.items()}


class _GroupedByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS))
        for task, commands in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in commands.items()])


def _agenteye(
    context: typer.Context,
    home: Home = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Ask what your agents did."""
    if home is not None:
        os.environ["AGENTEYE_HOME"] = str(home)
        os.environ.pop("AGENTEYE_SERVER", None)
    if version or context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())
        raise typer.Exit


def build_app(loaded: Container[str] = _COMMANDS) -> typer.Typer:
    """Commands are slow to import, so those that are not to be `loaded` are known only by name."""
    app = typer.Typer(
        cls=_GroupedByTask,
        callback=_agenteye,
        invoke_without_command=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, path in _COMMANDS.items():
        if name not in loaded:
            app.command(name)(lambda: None)
            continue
        module, _, attribute = path.partition(".")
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
    app = build_app(loaded=sys.argv[1:])
    try:
        return int(app(prog_name="agenteye", standalone_mode=False) or 0)
    except typer.Abort:
        return 1
    except typer.TyperException as error:
        print(f"agenteye: {printable(' '.join(error.format_message().split()))}", file=sys.stderr)
        return error.exit_code
    finally:
        gc.freeze()  # Spares the exit its passes over every object.
