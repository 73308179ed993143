"""One replay: what it has answered so far, whether it is live yet, and the first difference."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

from agenteye._base.errors import Diverged, UserError
from agenteye._base.ids import new_trace_id
from agenteye._base.wording import one_line, plural
from agenteye._instrument import call as hooks
from agenteye._instrument import deferred
from agenteye._instrument.call import Answer, Call
from agenteye._instrument.routes import EMBEDDINGS
from agenteye._instrument.switch import Instrumentation
from agenteye._model.messages.tools import read_tools
from agenteye._model.secrets import mask_text
from agenteye._model.vocabulary import DEFAULT_AGENT, FIELDS, REPLAY, REPLAY_OF, Event, refuse_reserved
from agenteye._record import recorder, settings
from agenteye._record.privacy import redacted
from agenteye._record.scopes.calls import decorated_tools
from agenteye._record.scopes.capturing import Arguments, Keywords
from agenteye._record.scopes.session import session
from agenteye._record.workers import hand_down
from agenteye._replay import safety
from agenteye._replay.case import Case
from agenteye._replay.matching import DIFFERS, Difference, Matcher, nearest
from agenteye._replay.recording import RecordedCall, RecordedTool, read_recording
from agenteye._replay.replies import ANSWERED_APIS, answer_to
from agenteye._replay.results import NotRecorded, recorded_error, recorded_result
from agenteye._replay.tools import Function, Outcome, ToolUse, like
from agenteye._replay.turns import Turn

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]

LIVE = "live"  # A field of the calls that went to the real model.

_MOST_REFUSALS = 100
_PATIENCE_SECONDS = 10  # For threads that may yet make a recorded call.


class AskedTool(NamedTuple):
    """A call of a tool that was asked for."""

    name: str
    input: Any


class _GivenUp(BaseException):
    """Leaves an app that catches every exception and tries again for ever."""


class _Turns(list[Turn]):
    """While a loop goes through it, it knows which turn the app is in."""

    current: int | None = None

    def __iter__(self) -> Iterator[Turn]:
        try:
            for turn in super().__iter__():
                self.current = turn.number
                yield turn
        finally:
            self.current = None


class Replay:
    """What `agenteye.replay()` returns, for a `with` block."""

    session_id: str
    """The new session, as which this replay is recorded."""
    replay_of: str
    """The recorded session."""
    turns: list[Turn]
    """Each with the user's `input`, and the `answers` to its waits."""
    tool_calls: list[AskedTool]
    """Each with a `name` and an `input`. With `live_from`, only those of the live turns."""

    def __init__(
        self,
        case: Case,
        live_from: int | None,
        ignore: Patterns,
        tools: Mapping[str, Function],
        live_tools: Iterable[str],
        fields: Mapping[str, Any],
    ) -> None:
        recording = read_recording(case)
        self.session_id, self.replay_of = new_trace_id(), recording.session_id
        self.turns = self._turns = _Turns(recording.turns)
        self.tool_calls = []
        self.first_live_turn = _first_live_turn(case.name, live_from, len(recording.turns))
        if (turn := recording.unfinished_turn) and not self._is_in_live_turn(turn):
            raise UserError(
                f"{case.name} is cut: turn {turn} never ends. It may still be running, or its process died."
                f" To ask the real model from there on, pass live_from={turn}."
            )
        refuse_reserved(fields, shared=True)
        self._fields = dict(fields)
        self._matcher = Matcher(compiled(ignore), self.replay_of, self.session_id)
        self._fakes = dict(tools)
        self._live_tools = {live_tools} if isinstance(live_tools, str) else set(live_tools)
        if both := self._live_tools & self._fakes.keys():
            raise UserError(f"The tool {min(both)} cannot both have a fake and be live.")
        self._recorded_tools = recording.tools
        self._calls, self._tools = list(recording.calls), list(recording.tools)  # Those not yet made.
        self._last_call: RecordedCall | None = None
        self._asked: dict[str, set[str]] = {}  # By tool, the arguments that its latest request named.
        self._frameworks_own: set[object] = set()
        self._is_live = self._has_differed = self._was_entered = False
        self._divergence: Diverged | None = None
        self._refusals = 0
        self._lock = threading.RLock()
        self.before_live_call: Callable[[], str | None] = lambda: None  # It may give a reason to stop.

    def __enter__(self) -> Self:
        if self._was_entered or isinstance(recorder.interceptor, Replay):
            raise UserError(
                "A replay runs once, and holds for the whole process. End one, then make another."
            )
        self._was_entered = True
        deferred.flush()  # What real work left open is no part of the replay.
        self._earlier_threads = threading.enumerate()
        self._ending = ending = ExitStack()
        ending.enter_context(Instrumentation())
        ending.callback(self._stand_down, recorder.interceptor or safety.AFTERWARDS, hooks.responder)
        recorder.interceptor, hooks.responder = self, self._respond
        hand_down("replay", safety.ForWorkers())
        ending.callback(safety.REPLAY_HERE.reset, safety.REPLAY_HERE.set(self))
        ending.enter_context(session(self.session_id))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True  # For pytest.
        with self._ending:
            if error is None:
                self._check_all_made()
        # The app may have swallowed it, or a client wrapped it. Ctrl-C goes on.
        if (
            self._divergence
            and error is not self._divergence
            and isinstance(error, Exception | _GivenUp | SystemExit | None)
        ):
            raise self._divergence from None

    def _stand_down(self, interceptor: Any, responder: Any) -> None:
        deferred.release_all()
        safety.keep_guarding(safety.busy_threads(but=self._earlier_threads), self)
        hand_down("replay", None)
        recorder.interceptor, hooks.responder = interceptor, responder

    # What the recorder asks

    def relabel(self, event: Event) -> Event:
        event, standard = event.copy(), FIELDS[event["type"]]
        event.update((name, value) for name, value in self._fields.items() if name not in standard)
        event.update({"session_id": self.session_id, "environment": REPLAY, REPLAY_OF: self.replay_of})
        event.pop("given_in", None)
        return event

    def enter_tool(self, name: str) -> None:
        with self._lock:
            self._refuse_if_diverged()
            if name not in self._live_tools:
                self._diverge(
                    f"The tool {name} was not run: a replay cannot skip a block of code. Make it a function"
                    f' with @agenteye.tool("{name}"), or if it is safe to run, pass live_tools=["{name}"].'
                )

    def stand_in(self, name: str, function: Function) -> Function:
        if name not in self._live_tools:
            return like(function, partial(self._outcome_of, name, function))
        with self._lock:
            self._refuse_if_diverged()
        return function

    # Model calls

    def _respond(self, call: Call) -> Answer | None:
        __tracebackhide__ = True
        with self._lock:
            try:
                self._refuse_if_diverged()
                return self._answer(call)
            except Diverged as error:
                raise _as_clients_own(error, call) from None

    def _answer(self, call: Call) -> Answer | None:
        api = call.request.route.api
        is_answered = api.name in ANSWERED_APIS
        sent = call.request.fields() if is_answered or api.tools else {}
        if self._goes_live():
            # A job of an earlier turn may come late.
            late = [each for each in self._calls if not self._is_in_live_turn(each.turn)]
            if not is_answered or (recorded := self._find(late, sent)) is None:
                self._go_live(call, sent)
                return None
        elif api is EMBEDDINGS:
            self._diverge(
                "The app asked for embeddings, which are not recorded. Put retrieval in a function with"
                " @agenteye.tool(capture=True), whose result is."
            )
        elif not is_answered:
            self._diverge(
                f"The app called {call.request.route.url}, and a replay answers only OpenAI's chat"
                " and Responses APIs, and Anthropic's. Put the call in a function with"
                " @agenteye.tool(capture=True)."
            )
        else:
            recorded = self._find(self._calls, sent) or self._hidden_retry(sent) or self._changed(call, sent)
        if recorded in self._calls:
            self._calls.remove(recorded)
        self._last_call = recorded
        self._check_reply(recorded.response, is_listed=self.first_live_turn is None)
        return answer_to(recorded, sent)

    def _find(self, calls: list[RecordedCall], sent: Event) -> RecordedCall | None:
        """The recording may have been redacted, and then the request is too."""
        found = next((each for each in calls if not self._matcher.of_requests(each, sent)), None)
        if found is None and calls and (redact := settings.current().redact):
            sent = redacted(recorder.begin("model_request", self.replay_of, DEFAULT_AGENT) | sent, redact)
            return next((each for each in calls if not self._matcher.of_requests(each, sent)), None)
        return found

    def _hidden_retry(self, sent: Event) -> RecordedCall | None:
        """A scope saw only the end of the client's attempts."""
        last = self._last_call
        return last if last and "attempt" in sent and "api" not in last.request else None

    def _changed(self, call: Call, sent: Event) -> RecordedCall:
        """The call that a request stands for, in a turn before the live ones. Elsewhere it diverges."""
        expected = [each for each in self._calls if self._is_expected(each)]
        turn = self._turns.current or (expected[0].turn if expected else len(self.turns))
        if not (candidates := [each for each in expected if each.turn == turn]):
            text = one_line(mask_text(str(sent.get("messages", [""])[-1])), 100)
            self._diverge(
                f"The app made a model call that turn {turn} of the recording lacks.\n"
                f"  its last message: {text}\nIf it is new, try it with live_from={turn}. If not, it was"
                " recorded in another session: put all of a turn's work in one agenteye.session()."
            )
        recorded = nearest(candidates, sent)
        difference = self._matcher.of_requests(recorded, sent)
        if self.first_live_turn is None:
            self._diverge(
                f"In {recorded.label}, {difference}\nIf the change is meant, try it with live_from={turn}."
                " If this text varies by itself, pass a pattern for it as ignore=."
            )
        self._mark(call, difference)
        return recorded

    def _goes_live(self) -> bool:
        """Without a loop over `turns`, it is time once the earlier turns' calls have all been made."""
        if self.first_live_turn is not None and not self._is_live:
            if self._turns.current is not None:
                self._is_live = self._turns.current >= self.first_live_turn
            else:
                self._is_live = not any(map(self._is_expected, self._calls))
        return self._is_live

    def _go_live(self, call: Call, sent: Event) -> None:
        for server in safety.remote_servers(sent):
            if server not in self._live_tools:
                self._diverge(
                    f"A live call was not sent: the provider itself would run the tools of the MCP"
                    f' server {server}. Leave it out, or if it is safe, pass live_tools=["{server}"].'
                )
        if call.request.route.api.name not in ANSWERED_APIS:  # We cannot withhold their replies.
            for tool in read_tools(sent.get("tools")):
                if tool["type"] == "function" and "name" in tool:
                    self._check_tool(tool["name"], "A live call was not sent, since it offers")
        if reason := self.before_live_call():
            self._diverge(reason)
        call.fields[LIVE] = True
        if call.request.route.api.name in ANSWERED_APIS:
            call.vet = partial(self._vet, call, sent)

    def _vet(self, call: Call, sent: Event, response: Event) -> None:
        """See a live reply before the app does."""
        with self._lock:
            if not self._has_differed and "error" not in response:
                self._mark(call, self._live_difference(sent, response))
            try:
                self._refuse_if_diverged()
                self._check_reply(response, is_listed=True)
            except Diverged as error:
                raise _as_clients_own(error, call) from None

    def _live_difference(self, sent: Event, response: Event) -> Difference | None:
        calls = [
            each for each in self._calls if self._is_in_live_turn(each.turn) and "error" not in each.response
        ]
        if not calls:
            return Difference("the recording lacks this call")
        self._calls.remove(recorded := nearest(calls, sent))
        return self._matcher.of_requests(recorded, sent) or self._matcher.of_replies(
            recorded.response, response
        )

    def _mark(self, call: Call, difference: Difference | None) -> None:
        if difference and not self._has_differed:
            self._has_differed, call.fields[DIFFERS] = True, difference.what

    def _check_reply(self, response: Event, *, is_listed: bool) -> None:
        asked = list(safety.asked_for(response))
        if is_listed:
            self.tool_calls += [AskedTool(each.name, each.arguments) for each in asked]
        for each in asked:
            self._asked.setdefault(each.name, set()).update(
                each.arguments if type(each.arguments) is dict else ()
            )
            self._check_tool(each.name, "A reply was withheld, since it asks for")

    def _check_tool(self, name: str, refusal: str) -> None:
        if not (
            name in self._live_tools or name in decorated_tools.values() or self._is_frameworks_own(name)
        ):
            why = ", so that the fake can take its place" if name in self._fakes else ""
            self._diverge(
                f'{refusal} the tool {name}, which would really run. Put @agenteye.tool("{name}") right'
                f' above its function{why}. If it is safe to run, pass live_tools=["{name}"].'
            )

    def _is_frameworks_own(self, name: str) -> bool:
        if name not in self._frameworks_own:
            self._frameworks_own |= safety.frameworks_own_tools()
        return name in self._frameworks_own

    # Tools

    def _outcome_of(self, name: str, function: Function, args: Arguments, kwargs: Keywords) -> Outcome:
        __tracebackhide__ = True
        use = ToolUse(name, function, args, kwargs)
        with self._lock:
            self._refuse_if_diverged()
            if name not in self._asked and (self.first_live_turn is None or self._is_in_live_tools()):
                self.tool_calls.append(AskedTool(name, use.input))  # By the app itself.
            if name not in self._fakes:
                return self._recorded_outcome(use)
        return self._fakes[name](*use.args, **use.kwargs), None

    def _is_in_live_tools(self) -> bool:
        return self._is_live or self._is_in_live_turn(self._turns.current or 0)

    def _recorded_outcome(self, use: ToolUse) -> Outcome:
        name = use.name
        difference = partial(use.difference, matcher=self._matcher, asked_keys=self._asked.get(name, set()))
        unmade = [each for each in self._tools if each.name == name]
        # What really ran comes first. A live model may also ask again for what was answered before.
        choices = sorted(unmade, key=lambda each: each.closer is None)
        if self._is_in_live_tools():
            choices += [each for each in reversed(self._recorded_tools) if each.name == name]
        tool = next((each for each in choices if not difference(each)), None)
        advice = f'Pass tools={{"{name}": fake}}, or if it is safe to run, live_tools=["{name}"].'
        if tool is None:
            found = f"Beside the next recorded call, {difference(unmade[0])}\n" if unmade else ""
            self._diverge(f"The recording has no result for {use}, so it was not run.\n{found}{advice}")
        if tool in unmade:
            self._tools.remove(tool)
        error = recorded_error(tool)
        try:
            return recorded_result(tool, use.function) if error is None or "output" in (
                tool.closer or ()
            ) else None, error
        except NotRecorded:
            self._diverge(
                f"The result of {name} was neither captured nor sent to a model, so it was not run."
                f" Record it with @agenteye.tool(capture=True), or annotate it as returning None.\n{advice}"
            )

    # Differences

    def _is_in_live_turn(self, turn: int) -> bool:
        return self.first_live_turn is not None and turn >= self.first_live_turn

    def _is_expected(self, step: RecordedCall | RecordedTool) -> bool:
        return not self._is_in_live_turn(step.turn) and self._live_tools.issuperset(step.tools_around)

    def _unmade(self) -> list[str]:
        """A call that the app gave up before any reply may not even begin, now that others are quicker."""
        calls = [
            each.label
            for each in self._calls.copy()
            if self._is_expected(each)
            and (each.response.get("outcome") != "cancelled" or "content" in each.response)
        ]
        return calls + [
            f"the call of {each.name} (turn {each.turn})"
            for each in self._tools.copy()
            if each.closer and self._is_expected(each) and each.closer.get("outcome") != "cancelled"
            if each.name not in self._live_tools and each.name not in self._fakes
            if each.name in decorated_tools.values() or not self._is_frameworks_own(each.name)
        ]

    def wait_for_unmade(self, is_working: Callable[[], object]) -> None:
        """Give work in the background the time to make its recorded calls."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._divergence is None and self._unmade() and is_working() and time.monotonic() < deadline:
            time.sleep(0.01)

    def _check_all_made(self) -> None:
        self.wait_for_unmade(partial(safety.busy_threads, but=self._earlier_threads))
        if self._divergence or not (unmade := self._unmade()):
            return
        more = f", nor {plural(len(unmade) - 1, 'other recorded call')}" if unmade[1:] else ""
        self._divergence = Diverged(f"The app did not make {unmade[0]}{more}.")
        event = recorder.begin("error", self.session_id, DEFAULT_AGENT)
        recorder.record(
            event | {"error_type": "Diverged", "message": str(self._divergence)}, recorder.NO_FIELDS
        )

    def _diverge(self, message: str) -> NoReturn:
        __tracebackhide__ = True
        self._divergence = Diverged(message)
        raise self._divergence

    def _refuse_if_diverged(self) -> None:
        """Clients try again, and frameworks fall back. Nothing after the first difference may happen."""
        if self._divergence is not None:
            self._refusals += 1
            raise (Diverged if self._refusals < _MOST_REFUSALS else _GivenUp)(str(self._divergence))


def _as_clients_own(error: Diverged, call: Call) -> Diverged:
    """Anthropic's client takes any other exception for a broken connection, waits, and tries again."""
    anthropic = sys.modules.get("anthropic")
    if anthropic is None or not call.request.route.api.name.startswith("anthropic"):
        return error
    own: Diverged = type("Diverged", (Diverged, anthropic.AnthropicError), {"__module__": "agenteye"})(
        *error.args
    )
    return own


def compiled(patterns: Patterns) -> list[re.Pattern[str]]:
    try:
        return [
            re.compile(each) for each in ([patterns] if isinstance(patterns, str | re.Pattern) else patterns)
        ]
    except re.error as error:
        raise UserError(f"{error.pattern!r} is no regular expression: {error}.") from None


def _first_live_turn(name: str, live_from: int | None, turns: int) -> int | None:
    if live_from is None:
        return None
    if type(live_from) is not int or live_from == 0:
        raise UserError(f"live_from takes a turn, where 1 is the first and -1 the last, not {live_from!r}.")
    if live_from > turns:
        raise UserError(
            f"{name} has {plural(turns, 'turn')}, so none would be live from turn {live_from} on."
        )
    return live_from if live_from > 0 else max(1, turns + 1 + live_from)
