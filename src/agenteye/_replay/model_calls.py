"""Answer each model call from the recording, send it to the real model, or refuse it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from agenteye._base.errors import Diverged
from agenteye._instrument.call import Answer, Call
from agenteye._instrument.routes import EMBEDDINGS, UNREAD
from agenteye._model.messages.reading import items_of, newest_text
from agenteye._model.messages.tools import read_tools
from agenteye._model.vocabulary import DEFAULT_AGENT, DIFFERS, LIVE, Event
from agenteye._record import recorder, settings
from agenteye._record.privacy import redacted
from agenteye._replay import safety
from agenteye._replay.matching import Difference, Matcher, nearest, shown
from agenteye._replay.progress import Progress
from agenteye._replay.recording import RecordedCall
from agenteye._replay.replies import ANSWERED_APIS, answer_to
from agenteye._replay.tool_calls import ToolCalls

_NEXT_FEW = 16


class ModelCalls:
    def __init__(
        self, recorded: list[RecordedCall], progress: Progress, matcher: Matcher, tools: ToolCalls
    ) -> None:
        self._unmade = list(recorded)
        self._progress, self._matcher, self._tools = progress, matcher, tools
        self._last: RecordedCall | None = None
        self._has_differed = False
        self.stop_reason: Callable[[], str | None] = lambda: None  # Asked before each live call.

    def missing(self) -> list[str]:
        """A call that the app gave up before any reply may not even begin, now that others are quicker."""
        expected = filter(self._progress.expects, self._unmade.copy())
        return [call.label for call in expected if not call.was_given_up]

    def respond(self, call: Call) -> Answer | None:
        with self._deciding(call):
            api = call.request.route.api
            is_answered = api.name in ANSWERED_APIS
            sent = call.request.fields() if api.messages else {}
            if self._goes_live():
                # A job of an earlier turn may come late.
                late = [each for each in self._unmade if not self._progress.is_live_in(each.turn)]
                if not is_answered or (recorded := self._find(late, sent)) is None:
                    self._go_live(call, sent)
                    return None
            elif is_answered:
                recorded = self._find(self._unmade, sent) or self._retried(sent) or self._changed(call, sent)
            else:
                self._refuse_other(call)
            if recorded in self._unmade:
                self._unmade.remove(recorded)
            self._last = recorded
            self._tools.check_reply(recorded.response, is_live=False)
            return answer_to(recorded, sent)

    @contextmanager
    def _deciding(self, call: Call) -> Iterator[None]:
        """Anthropic's client takes any exception but its own for a broken connection, and tries again."""
        try:
            with self._progress.lock:
                self._progress.refuse_if_diverged()
                yield
        except Diverged as error:
            anthropic = sys.modules.get("anthropic")
            if anthropic is None or not call.request.route.api.name.startswith("anthropic"):
                raise
            bases = Diverged, anthropic.AnthropicError
            raise type("Diverged", bases, {"__module__": "agenteye"})(*error.args) from None

    def _refuse_other(self, call: Call) -> NoReturn:
        if call.request.route.api is EMBEDDINGS:
            self._progress.diverge(
                "The app asked for embeddings, which are not recorded. Put retrieval in a tool: a function"
                " with @agenteye.tool(capture=True), whose result is."
            )
        self._progress.diverge(
            f"The app called {call.request.route.url}, and a replay answers only OpenAI's chat and Responses"
            " APIs, and Anthropic's. Put the call in a function with @agenteye.tool(capture=True)."
        )

    def _find(self, calls: list[RecordedCall], sent: Event) -> RecordedCall | None:
        """The recording may have been redacted, and then the request is too."""
        forms = [sent]
        if redact := settings.current().redact:
            forms.append(redacted(recorder.begin("model_request", "", DEFAULT_AGENT) | sent, redact))
        pairs = ((each, form) for form in forms for each in _likely(calls, form))
        return next((each for each, form in pairs if not self._matcher.of_requests(each, form)), None)

    def _retried(self, sent: Event) -> RecordedCall | None:
        """A scope saw only how the last of its client's attempts failed."""
        last = self._last
        return last if last and "attempt" in sent and "api" not in last.request else None

    def _changed(self, call: Call, sent: Event) -> RecordedCall:
        """The call that a request stands for, in a turn before the live ones. Elsewhere it diverges."""
        progress = self._progress
        expected = list(filter(progress.expects, self._unmade))
        turn = progress.turns.current or (expected[0].turn if expected else len(progress.turns))
        if not (candidates := [each for each in expected if each.turn == turn]):
            newest = newest_text(sent.get("messages"), "user") or ""
            progress.diverge(
                f"The app made a model call that turn {turn} of the recording lacks.\n"
                f"  its last question: {shown(newest)}\n"
                f"If it is new, try it with live_from={turn}. If not, it was recorded in another session:"
                " put all of a turn's work in one agenteye.session()."
            )
        recorded = nearest(list(_likely(candidates, sent)), sent)
        difference = self._matcher.of_requests(recorded, sent)
        if progress.first_live_turn is None:
            progress.diverge(
                f"In {recorded.label}, {difference}\nIf the change is meant, try it with live_from={turn}."
                " If this text varies by itself, pass a pattern for it as ignore=."
            )
        self._mark(call, difference)
        return recorded

    def _goes_live(self) -> bool:
        """Without a loop over `turns`, it is time once the earlier turns' calls have all been made."""
        progress = self._progress
        if progress.first_live_turn is not None and not progress.has_gone_live:
            is_due = progress.turns.current is None and not self.missing()
            progress.has_gone_live = is_due or progress.is_live
        return progress.is_live

    def _go_live(self, call: Call, sent: Event) -> None:
        route, progress = call.request.route, self._progress
        for server in set(safety.remote_servers(sent)) - progress.live_tools:
            progress.diverge(
                f"A live call was not sent: the provider itself would run the tools of the MCP server"
                f' {server}. Leave it out, or if it is safe, pass live_tools=["{server}"].'
            )
        if route.api is UNREAD and "://" not in route.url:
            progress.diverge(
                f"A live call to {route.url} was not sent: we cannot see which tools it asks for."
            )
        can_withhold = route.api.name in ANSWERED_APIS and not sent.get("parameters", {}).get("background")
        for tool in () if can_withhold else read_tools(sent.get("tools")):
            if "name" in tool:
                self._tools.check_safe(tool["name"], "A live call was not sent, since it offers")
        if reason := self.stop_reason():
            progress.was_stopped = True
            progress.diverge(reason)
        call.fields[LIVE] = True
        call.vet = partial(self._vet, call, sent) if can_withhold else None

    def _vet(self, call: Call, sent: Event, response: Event) -> None:
        """See a live reply before the app does."""
        with self._deciding(call):
            if not response.keys() & {"reply", "error_reply", "error_type"}:
                self._progress.diverge("A live reply was withheld: we cannot read which tools it asks for.")
            if not self._has_differed and "error" not in response:
                self._mark(call, self._live_difference(sent, response))
            self._tools.check_reply(response, is_live=True)

    def _live_difference(self, sent: Event, response: Event) -> Difference | None:
        of_live_turns = (each for each in self._unmade if self._progress.is_live_in(each.turn))
        if not (calls := [each for each in of_live_turns if "error" not in each.response]):
            return Difference("the recording lacks this call")
        self._unmade.remove(recorded := nearest(list(_likely(calls, sent)), sent))
        matcher = self._matcher
        return matcher.of_requests(recorded, sent) or matcher.of_replies(recorded.response, response)

    def _mark(self, call: Call, difference: Difference | None) -> None:
        if difference and not self._has_differed:
            self._has_differed, call.fields[DIFFERS] = True, difference.what


def _likely(calls: list[RecordedCall], sent: Event) -> Iterator[RecordedCall]:
    """The next few, and any with as many messages. Trying all would take the square of a long run's time."""
    length = len(items_of(sent.get("messages")))
    for place, call in enumerate(calls):
        if place < _NEXT_FEW or len(items_of(call.request.get("messages"))) == length:
            yield call
