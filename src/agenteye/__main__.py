"""The `agenteye` command, also as `python -m agenteye`."""

import gc
import sys

from agenteye._base.errors import UserError
from agenteye._base.platforms import system
from agenteye._cli.packages import require

_PACKAGES = "typer", "rich", "genai-prices", "zstandard", "filelock"


def main() -> None:
    system.prepare_streams()
    match sys.argv[1:]:  # `run` needs no extra, and must not parse its command's options.
        case ["run", *rest]:
            _launch(rest)
        case ["--home", home, "run", *rest]:
            _launch(["--home", home, *rest])
        case [option, "run", *rest] if option.startswith("--home="):
            _launch([option, *rest])
    gc.set_threshold(200_000)  # Importing and indexing make many objects and few cycles.
    try:
        require("The command line", {name.replace("-", "_"): name for name in _PACKAGES})
        from agenteye._cli.app import run

        sys.exit(run())
    except UserError as error:
        from agenteye._base.inert import printable

        sys.exit(f"agenteye: {printable(str(error))}")


def _launch(arguments: list[str]) -> None:
    from agenteye._cli import launch

    launch.main(arguments)


if __name__ == "__main__":
    main()
