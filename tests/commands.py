"""Run scripts and the command line as a user would."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python(*arguments, cwd=None, status=0):
    result = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def command(*arguments, **options):
    return python("-m", "agenteye", *arguments, **options).stdout


def rows(*arguments):
    return [json.loads(line) for line in command(*arguments, "--json").splitlines()]
