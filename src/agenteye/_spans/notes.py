"""What the steps inside an agent or a tool tell it, until it ends."""

from dataclasses import dataclass, field
from typing import Any

from agenteye._model.messages import blocks
from agenteye._model.messages.reading import newest_text
from agenteye._model.vocabulary import Event
from agenteye._spans.tree import AGENTS, Node

_PROMPT_MESSAGES = 6


@dataclass(slots=True)
class Notes:
    goal: str | None = None  # What a second span of the same run says that it was asked.
    questions: set[str] = field(default_factory=set)  # The user's newest words in its model calls, up to two.
    ending: Event | None = None  # How an agent's latest child ended, if that bears on its outcome.
    asked: list[Any] | None = None  # The tool calls in its latest model response that have not run yet.
    repeat: tuple[Event, Event] | None = None  # The fields of a second span of the same tool call.

    def agreed_goal(self) -> str | None:
        """Where the calls differ, the first may be a guardrail's, and its prompt is then no goal."""
        return self.goal or (next(iter(self.questions)) if len(self.questions) == 1 else None)


NONE = Notes()


def take(node: Node) -> Notes:
    notes, node.notes = node.notes, None
    return notes or NONE


def asked_around(node: Node) -> list[Any]:
    container = node.container()
    return (container and container.notes and container.notes.asked) or []


def note_reply(container: Node, content: list[Any]) -> None:
    _of(container).asked = blocks.tool_uses(content)


def note_repeat(tool: Node, use: Event, result: Event) -> None:
    _of(tool).repeat = use, result


def note_ending(agent: Node, ending: Event, goal: str | None = None) -> None:
    notes = _of(agent)
    notes.ending, notes.goal = ending, notes.goal or goal


def tell_agents(child: Node, ending: Event | None, messages: list[Any] | None = None) -> None:
    """Tell the agents above a span how their latest step ended, and what it was asked."""
    above = child.above
    while above is not None:
        if above.kind == "tool":
            messages = None  # It asks its own questions.
        elif above.kind in AGENTS and not above.ended:
            notes = _of(above)
            notes.ending = ending
            if (
                messages
                and _wants_goal(above)
                and len(notes.questions) < 2
                and (words := _prompt_in(messages))
            ):
                notes.questions.add(words)
        above = above.above


def is_goal_wanted(child: Node) -> bool:
    """Whether an agent above a span has heard no prompt yet, and may take its goal from that span's."""
    agents = (above for above in child.ancestors() if above.kind in AGENTS and _wants_goal(above))
    return any(not (agent.notes and agent.notes.questions) for agent in agents)


def _wants_goal(agent: Node) -> bool:
    return not (agent.placement and agent.placement.has_goal)


def _of(node: Node) -> Notes:
    notes = node.notes or Notes()
    if not node.ended:  # Its node is kept for a while, and must keep no content alive.
        node.notes = notes
    return notes


def _prompt_in(messages: list[Any]) -> str | None:
    """What an agent was asked is at the end of a request, however long the history before it."""
    last = messages[-1]
    if last.get("role") == "user" and type(last.get("content")) is str:
        return last["content"] or None
    return newest_text(messages[-_PROMPT_MESSAGES:], "user")
