"""What the collector needs of a destination."""

from abc import ABC, abstractmethod
from typing import ClassVar

from agenteye._collector.endpoint import Endpoint, Reply
from agenteye._store.database import Store
from agenteye._store.delivery_feed import Refusal, Row

Record = tuple[int, bytes]  # An id in the destination's feed, and what is sent for it.


class Destination(ABC):
    """One protocol. The cursor, batches, retries and setting aside are the sender's work."""

    kind: ClassVar[str]  # Names its feed, in `delivery.FEEDS`.
    endpoint: Endpoint

    @abstractmethod
    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        """The records for some rows of the feed, in their order, and the rows that can never be sent."""

    @abstractmethod
    def send(self, payloads: list[bytes]) -> Reply:
        """Try once to deliver the payloads of some records. Any of them may be sent again later."""
