"""Get a batch to its destination, all but the records that are shown to be at fault.

A status does not tell whose fault a failure is: a wrong URL or an expired account can answer 400 to
everything, and one odd record can draw a 500. So a record is blamed only while the destination is seen to
accept others. Where no such acceptance comes by itself, one other record is sent alone, as a probe.

A batch that is to blame is split in halves, and those in halves, until each bad record stands alone.
"""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from agenteye._collector.destination import Payload, Record
from agenteye._collector.reply import Outcome, Reply
from agenteye._store.destinations.feed import Refusal

REFUSALS_PER_ACCEPTANCE = 16  # How many records may be blamed before the destination must prove itself again.
ERRORS_PER_PROBE = 3
ERRORS_TO_BLAME = 5  # How often a lone record must draw an error, each time just after a probe has passed.
LARGE = 100_000  # Bytes. Of a record larger than this, "too large" needs no probe.

_TAKEN = Outcome.ACCEPTED, Outcome.PARTLY_ACCEPTED


@dataclass
class _ServerErrors:
    """Counts the server errors that one part of a batch has drawn."""

    in_all: int = 0
    after_a_probe: int = 0

    def add(self, *, probe_passed: bool) -> None:
        self.in_all += 1
        self.after_a_probe += probe_passed

    def point_to(self, part: list[Record]) -> bool:
        """Splitting a part loses nothing, so it takes less proof than setting a record aside."""
        return self.after_a_probe >= (ERRORS_TO_BLAME if len(part) == 1 else 1)

    def call_for_a_probe(self) -> bool:
        return self.in_all % ERRORS_PER_PROBE == 0


class Triage:
    def __init__(
        self,
        send: Callable[[list[Payload]], Reply],
        wait: Callable[[Reply], None],
        other_records: Callable[[], Iterable[Record]],
    ) -> None:
        """`wait` is for when the destination seems at fault. `other_records` may serve as probes."""
        self._send = send
        self._wait = wait
        self._other_records = other_records
        self._sent_as_probes: set[int] = set()  # Accepted out of turn, so not to be sent again.
        self._begin([], retrying=False)

    def deliver(self, batch: list[Record], *, retrying: bool = False) -> list[Refusal]:
        """Return when every record is delivered or refused. With `retrying`, they were all refused before."""
        self._begin(batch, retrying=retrying)
        while self._parts:
            reply = self._send_next_part()
            self._settle(self._parts.pop(), reply)
        self._confirm_suspects()
        if batch:
            last_id, _ = batch[-1]
            self._sent_as_probes = {id_ for id_ in self._sent_as_probes if id_ > last_id}
        return self._refusals

    def _begin(self, batch: list[Record], *, retrying: bool) -> None:
        self._retrying = retrying
        self._parts = [batch]  # Still to be sent; the next is the last.
        self._refusals: list[Refusal] = []
        self._suspects: list[tuple[Record, str]] = []  # Refused since the last acceptance, and why.
        self._refusals_to_believe = 0
        self._last_accepted: list[Record] = []

    def _send_next_part(self) -> Reply:
        """Send the next part until it is accepted, or its own records may be why it fails."""
        errors = _ServerErrors()
        probe_passed = False
        while part := self._next_part():
            reply = self._attempt(part)
            if reply.outcome in _TAKEN:
                return reply
            if reply.outcome is Outcome.UNAVAILABLE:
                worth_probing = False
            elif reply.outcome is Outcome.SERVER_ERROR:
                errors.add(probe_passed=probe_passed)
                if errors.point_to(part):
                    return reply
                worth_probing = errors.call_for_a_probe()
            elif self._believes_refusal(part, reply):
                return reply
            else:
                worth_probing = True
            probe_passed = worth_probing and self._probe(part)
            if not probe_passed:
                self._acquit_suspects()
                if not reply.retry_after:  # Or else `_attempt` has waited.
                    self._wait(reply)
        return Reply(Outcome.ACCEPTED)  # Every record of it went as a probe.

    def _believes_refusal(self, part: list[Record], reply: Reply) -> bool:
        if len(part) > 1 or self._retrying or self._refusals_to_believe:
            return True
        _, payload = part[0]
        return reply.outcome is Outcome.TOO_LARGE and len(payload) > LARGE

    def _settle(self, part: list[Record], reply: Reply) -> None:
        if reply.outcome is Outcome.ACCEPTED:
            return
        if reply.outcome is Outcome.PARTLY_ACCEPTED and not self._retrying:
            # The reply does not say which were rejected, so all are kept and that many are counted.
            for place, (id_, _) in enumerate(part):
                self._refusals.append(Refusal(id_, reply.reason, counted=place < reply.rejected))
        elif len(part) > 1:
            middle = len(part) // 2
            self._parts += part[middle:], part[:middle]
        elif reply.outcome is Outcome.SERVER_ERROR:
            # The probes have shown that this record is at fault.
            self._refusals.append(Refusal(part[0][0], reply.reason))
        else:
            self._refusals_to_believe = max(0, self._refusals_to_believe - 1)
            self._suspects.append((part[0], reply.reason))

    def _next_part(self) -> list[Record]:
        if self._sent_as_probes:
            self._parts[-1] = [record for record in self._parts[-1] if record[0] not in self._sent_as_probes]
        return self._parts[-1]

    def _attempt(self, part: list[Record]) -> Reply:
        reply = self._send([payload for _, payload in part])
        if reply.outcome in _TAKEN:
            self._refusals_to_believe = REFUSALS_PER_ACCEPTANCE
            self._confirm_suspects()
        if reply.outcome is Outcome.ACCEPTED:
            self._last_accepted = part[-1:]
        if reply.retry_after:  # It holds for every request, so also for a probe or half of this part.
            self._wait(reply)
        return reply

    def _probe(self, failing: list[Record]) -> bool:
        """Whether the destination accepts some other record."""
        tried = {failing[0][0]} if len(failing) == 1 else set()
        for id_, payload in self._probe_candidates(tried):
            if id_ in tried:
                continue
            tried.add(id_)
            reply = self._attempt([(id_, payload)])
            if reply.outcome is Outcome.ACCEPTED:
                self._sent_as_probes.add(id_)
                return True
            if reply.outcome is Outcome.UNAVAILABLE or reply.retry_after:
                break
        return False

    def _probe_candidates(self, excluded: set[int]) -> Iterator[Record]:
        """First those that are due anyway, as the others will arrive twice."""
        unsent = [record for part in self._parts for record in part if record[0] not in excluded]
        yield from random.sample(unsent, min(2, len(unsent)))
        yield from self._other_records()
        yield from self._last_accepted

    def _confirm_suspects(self) -> None:
        self._refusals += [Refusal(id_, reason) for (id_, _), reason in self._suspects]
        self._suspects = []

    def _acquit_suspects(self) -> None:
        """Queue the latest refused records again.

        The destination is failing, and may already have been when it refused them.
        """
        if self._suspects:
            self._parts.insert(0, [record for record, _ in self._suspects])
        self._suspects = []
        self._refusals_to_believe = 0
