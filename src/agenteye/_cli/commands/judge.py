"""The `judge` command."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, get_args

from typer import Argument, Exit, Option

from agenteye._base.errors import UserError
from agenteye._base.loading import error_text, load_function
from agenteye._base.wording import plural, total_cost_text
from agenteye._cli.options import Home, Server, filtered
from agenteye._cli.output import note
from agenteye._cli.reading import note_nothing, progress, reading
from agenteye._explorer import Explorer
from agenteye._judging.judge import Judge, record_as_judge
from agenteye._judging.run import Outcome, Run
from agenteye._model.conditions import parse_amount
from agenteye._model.rows import as_dict
from agenteye._model.vocabulary import Direction
from agenteye._sources.recording import recording_into
from agenteye.read import FilterKeywords

_FUNCTIONS = "Like judges:polite. It takes a turn, and returns a value, a value and a comment, or None."
_MAX_COST = "Stop once the judges' model calls have cost this much, or the cost of one is unknown."


@filtered
def judge(
    filters: FilterKeywords,
    functions: Annotated[list[str], Argument(metavar="MODULE:FUNCTION...", help=_FUNCTIONS)],
    follow: Annotated[bool, Option("--follow", help="Go on with new turns until Ctrl-C.")] = False,
    sample: Annotated[
        str, Option(metavar="SHARE", help="Only this share of turns, the same each time.")
    ] = "100%",
    jobs: Annotated[int, Option(min=1, max=1000, metavar="N", help="How many turns to judge at once.")] = 1,
    max_cost: Annotated[str | None, Option(metavar="USD", help=_MAX_COST)] = None,
    better: Annotated[Direction | None, Option(help="Which values of these scores are good.")] = None,
    home: Home = None,
    server: Server = None,
) -> None:
    """Score each finished turn that lacks a function's score. Exit with 1 if it raised, or was stopped."""
    share, limit = _share(sample), None if max_cost is None else dollars(max_cost)
    is_done = False  # A closed pipe ends the block quietly.
    with reading(home, server) as reader:
        judges = load_judges(functions, better)  # Not sooner: they may configure another folder.
        with recording_into(reader) as publish:
            is_done = run_judges(reader, judges, filters, publish, jobs, limit, share=share, follow=follow)
    raise Exit(0 if is_done else 1)


def run_judges(
    reader: Explorer,
    judges: list[Judge],
    filters: FilterKeywords,
    publish: Callable[[], None],
    jobs: int,
    max_cost: float | None,
    *,
    share: float = 1.0,
    follow: bool = False,
) -> bool:
    """Print what came of it, and return whether no judge raised or was stopped."""
    with progress("Judging", "turns") as advance, suppress(KeyboardInterrupt):
        run = Run(
            reader, judges, filters, record_as_judge(), publish, _note_error, advance, share, jobs, max_cost
        )
        run.go(follow=follow)
    _print_summary(run)
    if not run.outcomes:
        note_nothing(reader, "finished turns without that score", filters)
    return not (run.stopped or any(outcome == "raised" for _, outcome in run.outcomes))


def load_judges(functions: list[str], better: Direction | None = None) -> list[Judge]:
    judges = [
        Judge(name.rpartition(":")[2], load_function(name), better) for name in dict.fromkeys(functions)
    ]
    if len({each.name for each in judges}) < len(judges):
        raise UserError("Two of the functions have one name, and so would give one score.")
    return judges


def _note_error(judge: Judge, session_id: str, error: BaseException) -> None:
    note(f"{judge.name} raised on a turn of {session_id}: {error_text(error)}")


def _print_summary(run: Run) -> None:
    for each in run.judges:
        scored, skipped, raised = (run.outcomes[each.name, outcome] for outcome in get_args(Outcome))
        print(f"{each.name}: {plural(scored, 'turn')} scored, {skipped:,} skipped, {raised:,} raised")
    if spent := run.spent():
        print(f"{plural(spent.model_calls, 'model call')}, {total_cost_text(as_dict(spent))}")
    elif run.max_cost is not None and run.outcomes:
        note("No model call was recorded, so --max-cost had nothing to count.")
    if run.stopped:
        note(f"Stopped, since {run.stopped}.")


def _share(text: str) -> float:
    amount = parse_amount(text)
    share = amount.number / (100 if amount.unit else 1) if amount and amount.unit in ("", "%") else 0
    if not 0 < share <= 1:
        raise UserError(f"--sample takes a share like 10% or 0.1, not {text!r}.")
    return share


def dollars(text: str) -> float:
    amount = parse_amount(text)
    if amount is None or amount.unit not in ("", "$") or amount.number <= 0:
        raise UserError(f"--max-cost takes dollars above 0, like 5 or 0.50, not {text!r}.")
    return amount.number
