"""What an exception means for the scope that it leaves."""

from collections.abc import Iterator

from agenteye._base.coercion import as_text
from agenteye._model.failure import EXCEPTION_OUTCOMES
from agenteye._record.durations import MOST_OPEN, forget_oldest

# Failures that have left a scope, each with the span that it went on to. The exception itself is not kept,
# nor marked: it holds the host's locals, and must come out unchanged.
_passed_up: dict[tuple[str | None, int, int], None] = {}


def outcome_of_exception(error: BaseException) -> str:
    if isinstance(error, SystemExit) and error.code in (0, None):
        return "success"
    if isinstance(error, BaseExceptionGroup):
        outcomes = {outcome_of_exception(member) for member in error.exceptions}
        return min(outcomes, key=("failed", "waiting", "cancelled", "success").index)
    for kind in type(error).__mro__:
        # Trio's Cancelled is a BaseException. An ordinary Exception of that name is the application's own.
        is_namesake = kind.__name__ == "Cancelled" and issubclass(kind, Exception)
        if kind.__name__ in EXCEPTION_OUTCOMES and not is_namesake:
            return EXCEPTION_OUTCOMES[kind.__name__]
    return "failed"


def pass_up(error: BaseException, to_span: str | None) -> None:
    if to_span is not None:
        _passed_up[_fingerprint(error, to_span)] = None
        if len(_passed_up) > MOST_OPEN:
            forget_oldest(_passed_up)


def came_from_child(error: BaseException, span_id: str | None) -> bool:
    """Whether a scope below this span has recorded the exception, or one that led to it."""
    return any(_fingerprint(cause, span_id) in _passed_up for cause in _with_causes(error))


def _fingerprint(error: BaseException, span_id: str | None) -> tuple[str | None, int, int]:
    return span_id, id(type(error)), hash(as_text(error))


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    pending: list[BaseException | None] = [error]
    while pending:
        cause = pending.pop()
        if cause is not None and id(cause) not in seen:
            seen.add(id(cause))
            yield cause
            pending += (cause.__cause__, cause.__context__)
            if isinstance(cause, BaseExceptionGroup):
                pending += cause.exceptions
