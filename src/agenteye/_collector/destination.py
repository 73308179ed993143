"""What the collector needs of a destination.

To add one, say what it follows in `cursors.FEEDS`, subclass `Destination` as `forward.py` does, give it an
option in `CollectorOptions`, and construct it in `registry.choose`. Post through an `Endpoint`, which hides
keys and knows what each status means.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from agenteye._collector.reply import Reply
from agenteye._store.database import Store
from agenteye._store.destinations.feed import Feed, Refusal, Row

if TYPE_CHECKING:  # A collector that sends nothing is spared the import of HTTP.
    from agenteye._collector.endpoint import Endpoint

Payload = Any  # What is sent for a record: bytes, or anything else whose `len` is its size in bytes.
Record = tuple[int, Payload]  # With its id in the destination's feed.


class Destination(ABC):
    """One protocol. The cursor, batches, retries and setting aside are the sender's work."""

    kind: ClassVar[str]  # Names its feed, in `cursors.FEEDS`.
    endpoint: Endpoint
    key_variable: str | None = None  # The variable from which it took a credential, if it did.
    batch_bytes = 1_000_000  # Within what nginx takes by default. It may change from batch to batch.
    batch_records = 2000
    pause: float = 0  # Seconds for which records gather, once it has caught up.

    def prepare(self, store: Store) -> None:  # noqa: B027
        """Called before each look at the feed."""

    def may_go_out_of_turn(self, row: Row) -> bool:
        """Whether a row of the feed may serve as a probe."""
        return True

    def follow_up(self, feed: Feed) -> str | None:
        """Do what is due beyond the feed's records. It is called now and then, and before the sender ends.

        Return None if nothing is left, and otherwise what is wrong, which is empty if it only takes time.
        """
        return None

    @abstractmethod
    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        """The records for some rows of the feed, in their order, and the rows that can never be sent."""

    @abstractmethod
    def send(self, payloads: list[Payload]) -> Reply:
        """Try once to deliver the payloads of some records. Any of them may be sent again later."""
