"""Run scripts and the command line as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests import warm_python

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "agenteye"]
# For `imported`. Together they take seconds to import, so scripts share one warm Python that has them all.
FRAMEWORKS = (
    *("anthropic", "openai.resources", "fastapi.testclient", "pydantic_ai.models.openai"),
    *("langchain.agents", "langchain_openai", "opentelemetry.sdk.trace.export"),
)
if os.environ.get("CI"):  # There, each script shows that it also works from a cold start.
    FRAMEWORKS = ()


def python(*arguments, status=0, stdin="", env=None, cwd=None, imported=(), **options):
    """Run Python to its end. It must exit with `status`, unless that is None.

    It may find the modules in `imported` imported already, so name those whose import is not the point.
    """
    arguments, variables = list(map(str, arguments)), os.environ | (env or {})
    if imported and not options and _may_fork(env):
        done = warm_python.run(arguments, stdin, variables, cwd or os.getcwd(), imported)
    else:
        options |= {"input": stdin, "capture_output": True, "encoding": "utf-8"}
        done = subprocess.run([sys.executable, *arguments], env=variables, cwd=cwd, **options)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def run(*arguments, new_python=False, **options):
    """Run `agenteye ARGUMENTS` to its end. Ask for a `new_python` where starting one is the point."""
    return python("-m", "agenteye", *arguments, imported=() if new_python else ("agenteye",), **options)


def start(*arguments, stderr=None, env=None, inside=(), new_python=False):
    """Start `agenteye ARGUMENTS`, with `stdout` to read. `inside` is a command that runs it."""
    arguments, variables = ["-m", "agenteye", *map(str, arguments)], os.environ | (env or {})
    if not (inside or new_python) and _may_fork(env):
        return warm_python.start(arguments, stderr, variables)
    streams = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
    return subprocess.Popen([*inside, sys.executable, *arguments], env=variables, **streams)


def _may_fork(env):
    sets_up_python = any(name.startswith(("PYTHON", "LC_", "LANG", "TMPDIR")) for name in env or ())
    is_benchmark = "pytest" not in sys.modules  # A fork's time and memory are not those of a user's process.
    return hasattr(os, "fork") and not sets_up_python and not is_benchmark


def command(*arguments, **options):
    """What a command prints."""
    return run(*arguments, **options).stdout


def rows(*arguments, **options):
    """What a command prints with --json."""
    return [json.loads(line) for line in command(*arguments, "--json", **options).split("\n")[:-1]]


def refusal(*arguments, status=1, **options):
    """The one line that a mistake gets."""
    (line,) = run(*arguments, status=status, **options).stderr.splitlines()
    assert line.startswith("agenteye: ")
    return line
