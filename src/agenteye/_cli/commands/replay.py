"""The `replay` command."""

import atexit
import os
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agenteye._base.errors import UserError
from agenteye._base.ids import new_trace_id
from agenteye._base.inert import printable
from agenteye._base.wording import one_line, plural, total_cost_text
from agenteye._cli.commands.judge import dollars, load_judges, run_judges
from agenteye._cli.options import Home, Server
from agenteye._cli.output import note
from agenteye._cli.reading import progress, reading
from agenteye._explorer import Explorer
from agenteye._judging.run import limit_reached, spent_on
from agenteye._model.rows import as_dict
from agenteye._model.vocabulary import LIVE, REPLAY
from agenteye._record.settings import resolve_base_dir
from agenteye._replay import case as cases
from agenteye._replay.holding import refuse_from_now_on, refusing_all
from agenteye._replay.options import Options
from agenteye._replay.playing import Job, Player, Result, play_all
from agenteye._sources.recording import recording_into
from agenteye.read import FilterKeywords, StatsRow

_CASES = "Exported files, folders of them, or sessions' ids."
_FUNCTION = "Like app:answer_turn. It is called with each turn's session id and input."
_LIVE_FROM = "Ask the real model from this turn on. 1 is the first, and -1 the last."
_MAX_COST = "Stop once live calls have cost this much, or the cost of one is unknown."
_JOBS = "How many cases to run at once. Default: one for each core. With 1, breakpoint() works."

_RUN = "replay_run"  # A field on all that one command records, by which it is priced and judged.

Repeated = list[str] | None


