"""Tool calls that go round in circles."""

from collections import defaultdict
from collections.abc import Iterator

from agenteye._analysis.findings.evidence import Evidence, ToolRun
from agenteye._analysis.findings.finding import Symptom
from agenteye._analysis.gist import in_brief

_REPEATS = 3
_WINDOW = 8


def loops(evidence: Evidence) -> Iterator[Symptom]:
    """One symptom for each tool that an agent calls with the same input and result again and again."""
    by_caller: defaultdict[tuple[str, int], list[ToolRun]] = defaultdict(list)
    for run in evidence.tool_runs:
        by_caller[run.agent_id, run.run_id].append(run)
    circles: defaultdict[tuple[str, str], list[list[ToolRun]]] = defaultdict(list)
    for runs in by_caller.values():
        for circle in _circles(runs):
            circles[circle[0].agent_id, circle[0].name].append(circle)
    for (agent_id, name), found in circles.items():
        longest = max(found, key=len)
        repeats = [run for circle in found for run in circle[1:]]
        outcome = "error" if longest[0].is_error else "result"
        call = f"{name}({in_brief(longest[0].arguments, 80)})"
        yield Symptom(
            kind="loop",
            agent_id=agent_id,
            cause=f"{agent_id}: {name} is called again with the same input",
            summary=f"{call} {len(longest)} times, with the same {outcome}",
            fix=f"Have {name} say what to try instead, and stop the agent when a call repeats.",
            step_ids=list(dict.fromkeys(run.step_id for circle in found for run in circle)),
            claims=[run.asked_by.claim_whole(1 / run.asked_by.tool_calls) for run in repeats if run.asked_by],
        )


def _circles(runs: list[ToolRun]) -> Iterator[list[ToolRun]]:
    """Among the tool calls of one run of an agent, each set of close repeats."""
    same_calls: defaultdict[tuple[str, int], list[int]] = defaultdict(list)  # Their places.
    for place, run in enumerate(runs):
        if run.arguments_key is not None and run.result_key is not None:
            same_calls[run.name, run.arguments_key].append(place)
    # A call whose result changes later is polling. So is what runs between its polls, such as a sleep.
    polls = {place for places in same_calls.values() for place in _before_last_result(places, runs)}
    for places in same_calls.values():
        circle: dict[int, None] = {}
        for first in range(len(places) - _REPEATS + 1):
            close = places[first : first + _REPEATS]
            if close[-1] - close[0] < _WINDOW and polls.isdisjoint(range(close[0], close[-1])):
                circle |= dict.fromkeys(close)
        if circle:
            yield [runs[place] for place in circle]


def _before_last_result(places: list[int], runs: list[ToolRun]) -> list[int]:
    """Of the places of one call, those before its result changed for the last time."""
    end = len(places)
    while end and runs[places[end - 1]].result_key == runs[places[-1]].result_key:
        end -= 1
    return places[:end]
