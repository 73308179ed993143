"""When a step really began, and where it belongs, if its events come from other processes or machines."""

from agenteye._model.sessions.order import MAX_CLOCK_SKEW
from agenteye._model.sessions.steps import UNKNOWN_DURATION, StepState
from agenteye._model.usage import count_of
from agenteye._model.vocabulary import WAITS, Event

MAX_EARLY_STEPS = 1000  # That wait for an opener or a parent, which another clock may stamp later.


def measured_start(at: int, closer: Event) -> int:
    """The start of a step that closed at `at`, by the duration that its writer measured."""
    return max(0, at - 1000 * (count_of(closer.get("duration_ms")) or 0))


def was_stamped_too_early(closed: StepState, opened_at: int) -> bool:
    """Whether a closer that had no opener belongs to one that another machine's clock stamped after it."""
    # A call that has a duration began in its closer's process. An answer gets one from a carrier too.
    lacks_opener = not closed.opener if closed.kind in WAITS else closed.duration_ms == UNKNOWN_DURATION
    return lacks_opener and opened_at - closed.ended_at <= MAX_CLOCK_SKEW


def was_asked_again(answered: StepState, at: int, answer: Event) -> bool:
    """Whether an answer's own duration shows that its question came after the earlier answer."""
    return answered.ended_at < measured_start(at, answer) < at


def choose_wait_start(
    wait: StepState, answer: Event, measured: int | None, earlier: StepState | None
) -> None:
    """Trust the writer's duration only if it reaches further back, and not into an `earlier` wait of this id.

    A process that replays the step measures from its own repeat of the question. One that never saw the
    answer to an earlier question of this id measures from that question.
    """
    by_timestamps = (wait.ended_at - wait.started_at) / 1000
    asked_at = measured_start(wait.ended_at, answer)
    overlaps_earlier = earlier is not None and asked_at < earlier.ended_at
    if measured and measured > by_timestamps + 1 and not overlaps_earlier:
        wait.started_at = asked_at
    else:
        wait.duration_ms = by_timestamps


def adopt_orphans(
    orphans: list[StepState], state: StepState, parent: StepState | None, at: int
) -> tuple[list[StepState], list[StepState]]:
    """Move under a new step those that name it, and that another machine's clock stamped before it.

    They keep their turn and fields. So that no cycle forms, the step's own parent must be older than
    they are, and a step that has adopted others is never moved itself. Return the steps that were moved, and
    those that still wait for their parent.
    """
    adopted, waiting = [], []
    for orphan in orphans[1 - MAX_EARLY_STEPS :]:
        if at - orphan.started_at > MAX_CLOCK_SKEW:
            continue
        if orphan.parent_span_id == state.span_id and (not parent or parent.position < orphan.position):
            orphan.parent = state.id
            adopted.append(orphan)
        else:
            waiting.append(orphan)
    return adopted, waiting
