"""Name the optional packages that a command lacks."""

from importlib.util import find_spec

from agenteye._base.errors import UserError


def require(command: str, packages: dict[str, str]) -> None:
    """`packages` maps each module that the command imports to the name by which it is installed."""
    if missing := [package for module, package in packages.items() if not _is_installed(module)]:
        raise UserError(f"{command} needs packages that are not installed: pip install {' '.join(missing)}")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # Not even its parent package is.
        return False
