"""Read the TOML files that users write: prices and alert rules. A UserError names the cause, not the file."""

from pathlib import Path
from typing import Any

from agenteye._base.errors import UserError

MAX_FILE_BYTES = 2**20


def read_file(path: Path) -> str:
    """The file's text, which is empty if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UserError(f"It is larger than {MAX_FILE_BYTES >> 20} MiB.")
        return data.decode("utf-8-sig")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UserError(f"{error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError("It is in another encoding, such as UTF-16. Save it as UTF-8.") from None


def parse_toml(text: str) -> dict[str, Any]:
    if not text:
        return {}
    import tomllib  # Every command looks for prices.toml, and most find none.

    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise UserError(f"{error}.") from None
    except RecursionError:
        raise UserError("It is nested too deeply.") from None
