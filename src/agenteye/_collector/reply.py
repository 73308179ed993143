"""What a server's answer means. It is apart from `endpoint`, since HTTP is slow to import."""

from enum import Enum, auto
from typing import NamedTuple


class Outcome(Enum):
    ACCEPTED = auto()
    PARTLY_ACCEPTED = auto()  # The protocol forbids sending any of it again.
    REFUSED = auto()  # The server says that the content is at fault.
    TOO_LARGE = auto()
    SERVER_ERROR = auto()  # Most likely an outage, though a record can also crash or stall a server.
    UNAVAILABLE = auto()  # It would fail whatever was sent.


class Reply(NamedTuple):
    outcome: Outcome
    reason: str = ""  # One line, free of keys. With an acceptance, it is a warning.
    retry_after: float = 0
    rejected: int = 0  # How many records were not taken, of a request that was partly accepted.
