"""Send events, line for line, by Failproof AI's ingest protocol."""

import os

import orjson

from agenteye._collector.address import RemoteAddress
from agenteye._collector.destination import Destination, Record
from agenteye._collector.endpoint import Endpoint, header
from agenteye._collector.reply import Outcome, Reply
from agenteye._model.vocabulary import MAX_LINE_BYTES
from agenteye._store.database import Store
from agenteye._store.derivation import writers
from agenteye._store.destinations.feed import Feed, Refusal, Row
from agenteye._store.text import read_lines

TIMEOUT = 30
# It names steps whose process died, on a request with no lines. So another server has nothing to store.
DIED_HEADER = "agenteye-died"
_STEPS_AT_ONCE = 100  # Within the 8 KB that nginx allows a header.


class Forward(Destination):
    kind = "forward"

    def __init__(self, url: str, source: str = "--forward") -> None:
        address = RemoteAddress.parse(url, source)
        variable = f"AGENTEYE_KEY{address.suffix}"
        key = os.environ.get(variable, "").strip()
        self.key_variable = f"${variable}" if key and not address.url.auth else None
        self.endpoint = Endpoint(
            address,
            {"content-type": "application/x-ndjson"},
            header("authorization", f"Bearer {key}", f"${variable}") if key else {},
            timeout=TIMEOUT,
        )
        self._told: set[int] = set()  # Openers' ids, since a session that goes on would bring them up again.

    def encode(self, store: Store, rows: list[Row]) -> tuple[list[Record], list[Refusal]]:
        fitting = [id_ for id_, size in rows if size < MAX_LINE_BYTES]
        refusals = [Refusal(id_, "the line is over 8 MiB") for id_, size in rows if size >= MAX_LINE_BYTES]
        return list(read_lines(store, fitting)), refusals

    def send(self, payloads: list[bytes]) -> Reply:
        return self.endpoint.post(b"\n".join([*payloads, b""]), _read_reply)

    def follow_up(self, feed: Feed) -> str | None:
        """Tell of the deaths in sessions that have changed. The feed's mark is a revision of the store."""
        revision, steps = writers.dead_steps(feed.store, since=feed.followed_up)
        due = [id_ for id_ in steps if id_ <= feed.cursor and id_ not in self._told]
        for first in range(0, len(due), _STEPS_AT_ONCE):
            some = due[first : first + _STEPS_AT_ONCE]
            reply = self.endpoint.post(
                b"", None, headers={DIED_HEADER: " ".join(map(steps.__getitem__, some))}
            )
            if reply.outcome in (Outcome.UNAVAILABLE, Outcome.SERVER_ERROR):
                return f"cannot tell it of a process that died: {reply.reason}"
            self._told.update(some)
        if steps.keys() <= self._told:  # Or else an opener has yet to be sent.
            feed.followed_up = revision
        return None


def _read_reply(body: bytes) -> Reply | None:
    try:
        counts = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    match counts:
        case {"accepted": int(), "skipped": 0}:
            return Reply(Outcome.ACCEPTED)
        case {"accepted": int(), "skipped": int()}:
            # The server drops duplicates, so the lines that it took can be sent again to find the others.
            return Reply(Outcome.REFUSED, "the server skipped it, and does not say why")
    return None
