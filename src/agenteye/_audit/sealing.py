"""Add seals for the final events that no seal covers yet."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agenteye._audit import seal_file, stored
from agenteye._audit.seal_file import BadSeal, Header, Incomplete, Seal
from agenteye._base.clock import format_timestamp
from agenteye._base.errors import UserError
from agenteye._base.log import warn
from agenteye._base.quantities import now
from agenteye._store.database import Store

EVENTS_IN_A_SEAL = 50_000  # At most. It bounds the memory of sealing and of verifying.


class Sealer:
    def __init__(self, folder: Path, key_file: Path) -> None:
        self.folder = folder
        try:
            self._key = seal_file.private_key(key_file)
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"{error.filename}: {error.strerror}.") from None

    def seal(self, store: Store) -> list[Seal]:
        """Return the new seals. There is none if no event is new."""
        added: list[Seal] = []
        while not added or added[-1].header.events == EVENTS_IN_A_SEAL:
            try:
                seal = self._add(store)
            except FileExistsError:  # Another sealer took the number, so go on from its seal.
                continue
            except BadSeal as error:
                raise UserError(f"A seal in {self.folder} {error}. Run `agenteye verify`.") from None
            if seal is None:
                break
            added.append(seal)
        return added

    def seal_or_warn(self, store: Store) -> bool:
        """For a daemon, which must go on with its other work. Return whether it sealed anything."""
        try:
            return bool(self.seal(store))
        except (OSError, UserError) as error:
            warn("seal", "Cannot seal: %s", error)
            return False

    def _add(self, store: Store) -> Seal | None:
        number, _ = next(seal_file.newest_first(self.folder), (0, None))
        previous = next(self._seals(number), None)
        with store.snapshot():
            after = self._sealed_through(store, previous)
            events = stored.events_between(store, after, None, EVENTS_IN_A_SEAL)
        if not events:
            return None
        if any(line == stored.UNREADABLE for *_, line in events.values()):
            raise UserError(f"{store.path} is damaged, so its new events cannot be sealed.")
        body = seal_file.pack(events.values())
        header = Header(
            format=seal_file.FORMAT,
            number=number + 1,
            sealed_at=format_timestamp(now()),
            previous=previous.hash if previous else None,
            after=after,
            through=max(events),
            events=len(events),
            sha256=hashlib.sha256(body).hexdigest(),
        )
        return seal_file.write_seal(self.folder, header, body, self._key)

    def _sealed_through(self, store: Store, newest: Seal | None) -> int:
        """The id to go on from. For a store that was set back, that is where it parts with the seals."""
        if newest is None:
            return 0
        if not stored.was_set_back(store, newest):
            return newest.header.through
        for seal in self._seals(newest.header.number):
            if not stored.was_set_back(store, seal):
                return seal.header.through
        if set(seal.fingerprints()).isdisjoint(stored.events_between(store, 0, seal.header.through).values()):
            raise UserError(
                f"The seals in {self.folder} are not of {store.path}. Give each store its own folder."
            )
        return 0

    def _seals(self, up_to: int) -> Iterator[Seal]:
        for number, path in seal_file.newest_first(self.folder):
            if number <= up_to:
                with suppress(Incomplete):
                    yield seal_file.read_seal(path, self._key.public_key())
