"""Bill a reply once, however often a session records it, as when it is fetched again or was cached."""

from hashlib import blake2b

from agenteye._base.encoding import to_json
from agenteye._model.sessions.past import Past
from agenteye._model.sessions.steps import StepState
from agenteye._model.usage import NOT_BILLED, Usage, usage_of
from agenteye._model.vocabulary import Event

_MOST_QUEUED = 100
QUEUED = ("queued", "in_progress")  # The stop reasons of a background call that has not ended.


def bill_of(response: Event, model: str = "", usage: Usage | None = None) -> int:
    """A number that replies share if they have the same id, model and token counts. 0 without an id."""
    if not response.get("response_id"):
        return 0
    identity = to_json([response["response_id"], model, usage and usage[:4]])
    return int.from_bytes(blake2b(identity, digest_size=8).digest(), signed=True)


class Bills:
    def __init__(self, past: Past, changed: dict[int, StepState]) -> None:
        self._past = past
        self._changed = changed
        self._seen: set[int] = set()
        self.queued: dict[int, StepState] = {}  # By bill. Their usage comes when the reply is fetched.

    def charge(self, call: StepState, response: Event) -> None:
        """Give a call its usage, unless another call of the session accounts for it."""
        call.usage = usage_of(response)
        if not response.get("response_id"):
            return
        if self.queued and (earlier := self.queued.pop(bill_of(response), None)):
            earlier.usage, self._changed[earlier.id] = NOT_BILLED, earlier
        if call.usage:
            bill = bill_of(response, call.model, call.usage)
            if bill in self._seen or self._past.has_bill(bill):
                call.usage = NOT_BILLED
            else:
                call.bill = bill
                self._seen.add(bill)
        elif call.stop_reason in ("", *QUEUED):
            call.bill = bill_of(response)
            self.queued[call.bill] = call
            if len(self.queued) > _MOST_QUEUED:
                del self.queued[next(iter(self.queued))]
