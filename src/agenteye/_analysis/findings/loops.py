"""Tool calls that repeat without progress. Progress is a call, or a result, that its run has not had yet."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from agenteye._analysis.findings.evidence import Evidence, ToolRun
from agenteye._analysis.findings.finding import Symptom
from agenteye._analysis.gist import in_brief
from agenteye._analysis.transcript.entry import Entry
from agenteye._base.encoding import text_of

REPEATS = 3
_COSTLY_POLLS = 20
_MOST_RESULTS = 64  # That are kept to compare the next with.

# Durations, times of day, and numbers whose name says that they are either. Also a request's id.
_TIMING = re.compile(
    r"""(?<![\d.]) \d[\d.]*+ (\ ?([nµum]?s|m|h|(milli)?sec(ond)?s?|min(ute)?s?)(?![a-z]) | (:\d[\d.]*+)+)
    | (elapsed|duration|took|latency|time|_at|_ms|seconds)\w{0,12}[\\"':=\ ]{1,6}\d[\d.]*
    | request.?id[\\"':=\ ]{1,6}[\w-]+""",
    re.VERBOSE | re.IGNORECASE,
)

# Tools that neither look at the world nor change it. A new thought or a longer sleep is no progress.
_is_idle = re.compile(
    r"(sequential_?)?think(ing)?|reflect|sleep|wait|calculat(e|or)", re.IGNORECASE
).fullmatch

_Signature = tuple[str, int | None, int | None]


class ResultKeys:
    """Gives a call's result the key of its last one, if the two differ only in timings."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, int | None], tuple[str, int]] = {}

    def of(self, run: ToolRun, result: Entry) -> int:
        # An entry's text leaves out images, and the output of a call that failed.
        is_whole = result.value is None or result.value is result.text
        text = result.text if is_whole else result.text + text_of(result.value)
        call = run.name, run.arguments_key
        last_text, key = self._last.pop(call, (None, 0))
        if last_text is None or (text != last_text and _TIMING.sub("", text) != _TIMING.sub("", last_text)):
            key = hash(text)
        self._last[call] = text, key
        if len(self._last) > _MOST_RESULTS:
            del self._last[next(iter(self._last))]
        return key


def loops(evidence: Evidence) -> Iterator[Symptom]:
    """One symptom for each tool, or cycle of tools, that an agent calls again and again to no effect."""
    by_caller: defaultdict[tuple[str, int], list[ToolRun]] = defaultdict(list)
    for run in evidence.tool_runs:
        by_caller[run.agent_id, run.run_id].append(run)
    by_tools: defaultdict[tuple[str, str], list[list[ToolRun]]] = defaultdict(list)
    for (agent_id, _), runs in by_caller.items():
        for loop in _loops_in(runs):
            tools = {run.name for run in loop if not _is_idle(run.name)} or {loop[0].name}
            by_tools[agent_id, ", ".join(sorted(tools))].append(loop)
    for (agent_id, names), found in by_tools.items():
        repeats = [run for loop in found for run in loop[1:]]
        yield Symptom(
            kind="loop",
            agent_id=agent_id,
            cause=f"{agent_id}: {names} {'are' if ', ' in names else 'is'} called again with the same input",
            summary=_describe(max(found, key=len)),
            fix=f"Have {names} say what to try instead, and stop the agent when a call repeats.",
            step_ids=list(dict.fromkeys(run.step_id for loop in found for run in loop)),
            claims=[run.asked_by.claim_whole(1 / run.asked_by.tool_calls) for run in repeats if run.asked_by],
        )


def _loops_in(runs: list[ToolRun]) -> Iterator[list[ToolRun]]:
    """Among the tool calls of one run of an agent."""
    last_results = {(run.name, run.arguments_key): run.result_key for run in runs if run.result_key}
    for stretch in _without_progress(runs):
        counts = Counter(map(_signature, stretch))
        if max(counts.values()) < REPEATS:
            continue
        repeated = [run for run in stretch if counts[_signature(run)] > 1]
        # A call whose result changes later is a poll or a retry. A sleep between two such is excused too.
        is_poll = any(last_results[run.name, run.arguments_key] != run.result_key for run in repeated)
        paid_for = {(_signature(run), run.asked_by or run.read_by) for run in repeated}
        if not is_poll or max(Counter(signature for signature, _ in paid_for).values()) >= _COSTLY_POLLS:
            yield repeated


def _without_progress(runs: list[ToolRun]) -> Iterator[list[ToolRun]]:
    """Each call that is progress, with the repeats that follow it."""
    seen: set[_Signature] = set()
    stretch: list[ToolRun] = []
    for run in runs:
        is_unknown = run.arguments_key is None or run.result_key is None
        if is_unknown or not (_signature(run) in seen or _is_idle(run.name)):
            if len(stretch) >= REPEATS:
                yield stretch
            stretch = []
            seen.add(_signature(run))
        stretch.append(run)
    if len(stretch) >= REPEATS:
        yield stretch


def _signature(run: ToolRun) -> _Signature:
    return run.name, run.arguments_key, run.result_key


def _describe(loop: list[ToolRun]) -> str:
    counts = Counter(map(_signature, loop))
    [(signature, times)] = counts.most_common(1)
    run = next(run for run in loop if _signature(run) == signature)
    outcome = "error" if run.is_error else "result"
    cycle = f", in a cycle of {len(counts)} calls" if len(counts) > 1 else ""
    return f"{run.name}({in_brief(run.arguments, 80)}) {times} times, with the same {outcome}{cycle}"