def replay(
    names: Annotated[list[str], Argument(metavar="CASE...", help=_CASES)],
    function: Annotated[str, Argument(metavar="MODULE:FUNCTION", help=_FUNCTION)],
    live_from: Annotated[int | None, Option(metavar="TURN", help=_LIVE_FROM)] = None,
    repeat: Annotated[int, Option(min=1, metavar="N", help="Run each case so many times.")] = 1,
    field: Annotated[Repeated, Option(metavar="NAME=VALUE", help="Put this field on the replays.")] = None,
    ignore: Annotated[Repeated, Option(metavar="REGEX", help="Text that may vary, such as a clock.")] = None,
    tool: Annotated[
        Repeated, Option(metavar="NAME=MODULE:FUNCTION", help="Call this fake for a tool.")
    ] = None,
    live_tool: Annotated[Repeated, Option(metavar="NAME", help="Let this tool really run.")] = None,
    judge: Annotated[Repeated, Option(metavar="MODULE:FUNCTION", help="Score the replays' turns.")] = None,
    max_cost: Annotated[str | None, Option(metavar="USD", help=_MAX_COST)] = None,
    jobs: Annotated[int | None, Option(min=1, max=1000, metavar="N", help=_JOBS)] = None,
    home: Home = None,
    server: Server = None,
) -> None:
    """Run your code on recorded sessions, with no model and no tool. Exit with 1 unless all pass."""
    limit = None if max_cost is None else dollars(max_cost)
    run_id = new_trace_id()
    try:
        options = Options(live_from, ignore or (), live_tool or (), _pairs("--field", field) | {_RUN: run_id})
    except ValueError as error:
        raise UserError(f"{error}.") from None
    player = Player(function, _pairs("--tool", tool), options)
    if server is None and all(map(cases.is_path, names)):
        home = resolve_base_dir(home)  # Files need no server, even if one is set.
    is_good = False  # A closed pipe ends the block quietly.
    with ExitStack() as stack:
        reader = stack.enter_context(reading(home, server))
        runs = [job for name in names for job in _jobs(name, reader) for _ in range(repeat)]
        reader, publish = _record_into(reader, stack)
        # The last to be registered is the first to run, and so comes before the app's own.
        stack.callback(atexit.register, refuse_from_now_on, "as the process exited")
        with refusing_all("while a judge was imported"):
            judges = load_judges(judge or [])
        player.load_app()
        budget = _Budget(reader, publish, run_id, limit)
        verdicts = _play(player, runs, jobs or os.cpu_count() or 1, budget)
        publish()
        print(", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common()))
        spent = budget.spent()
        if live_from is not None:
            cost = f", {total_cost_text(as_dict(spent))}" if spent else ""
            print(f"{plural(spent.model_calls if spent else 0, 'live model call')}{cost}")
        is_good = verdicts["passed"] == len(runs)
        if budget.stopped:
            note(f"Stopped, since {budget.stopped}.")
        elif judges:
            left = limit and limit - ((spent and spent.cost_usd) or 0)
            replays: FilterKeywords = {"environment": REPLAY, "where": [f"{_RUN}={run_id}"]}
            is_good &= run_judges(reader, judges, replays, publish, jobs or 1, left)
    raise Exit(0 if is_good else 1)


@dataclass
class _Budget:
    """What the live calls of all cases have cost, as the store prices them."""

    reader: Explorer
    publish: Callable[[], None]
    run_id: str
    limit: float | None
    stopped: str | None = None

    def spent(self) -> StatsRow | None:
        return spent_on(self.reader, REPLAY, f"{_RUN}={self.run_id}", f"{LIVE}=true")

    def stop_reason(self) -> str | None:
        if self.limit is not None and not self.stopped:
            self.publish()
            self.stopped = limit_reached(self.spent(), self.limit)
        return self.stopped and f"A live call was not sent, since {self.stopped}."


def _play(player: Player, runs: list[Job], at_once: int, budget: _Budget) -> Counter[str]:
    """A single case runs in this process, where a debugger is."""
    affordable = takewhile(lambda _: not budget.stopped, runs)
    if len(runs) == 1:
        results: Any = (player.play(job, budget.stop_reason) for job in runs)
    else:
        results = play_all(player, affordable, at_once, budget.stop_reason)
    verdicts: Counter[str] = Counter()
    width = max(len(job.name) for job in runs)
    with progress("Replaying", "cases") as advance, closing(results):
        for result in results:
            verdicts[result.verdict] += 1
            if advance.on_screen:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            _print(result, is_live=player.options.live_from is not None, width=width)
            advance(verdicts.total(), len(runs))
    return verdicts + Counter({"not run": len(runs) - verdicts.total()})


def _print(result: Result, *, is_live: bool, width: int) -> None:
    tools = (
        f"  tools: {one_line(', '.join(result.tools), 80) or 'none'}" if is_live and result.session_id else ""
    )
    line = f"{result.verdict:8}  {result.name:{width}}  {(result.session_id or '')[:12]}{tools}"
    details = textwrap.indent(_as_options(result.detail), "    ").splitlines()
    print("\n".join(printable(each.rstrip()) for each in [line, *details]), flush=True)


def _as_options(message: str) -> str:
    """The advice of `agenteye.replay()`, in this command's words."""
    for keyword, option in _OPTIONS.items():
        message = re.sub(keyword, option, message)
    return message


_OPTIONS = {
    r"\blive_from=(?=\d)": "--live-from ",
    r'\blive_tools=\["(.*?)"\]': r"--live-tool \1",
    r'\btools=\{"(.*?)": fake\}': r"--tool \1=MODULE:FUNCTION",
    r"\bas ignore=": "as --ignore",
}


def _jobs(name: str, reader: Explorer) -> Iterator[Job]:
    path = Path(name)
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.name.endswith(cases.SUFFIXES))
        if not files:
            raise UserError(f"{name} holds no .jsonl file. Write some with `agenteye export --to {name}`.")
        yield from (Job(str(file), file) for file in files)
    elif path.exists():
        yield Job(name, path)
    elif cases.is_path(name):
        raise UserError(f"There is no file {name}.")
    else:
        yield Job(name, cases.stored_lines(reader, name))


def _record_into(reader: Explorer, stack: ExitStack) -> tuple[Explorer, Callable[[], None]]:
    """Beside the originals, unless their server takes nothing from us."""
    try:
        return reader, stack.enter_context(recording_into(reader))
    except UserError as error:
        if reader.is_local:
            raise
        local = stack.enter_context(reading(resolve_base_dir(None)))
        note(f"The replays are recorded in {local.location}. {error}")
        return _record_into(local, stack)


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or ()]
    for name, equals, value in pairs:
        if not (name and value):
            raise UserError(f"{option} takes a name, = and a value, not {name + equals + value!r}.")
    return {name: value for name, _, value in pairs}
