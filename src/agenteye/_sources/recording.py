"""Let this process record into what a reader reads, be that a folder or a server."""

import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agenteye._base.errors import UserError
from agenteye._record import recorder, settings
from agenteye._record.configure import configure
from agenteye._sources.asking import Subject
from agenteye._sources.folder import Folder

if TYPE_CHECKING:
    from agenteye._sources.server import Server

_FLUSH_SECONDS = 60
_BATCH_BYTES = 4 * 2**20


@contextmanager
def recording_into(reader: Subject) -> Iterator[Callable[[], None]]:
    """What is recorded in the block can be read after it, and after a call of the function that it gives.

    A server takes it with a write key, which is tried before the block begins.
    """
    source = reader._source
    if isinstance(source, Folder):
        home, save = source.home, partial(_index, source)
    else:
        source.send(b"")
        home = Path(tempfile.mkdtemp(prefix="agenteye-"))
        save = partial(_send, home, source)
    earlier = {name: settings.named.get(name) for name in ("base_dir", "enabled", "spool")}
    recorder.flush()
    configure(base_dir=home, enabled=True, spool=True)
    try:
        yield save
    finally:
        try:
            save()
        finally:
            configure(**earlier)
        if not isinstance(source, Folder):
            shutil.rmtree(home, ignore_errors=True)


def _flush(home: Path) -> None:
    if not recorder.flush(_FLUSH_SECONDS):
        raise UserError(f"What was recorded could not be written to {home}.")


def _index(folder: Folder) -> None:
    _flush(folder.home)
    folder.refresh()


def _send(home: Path, server: "Server") -> None:
    _flush(home)
    try:
        for path in sorted(home.glob("events/*.jsonl")):
            with path.open("rb") as file:
                while lines := file.readlines(_BATCH_BYTES):
                    server.send(b"".join(lines))
            path.unlink()
    except UserError as error:
        command = (
            f"agenteye collect --once --forward {server.location}/events --home {shlex.quote(str(home))}"
        )
        raise UserError(f"{error} Nothing is lost: `{command}` sends the rest.") from None
