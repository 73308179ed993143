"""Take the current place and tracing context along, to run code in them later or elsewhere."""

from typing import Self

from agenteye._record import recorder
from agenteye._record.place import PLACE, current


class Surroundings:
    """Code inside `with` runs where this object was made, or where the previous `with` left off."""

    def __init__(self) -> None:
        place = current()
        # Copied, so that it stays valid even if its scope later ends out of order.
        self._place = place and place._copy(place.fields, None)
        self._listener = listener = recorder.listener
        self._tracing = None if listener is None else listener.context()

    def copy(self) -> Self:
        clone = object.__new__(type(self))
        clone._place, clone._listener, clone._tracing = self._place, self._listener, self._tracing
        return clone

    def __enter__(self) -> None:
        self._token = PLACE.set(self._place)
        if self._listener is not None:
            self._outer_tracing = self._listener.context()
            self._listener.switch(self._tracing)

    def __exit__(self, *_: object) -> None:
        place = PLACE.get()
        try:
            PLACE.reset(self._token)
        except ValueError:  # The garbage collector is closing a dead task, from within some other one.
            return
        self._place = place
        if self._listener is not None:
            self._tracing = self._listener.context()
            self._listener.switch(self._outer_tracing)
