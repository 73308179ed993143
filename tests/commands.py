"""Run scripts and the command line as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests import warm_python

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "agenteye"]


def python(*arguments, status=0, stdin="", env=None, **options):
    """Run Python to its end. It must exit with `status`, unless that is None."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        **options,
    )
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def run(*arguments, status=0, stdin="", env=None, cwd=None, new_python=False, **options):
    """Run `agenteye ARGUMENTS` to its end. Ask for a `new_python` where starting one is the point."""
    sets_up_python = any(name.startswith(("PYTHON", "LC_", "LANG", "TMPDIR")) for name in env or ())
    if new_python or options or sets_up_python or not hasattr(os, "fork"):
        return python("-m", "agenteye", *arguments, status=status, stdin=stdin, env=env, cwd=cwd, **options)
    done = warm_python.run(list(map(str, arguments)), stdin, os.environ | (env or {}), cwd or os.getcwd())
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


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
