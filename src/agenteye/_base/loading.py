"""Import a function that the user names, as on the command line."""

import os
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from agenteye._base.errors import UserError
from agenteye._base.wording import one_line


def load_function(name: str) -> Callable[..., Any]:
    """`module:function` or `folder/file.py:function`. Modules in the current folder are found too."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute.isidentifier():
        raise UserError(f"{name!r} names no function. Write one like module:function.")
    folders = [os.getcwd()]
    if module.endswith(".py"):
        folders, module = [str(Path(module).resolve().parent), *folders], Path(module).stem
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    try:
        function = getattr(import_module(module), attribute, None)
    except (Exception, SystemExit) as error:
        raise UserError(f"Cannot import {module}: {error_text(error)}") from error
    if not callable(function):
        raise UserError(f"{module} has no function {attribute!r}.")
    return function  # type: ignore[no-any-return]


def error_text(error: BaseException) -> str:
    """An error of the user's code, with the last line that it passed outside any library."""
    ours = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), "<")
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {one_line(str(error))}{place}"
