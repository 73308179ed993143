"""Tool calls that go round in by_tool."""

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
    by_tool: defaultdict[tuple[str, str], list[list[ToolRun]]] = defaultdict(list)
    for runs in by_caller.values():
        for series in _close_repeats(runs):
            by_tool[series[0].agent_id, series[0].name].append(series)
    for (agent_id, name), found in by_tool.items():
        longest = max(found, key=len)
        repeats = [run for series in found for run in series[1:]]
        outcome = "error" if longest[0].is_error else "result"
        call = f"{name}({in_brief(longest[0].arguments, 80)})"
        yield Symptom(
            kind="loop",
            agent_id=agent_id,
            cause=f"{agent_id}: {name} is called again with the same input",
            summary=f"{call} {len(longest)} times, with the same {outcome}",
            fix=f"Have {name} say what to try instead, and stop the agent when a call repeats.",
            step_ids=list(dict.fromkeys(run.step_id for series in found for run in series)),
            claims=[run.asked_by.claim_whole(1 / run.asked_by.tool_calls) for run in repeats if run.asked_by],
        )


def _close_repeats(runs: list[ToolRun]) -> Iterator[list[ToolRun]]:
    """Among the tool calls of one run of an agent, each set of close repeats."""
    same_calls: defaultdict[tuple[str, int], list[int]] = defaultdict(list)  # Their places.
    for place, run in enumerate(runs):
        if run.arguments_key is not None and run.result_key is not None:
            same_calls[run.name, run.arguments_key].append(place)
    # A call whose result changes later is a poll, not a loop. Calls between polls, such as a sleep, are
    # excused too.
    polls = {place for places in same_calls.values() for place in _before_last_result(places, runs)}
    for places in same_calls.values():
        repeats: dict[int, None] = {}
        for first in range(len(places) - _REPEATS + 1):
            close = places[first : first + _REPEATS]
            if close[-1] - close[0] < _WINDOW and polls.isdisjoint(range(close[0], close[-1])):
                repeats |= dict.fromkeys(close)
        if repeats:
            yield [runs[place] for place in repeats]


def _before_last_result(places: list[int], runs: list[ToolRun]) -> list[int]:
    """Of the places of one call, those before its result changed for the last time."""
    end = len(places)
    while end and runs[places[end - 1]].result_key == runs[places[-1]].result_key:
        end -= 1
    return places[:end]
