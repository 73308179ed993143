"""Answer each call of a tool from the recording or by a fake, and let no reply ask for one that would run."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from agenteye._model.vocabulary import Event
from agenteye._record.scopes.calls import decorated_functions
from agenteye._record.scopes.capturing import Arguments, Keywords
from agenteye._replay import safety
from agenteye._replay.matching import Matcher
from agenteye._replay.progress import Progress
from agenteye._replay.recording import RecordedTool
from agenteye._replay.results import NotRecorded, recorded_outcome
from agenteye._replay.tool_use import Function, Outcome, ToolUse, like


class AskedTool(NamedTuple):
    """A call of a tool that was asked for."""

    name: str
    input: Any


class ToolCalls:
    def __init__(
        self,
        recorded: list[RecordedTool],
        progress: Progress,
        matcher: Matcher,
        fakes: Mapping[str, Function],
    ) -> None:
        self._recorded, self._unmade = recorded, list(recorded)
        self._progress, self._matcher, self._fakes = progress, matcher, dict(fakes)
        self.asked: list[AskedTool] = []
        self._asked_keys: dict[str, set[str]] = {}  # By tool, the arguments that replies have named.
        self._safe: set[str] = set()

    def missing(self) -> list[str]:
        return [
            f"the call of {tool.name} (turn {tool.turn})"
            for tool in self._unmade.copy()
            if tool.closer and tool.closer.get("outcome") != "cancelled" and self._progress.expects(tool)
            if tool.name not in self._progress.live_tools and tool.name not in self._fakes
            if decorated_functions(tool.name) or not self._is_safe(tool.name)
        ]

    def check_reply(self, response: Event, *, is_live: bool) -> None:
        calls = list(safety.asked_for(response))
        if is_live or self._progress.first_live_turn is None:
            self.asked += [AskedTool(call.name, call.arguments) for call in calls]
        for _, name, arguments in calls:
            self._asked_keys.setdefault(name, set()).update(arguments if type(arguments) is dict else ())
            self.check_safe(name, "A reply was withheld, since it asks for")

    def check_safe(self, name: str, refusal: str) -> None:
        if name in self._progress.live_tools or self._is_safe(name):
            return
        why = ", so that the fake can take its place" if name in self._fakes else ""
        why = ", below the framework's decorator" if decorated_functions(name) else why
        self._progress.diverge(
            f'{refusal} the tool {name}, which would really run. Put @agenteye.tool("{name}") right above its'
            f' function{why}. If it is safe to run, pass live_tools=["{name}"].'
        )

    def enter(self, name: str) -> None:
        with self._progress.lock:
            self._progress.refuse_if_diverged()
            if name not in self._progress.live_tools:
                self._progress.diverge(
                    f"The tool {name} was not run: a replay cannot skip a block of code. Make it a function"
                    f' with @agenteye.tool("{name}"), or if it is safe to run, pass live_tools=["{name}"].'
                )

    def stand_in(self, name: str, function: Function) -> Function:
        if name not in self._progress.live_tools:
            return like(function, partial(self._outcome_of, name, function))
        self.enter(name)
        return function

    def _is_safe(self, name: str) -> bool:
        if name not in self._safe and safety.is_harmless(name):  # Which is slow.
            self._safe.add(name)
        return name in self._safe

    def _outcome_of(self, name: str, function: Function, args: Arguments, kwargs: Keywords) -> Outcome:
        use, progress = ToolUse(name, function, args, kwargs), self._progress
        with progress.lock:
            progress.refuse_if_diverged()
            if name not in self._asked_keys and (progress.first_live_turn is None or progress.is_live):
                self.asked.append(AskedTool(name, use.input))  # By the app itself.
            if name not in self._fakes:
                return self._recorded_outcome(use)
        return self._fakes[name](*use.args, **use.kwargs), None

    def _recorded_outcome(self, use: ToolUse) -> Outcome:
        name = use.name
        difference = partial(
            use.difference, matcher=self._matcher, asked_keys=self._asked_keys.get(name, set())
        )
        unmade = [tool for tool in self._unmade if tool.name == name]
        # What is known to have run comes first. A live model may also ask again for what was answered before.
        choices = sorted(unmade, key=lambda tool: tool.closer is None)
        if self._progress.is_live:
            choices += [tool for tool in reversed(self._recorded) if tool.name == name]
        tool = next((each for each in choices if not difference(each)), None)
        advice = f'Pass tools={{"{name}": fake}}, or if it is safe to run, live_tools=["{name}"].'
        if tool is None:
            found = f"Beside the next recorded call, {difference(unmade[0])}\n" if unmade else ""
            self._progress.diverge(
                f"The recording has no result for {use}, so it was not run.\n{found}{advice}"
            )
        if tool in unmade:
            self._unmade.remove(tool)
        try:
            return recorded_outcome(tool, use.function)
        except NotRecorded:
            self._progress.diverge(
                f"The result of {name} was neither captured nor sent to a model, so it was not run. Record it"
                f" with @agenteye.tool(capture=True), or annotate it as returning None.\n{advice}"
            )
