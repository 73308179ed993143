"""`agenteye seal` and `agenteye verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from agenteye._base.inert import printable
from agenteye._base.wording import plural
from agenteye._cli.options import Home, UncheckedHome, refuse_beside_server
from agenteye._cli.packages import require
from agenteye._cli.reading import explained_output, opened_store

PACKAGES = {"cryptography": "cryptography"}
Folder = Annotated[Path, Argument(metavar="DIR", help="The folder of seals.")]


def seal(
    folder: Folder,
    key: Annotated[Path, Option(metavar="FILE", help="An Ed25519 private key, in PEM.")],
    home: Home = None,
) -> None:
    """Add a signed seal over the events that were stored since the last one."""
    require("agenteye seal", PACKAGES)
    from agenteye._audit.sealing import Sealer

    with opened_store(home) as store:
        added = Sealer(folder, key).seal(store)
    events = plural(sum(each.header.events for each in added), "event")
    print(f"Sealed {events}, up to {printable(str(added[-1].path))}." if added else "No new events to seal.")


def verify(
    context: Context,
    folder: Folder,
    public_key: Annotated[Path, Option(metavar="FILE", help="The seals' public key, in PEM.")],
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="Unmasked exports to check, in place of the store."),
    ] = None,
    home: UncheckedHome = None,
) -> None:
    """Check that the store, or exported sessions, are as they were sealed. Exits 1 if they are not."""
    require("agenteye verify", PACKAGES)
    from agenteye._audit.exports import verify_exports
    from agenteye._audit.verifying import verify_store

    with explained_output():
        if files:
            report = verify_exports(files, folder, public_key)
        else:
            with opened_store(refuse_beside_server(context, home)) as store:
                report = verify_store(store, folder, public_key)
        print(*map(printable, report.lines()), sep="\n")
        if files and report.fault_count:
            print("An export verifies only if it is whole and unmasked, and its session was not trimmed.")
    if report.fault_count:
        raise Exit(1)
