"""Get a batch to its destination, all but the records that are shown to be at fault.

A status does not tell whose fault a failure is: a wrong URL or an expired account can answer 400 to
everything, and one odd record can draw a 500. So a record is blamed only while the destination is seen to
accept others. Where no such acceptance comes by itself, one other record is sent as a witness.
"""

import random
from collections.abc import Callable, Iterable, Iterator

from agenteye._collector.destination import Outcome, Record, Reply
from agenteye._store.delivery_feed import Refusal

REFUSALS_PER_ACCEPTANCE = 16  # How many records may be blamed before the destination must prove itself again.
FALTERS_PER_WITNESS = 3
STRIKES = 5  # How often a lone record must falter, right after a witness has passed, to be blamed.
LARGE = 100_000  # Bytes. Of a record larger than this, "too large" needs no witness.

_TAKEN = Outcome.ACCEPTED, Outcome.PARTLY_ACCEPTED


class Triage:
    def __init__(
        self,
        send: Callable[[list[bytes]], Reply],
        wait: Callable[[Reply], None],
        others: Callable[[], Iterable[Record]],
    ) -> None:
        """`wait` is for when the destination seems at fault. `others` are witnesses outside the batch."""
        self._send = send
        self._wait = wait
        self._others = others
        self._witnesses: set[int] = set()  # Accepted out of turn, so not to be sent again.
        self._parts: list[list[Record]] = []  # Still to be sent; the next is the last.
        self._refusals: list[Refusal] = []
        self._blamed: list[tuple[Record, str]] = []  # Since the last acceptance.
        self._credit = 0
        self._last_accepted: list[Record] = []

    def deliver(self, batch: list[Record], *, retrying: bool = False) -> list[Refusal]:
        """Return when every record is delivered or refused. With `retrying`, they were all refused before."""
        self._parts, self._refusals, self._blamed, self._credit, self._last_accepted = [batch], [], [], 0, []
        while self._parts:
            part, reply = self._insist(retrying)
            self._parts.pop()
            self._sort(part, reply, retrying)
        self._confirm_blame()
        if batch:
            self._witnesses = {id_ for id_ in self._witnesses if id_ > batch[-1][0]}
        return self._refusals

    def _sort(self, part: list[Record], reply: Reply, retrying: bool) -> None:
        if reply.outcome is Outcome.ACCEPTED:
            return
        if reply.outcome is Outcome.PARTLY_ACCEPTED and not retrying:
            self._refusals += [
                Refusal(id_, reply.reason, n < reply.rejected) for n, (id_, _) in enumerate(part)
            ]
        elif len(part) > 1:
            self._parts += part[len(part) // 2 :], part[: len(part) // 2]
        elif reply.outcome is Outcome.FALTERED:
            self._refusals.append(Refusal(part[0][0], reply.reason))  # Its strikes leave no doubt.
        else:
            self._credit = max(0, self._credit - 1)
            self._blamed.append((part[0], reply.reason))

    def _insist(self, retrying: bool) -> tuple[list[Record], Reply]:
        """Send the next part until it is taken, or until its failure may be its own."""
        falters = strikes = 0
        witnessed = False
        while part := self._next_part():
            reply = self._attempt(part)
            if reply.outcome in _TAKEN:
                return part, reply
            if reply.outcome is Outcome.FALTERED:
                falters, strikes = falters + 1, strikes + witnessed
                if strikes >= (STRIKES if len(part) == 1 else 1):
                    return part, reply
                witnessed = falters % FALTERS_PER_WITNESS == 0 and self._find_witness(part)
            elif reply.outcome is Outcome.UNAVAILABLE:
                witnessed = False
            elif len(part) > 1 or self._credit or retrying or _is_plainly_too_large(part[0], reply):
                return part, reply
            else:
                witnessed = self._find_witness(part)
            if not witnessed:
                self._doubt_blame()
                self._wait(reply)
        return [], Reply(Outcome.ACCEPTED)

    def _next_part(self) -> list[Record]:
        if self._witnesses:
            self._parts[-1] = [record for record in self._parts[-1] if record[0] not in self._witnesses]
        return self._parts[-1]

    def _attempt(self, part: list[Record]) -> Reply:
        reply = self._send([payload for _, payload in part])
        if reply.outcome in _TAKEN:
            self._credit = REFUSALS_PER_ACCEPTANCE
            self._confirm_blame()
        if reply.outcome is Outcome.ACCEPTED:
            self._last_accepted = part[-1:]
        return reply

    def _find_witness(self, suspects: list[Record]) -> bool:
        tried = {suspects[0][0]} if len(suspects) == 1 else set()
        for record in self._candidates(tried):
            if record[0] in tried:
                continue
            tried.add(record[0])
            reply = self._attempt([record])
            if reply.outcome is Outcome.ACCEPTED:
                self._witnesses.add(record[0])
                return True
            if reply.outcome is Outcome.UNAVAILABLE or reply.retry_after:
                break
        return False

    def _candidates(self, excluded: set[int]) -> Iterator[Record]:
        """First those that are due anyway, as the others will arrive twice."""
        unsent = [record for part in self._parts for record in part if record[0] not in excluded]
        yield from random.sample(unsent, min(2, len(unsent)))
        yield from self._others()
        yield from self._last_accepted

    def _confirm_blame(self) -> None:
        self._refusals += [Refusal(id_, reason) for (id_, _), reason in self._blamed]
        self._blamed = []

    def _doubt_blame(self) -> None:
        """The destination is failing, and may have been when it refused the latest records. They go again."""
        if self._blamed:
            self._parts.insert(0, [record for record, _ in self._blamed])
        self._blamed, self._credit = [], 0


def _is_plainly_too_large(record: Record, reply: Reply) -> bool:
    return reply.outcome is Outcome.TOO_LARGE and len(record[1]) > LARGE
