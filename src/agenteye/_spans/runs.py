"""Write the spans of agents, tools and scores."""

from collections.abc import Mapping
from typing import Any

from agenteye._model.vocabulary import Event
from agenteye._spans import notes, steps
from agenteye._spans.placing import Placer
from agenteye._spans.tree import CONTAINERS, Node
from agenteye._spans.writing import TOOL_EVENTS, Position, Writer, end_ns

WAITING = {"outcome": "waiting"}


def usage_span_id(span_id: str) -> str:
    """The id of the call that stands for an agent's or a tool's own usage. The same on every import."""
    return f"{int(span_id, 16) ^ 0x5555_5555_5555_5555:016x}"


class Runs:
    def __init__(self, placer: Placer, writer: Writer) -> None:
        self._placer = placer
        self._writer = writer

    def show_tool(self, node: Node) -> None:
        if at := self._placer.place(node).at:
            use, _ = steps.tool_fields(node.reading, self._writer.withheld_by, notes.asked_around(node))
            self._writer.opener("tool_use", node, at, use)

    def end_tool(self, node: Node) -> None:
        placement = self._placer.place(node)
        at = placement.at
        asked = notes.asked_around(node) if at and not node.opener else []
        use, result = steps.tool_fields(node.reading, self._writer.withheld_by, asked)
        if repeat := notes.take(node).repeat:
            use, result = repeat[0] | use, repeat[1] | result
        if at is None:
            if placement.first is not None:
                notes.note_repeat(placement.first, use, result)
            return
        if node.opener:
            result["tool_call_id"] = node.opener.tool_call_id
        if node.reading.layout.has_usage:
            self._write_own_usage(node, placement.inside)
        self._writer.pair(TOOL_EVENTS, node, at, use, result, node.opener)
        self.write_human_events(node, at)
        if result.get("outcome") == "waiting":
            notes.tell_agents(node, WAITING)

    def end_agent(self, node: Node) -> None:
        reading, withheld_by = node.reading, self._writer.withheld_by
        placement = self._placer.place(node)
        inside, first = placement.inside, placement.first
        told, end = notes.take(node), steps.agent_end_fields(reading, withheld_by)
        if told.ending and "error" not in end and "outcome" not in end:
            end = told.ending | end
        goal = (
            None if placement.has_goal or withheld_by else reading.dialect.goal(reading) or told.agreed_goal()
        )
        if reading.layout.has_usage:
            self._write_own_usage(node, inside)
        self.write_human_events(node, inside)
        if first is not None:
            notes.note_ending(first, end, goal)
            return
        if goal:
            end["goal"] = goal
        end = {"outcome": "failed" if "error" in end else "success", **end, "span_id": node.span.span_id}
        self._writer.event("agent_end", node, placement.at or inside, end_ns(node.span), end)
        # Whichever instrumentor traces it, OpenAI's Agents SDK leaves a failed run's own span unmarked.
        outer = node.container()
        if outer and outer.kind == "workflow" and outer.span.library.endswith("openai_agents"):
            notes.note_ending(outer, {name: end[name] for name in ("error", "error_type") if name in end})

    def score(self, node: Node, time_ns: int, attributes: Mapping[str, Any]) -> bool:
        """It is about the step whose span holds it, or the nearest above. Return whether it could be read."""
        score = steps.score_fields(attributes)
        if score is None:
            return False
        node.read_ancestors()
        target: Node | None = node
        while target is not None and target.kind not in (*CONTAINERS, "model"):
            target = target.above
        is_container = target is not None and target.kind != "model"
        position = self._placer.place(target).inside if target and is_container else self._placer.around(node)
        if target is not None and not is_container:
            span_id: str | None = (target.opener or target.span).span_id
        else:  # A parent that is unknown here may have been recorded earlier, or elsewhere.
            span_id = position.parent_span_id or (None if node.parent else node.span.parent_span_id)
        if span_id is not None:
            score["span_id"] = span_id
        position = position._replace(parent_span_id=None)
        self._writer.event("score", node, position, time_ns or node.span.start_ns, score)
        return True

    def _write_own_usage(self, node: Node, inside: Position) -> None:
        """The usage on an agent's or a tool's span is one model call, unless it sums up calls below."""
        reading, span = node.reading, node.span
        usage: Event = {} if node.usage_below else steps.usage_fields(reading)
        if not any(map(usage.get, ("input_tokens", "output_tokens", "cache_read_input_tokens"))):
            return
        node.note_usage()
        request = reading.dialect.request(reading)
        span_id = usage_span_id(span.span_id)
        ids = {"request_id": span_id, "span_id": span_id}
        start_ns = span.start_ns + 1000
        answer_ns = max(span.end_ns - 1000, start_ns + 1000)
        self._writer.event("model_request", node, inside, start_ns, request | ids)
        self._writer.event("model_response", node, inside, answer_ns, steps.model_of(request) | usage | ids)

    def write_human_events(self, node: Node, position: Position | None = None) -> None:
        for time_ns, event in node.reading.dialect.human_events(node.reading):
            fields = {name: value for name, value in event.items() if value is not None}
            self._writer.event(event["type"], node, position or self._placer.around(node), time_ns, fields)
