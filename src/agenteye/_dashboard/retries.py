"""Failed attempts at a model call are shown as a part of the call that they led to."""

from collections import defaultdict
from collections.abc import Iterable

from agenteye.read import SpanRow


def attempts_by_call(steps: Iterable[SpanRow]) -> dict[int, list[SpanRow]]:
    """By the last of some steps that sent a request, the earlier ones that sent it in vain, oldest first."""
    by_id = {step.id: step for step in steps}
    attempts: defaultdict[int, list[SpanRow]] = defaultdict(list)
    for step in sorted((step for step in by_id.values() if step.retry_id), key=lambda step: step.start):
        if step.retry_id in by_id:
            attempts[step.retry_id] += [*attempts.pop(step.id, ()), step]
    return dict(attempts)
