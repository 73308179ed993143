"""Write the spans of model calls, each call once."""

from collections.abc import Callable

from agenteye._model.content import withhold_content
from agenteye._model.vocabulary import Event
from agenteye._spans import notes, steps, twins
from agenteye._spans.duplicates import Duplicates, TracedCall
from agenteye._spans.own_calls import Attempts, OwnRequest, complete, requests_around
from agenteye._spans.placing import Placer
from agenteye._spans.tree import CONTAINERS, Node
from agenteye._spans.writing import MODEL_EVENTS, Position, Writer, end_ns

_ANTHROPIC = "com.anthropic.sdk.python"
_ANTHROPIC_CONTENT = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"


class Calls:
    def __init__(self, placer: Placer, writer: Writer) -> None:
        self._placer = placer
        self._writer = writer
        self.on_call: Callable[[twins.Evidence], None] | None = None
        self.forget()

    def forget(self) -> None:
        """In a forked child, the calls that are open or held back are the parent's to write."""
        self.duplicates = Duplicates()
        self.attempts = Attempts()
        self._latest_in: dict[Node, TracedCall] = {}  # By open span, the latest call directly inside it.

    def show(self, node: Node) -> None:
        """Write the opener of an open call, unless the call may be told by something else."""
        is_told = node in self._latest_in or node in self.attempts.latest_in or requests_around(node)
        if is_told or self.duplicates.is_shown_by_another(node):
            return
        self.duplicates.watch(node)
        request = self._request(node) | steps.shared_fields(node.reading, self._writer.withheld_by)
        request["request_id"] = node.span.span_id
        self._writer.opener("model_request", node, self._placer.around(node), request)

    def end(self, node: Node) -> None:
        reading, withheld_by = node.reading, self._writer.withheld_by
        request, response = self._request(node), steps.response_fields(reading, withheld_by)
        if shared := steps.shared_fields(reading, withheld_by):
            request, response = request | shared, response | shared
        call = TracedCall(node, request, response, {node.span.library}, node.opener)
        inner = self._latest_in.pop(node, None)
        if inner and _only_wraps(call, inner) and not self.duplicates.awaits(node):
            node.give_no_step()
            self.end_other(node)
            return
        above = node.above
        while above is not None and above.kind not in CONTAINERS:
            if not above.ended:
                self._latest_in[above] = call
            above = above.above
        if above is not None:
            notes.note_reply(above, response.get("content", ()))
        if "input_tokens" in response or "output_tokens" in response:
            node.note_usage()
        if node.opener is None and self.attempts.include(call):
            node.give_no_step()
            self.end_other(node)
            return
        self.attempts.latest_in.pop(node, None)
        self._write_all(self.duplicates.end(node, call))

    def end_other(self, node: Node) -> None:
        """A span has proved to be no call of its own, so no call need wait for it."""
        self._latest_in.pop(node, None)
        self.attempts.latest_in.pop(node, None)
        if self.duplicates.held or node in self.duplicates.watched:
            self._write_all(self.duplicates.end(node))

    def drain(self) -> None:
        """Write the calls that are held back. If a second span of one of them ends later, it is ignored."""
        self._write_all(self.duplicates.drain())

    def answer(self, request: OwnRequest, response: Event | None) -> Event | None:
        """Merge the client's span into a response of our own, or write it as the one that never came.

        What is returned has passed the redactor already, so it gets none of the span's content.
        """
        call, request.call, request.answered = request.call, None, True
        if call is None:
            return response
        facts = withhold_content(call.response, "")
        facts.pop("content_withheld", None)
        if response is None:
            ids = {name: request.opener[name] for name in ("request_id", "span_id") if name in request.opener}
            request.end_ns = max(request.end_ns, end_ns(call.node.span))
            self._writer.event(
                "model_response", call.node, request.position, request.end_ns, call.response | ids
            )
            return {"type": "model_response", **facts}
        if twins.is_retried(twins.ending_of(response), twins.ending_of(call.response)):
            self._write(call, request.position)
        else:
            complete(response, facts)
        return response

    def _request(self, node: Node) -> Event:
        # A history is costly to read again.
        is_written = node.opener and "messages" in node.opener.field_names and not notes.is_goal_wanted(node)
        request = steps.request_fields(node.reading, self._writer.withheld_by, with_messages=not is_written)
        notes.tell_agents(node, None, request.get("messages"))
        return request

    def _write_all(self, calls: list[TracedCall]) -> None:
        for call in calls:
            if self.on_call:
                self.on_call(call.evidence)
            requests = call.node.origin.own_requests and requests_around(call.node)
            if not requests or call.opener:
                if self._writer.withheld_by is None and _is_kept_back_by_anthropic(call):
                    call.response["content_withheld"] = _ANTHROPIC_CONTENT
                self._write(call, self._placer.around(call.node))
                continue
            request = next((own for own in reversed(requests) if not own.matched), requests[-1])
            if attempt := request.take(call):
                self._write(attempt, request.position)

    def _write(self, call: TracedCall, position: Position) -> None:
        request, response = call.request, steps.model_of(call.request) | call.response
        request["request_id"] = response["request_id"] = (call.opener or call.node.span).span_id
        self._writer.pair(MODEL_EVENTS, call.node, position, request, response, call.opener)


def _only_wraps(outer: TracedCall, inner: TracedCall) -> bool:
    """Whether a model span repeats a call inside it, which was written before this one told its kind."""
    tells_more = "input_tokens" in outer.response and "input_tokens" not in inner.response
    return not (outer.opener or tells_more) and bool(twins.proof(outer.evidence, inner.evidence, nested=True))


def _is_kept_back_by_anthropic(call: TracedCall) -> bool:
    """Its client traces itself unasked, so a user may never have met the variable that adds content."""
    return not call.node.reading.layout.content and call.libraries == {_ANTHROPIC}
