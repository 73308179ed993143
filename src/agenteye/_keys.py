"""The keys of `agenteye serve`, of which only hashes are kept.

They have a file of their own, so that a key can be checked and revoked while the store is busy or damaged.
"""

import hashlib
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import orjson

from agenteye._base.clock import format_timestamp
from agenteye._base.errors import UserError
from agenteye._base.log import warn
from agenteye._base.platforms import system
from agenteye._store.database import explained
from agenteye._store.folder_lock import folder_lock

FILE_NAME = "keys.json"
LOCK_NAME = "keys.lock"

KeyScope = Literal["read", "write"]

_is_name = re.compile(r"\w[\w.@-]{0,63}").fullmatch


class Key(NamedTuple):
    name: str
    scope: KeyScope
    created_at: str = ""


class Keys:
    def __init__(self, base_dir: Path) -> None:
        self._path = base_dir / FILE_NAME
        self._known: dict[str, Key] = {}
        self._known_version: tuple[int, ...] | None = None

    def all(self) -> list[Key]:
        return list(self._read().values())

    def add(self, name: str, scope: KeyScope) -> str:
        """Return the new key's secret, which cannot be had again."""
        if not _is_name(name):
            raise UserError("A key's name is up to 64 letters, digits and any of . @ _ -, like on-call.")
        secret = f"aek_{secrets.token_hex(24)}"
        with self._changing() as keys:
            if any(key.name == name for key in keys.values()):
                raise UserError(f"There is a key named {name} already. Revoke it, or choose another name.")
            keys[digest(secret)] = Key(name, scope, format_timestamp(time.time_ns() // 1000))
        return secret

    def revoke(self, name: str) -> None:
        with self._changing() as keys:
            found = [hash_ for hash_, key in keys.items() if key.name == name]
            if not found:
                names = ", ".join(key.name for key in keys.values()) or "none"
                raise UserError(f"No key has that name. {self._path.parent} has: {names}.")
            del keys[found[0]]

    def find(self, secret: str) -> Key | None:
        """By the file as it is now. If that cannot be read, no key works."""
        try:
            stat = self._path.stat()
            version = stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns
            if version != self._known_version:
                self._known, self._known_version = self._read(), version
        except FileNotFoundError:
            return None
        except (OSError, UserError) as error:
            warn("keys", "Every key is refused. %s", error)
            return None
        return self._known.get(digest(secret))

    def _read(self) -> dict[str, Key]:
        with explained(self._path):
            text = self._path.read_bytes() if self._path.exists() else b"{}"
        try:
            return {hash_: Key(**fields) for hash_, fields in orjson.loads(text).items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self._path} is damaged. Restore it, or remove it and add keys again."
            ) from error

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Key]]:
        """Changes take turns, and each is on disk whole or not at all."""
        with folder_lock(self._path.parent, LOCK_NAME, wait=True), explained(self._path):
            keys = self._read()
            yield keys
            self._write(keys)

    def _write(self, keys: dict[str, Key]) -> None:
        draft = self._path.with_suffix(".tmp")
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            system.copy_owner(self._path.parent.stat(), file.fileno())
            entries = {hash_: key._asdict() for hash_, key in keys.items()}
            file.write(orjson.dumps(entries, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)
        system.sync_folder(self._path.parent)


def digest(secret: str) -> str:
    """A key is long and random, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
