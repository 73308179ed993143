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
    circles: defaultdict[tuple[str, str], list[list[ToolRun]]] = defaultdict(list)
    for same_call in _same_calls(evidence.tool_runs):
        if circle := _circle(same_call):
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


def _same_calls(runs: list[ToolRun]) -> Iterator[dict[ToolRun, int]]:
    """The calls of one tool with one input by one run of an agent, each with its place among that run's."""
    groups: defaultdict[tuple[object, ...], dict[ToolRun, int]] = defaultdict(dict)
    counts: defaultdict[tuple[str, int], int] = defaultdict(int)
    for run in runs:
        caller = run.agent_id, run.run_id
        counts[caller] += 1
        if run.arguments_key is not None and run.result_key is not None:
            groups[caller, run.name, run.arguments_key][run] = counts[caller]
    return (group for group in groups.values() if len(group) >= _REPEATS)


def _circle(places: dict[ToolRun, int]) -> list[ToolRun]:
    """Those that came close together and got the last result. A result that later changed was polling."""
    runs = list(places)
    start = len(runs)
    while start and runs[start - 1].result_key == runs[-1].result_key:
        start -= 1
    circle: dict[ToolRun, None] = {}
    for first in range(start, len(runs) - _REPEATS + 1):
        close = runs[first : first + _REPEATS]
        if places[close[-1]] - places[close[0]] < _WINDOW:
            circle |= dict.fromkeys(close)
    return list(circle)
