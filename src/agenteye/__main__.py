"""The `agenteye` command, also as `python -m agenteye`."""

import gc
import sys

from agenteye._base.errors import UserError
from agenteye._cli.packages import require


def main() -> None:
    gc.set_threshold(200_000)  # Importing and indexing make many objects and few cycles.
    try:
        require(
            "The command line",
            {"typer": "typer", "rich": "rich", "genai_prices": "genai-prices", "zstandard": "zstandard"},
        )
        from agenteye._cli.app import run

        sys.exit(run())
    except UserError as error:
        from agenteye._cli.text import printable

        sys.exit(f"agenteye: {printable(str(error))}")


if __name__ == "__main__":
    main()
