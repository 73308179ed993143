"""`agenteye skill`."""

from pathlib import Path
from typing import Annotated

import typer

from agenteye._base.errors import UserError
from agenteye._base.inert import printable

SKILL = Path(__file__).parents[2] / "_skill" / "SKILL.md"

app = typer.Typer(help="The skill that teaches a coding agent to use agenteye.", rich_markup_mode=None)


@app.command()
def install(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            help="The folder of skills. Default: .claude/skills if there is a .claude, else .agents/skills.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a copy that differs.")] = False,
) -> None:
    """Write the skill to DIR/agenteye/SKILL.md."""
    folder = folder or Path(".claude" if Path(".claude").is_dir() else ".agents", "skills")
    target = folder.expanduser() / "agenteye" / SKILL.name
    text = SKILL.read_bytes()
    try:
        if not force and target.exists() and target.read_bytes() != text:
            raise UserError(f"{target} exists and differs from this version; --force replaces it")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text)
    except OSError as error:
        raise UserError(f"cannot write {target}: {error.strerror}") from None
    print(printable(f"Wrote {target}"))
