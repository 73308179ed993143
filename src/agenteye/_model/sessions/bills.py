"""Bill a reply once, however often a session records it, as when it is fetched again or was cached."""

from hashlib import blake2b

from agenteye._base.encoding import to_json
from agenteye._model.sessions.past import Past
from agenteye._model.sessions.steps import StepState
from agenteye._model.usage import NOT_BILLED, usage_of
from agenteye._model.vocabulary import Event


class Bills:
    def __init__(self, past: Past) -> None:
        self._past = past
        self._seen: set[int] = set()

    def charge(self, call: StepState, response: Event) -> None:
        """Give a call its usage, unless an earlier one had the same response id, model and token counts."""
        call.usage = usage_of(response)
        if call.usage is None or not response.get("response_id"):
            return
        identity = to_json([response["response_id"], call.model, call.usage[:4]])
        bill = int.from_bytes(blake2b(identity, digest_size=8).digest(), signed=True)
        if bill in self._seen or self._past.has_bill(bill):
            call.usage = NOT_BILLED
        else:
            call.bill = bill
            self._seen.add(bill)
