"""What the collector needs of a destination, and what a destination can answer."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from agenteye._store.database import Store
from agenteye._store.delivery_feed import Refusal, Row

if TYPE_CHECKING:
    from agenteye._collector.endpoint import Endpoint

Record = tuple[int, bytes]  # An id in the destination's feed, and what is sent for it.


class Outcome(Enum):
    ACCEPTED = auto()
    PARTLY_ACCEPTED = auto()  # And the protocol forbids sending any of it again.
    REFUSED = auto()  # For its content, or so the destination says.
    TOO_LARGE = auto()
    FALTERED = auto()  # Most likely an outage, though a record can also crash or stall a server.
    UNAVAILABLE = auto()  # Whatever is sent.


class Reply(NamedTuple):
    outcome: Outcome
    reason: str = ""  # One line, free of keys.
    retry_after: float = 0
    rejected: int = 0  # How many records were not taken, of a request that was partly accepted.


class Destination(ABC):
    kind: ClassVar[str]
    endpoint: "Endpoint"

    @abstractmethod
    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        """The records for some rows of the feed, and the rows that can never be sent."""

    @abstractmethod
    def send(self, payloads: list[bytes]) -> Reply:
        """Make one request."""
