"""Write the openers of steps that are still open, so that they show while they run, and after a kill."""

from agenteye._spans import notes
from agenteye._spans.calls import Calls
from agenteye._spans.placing import Placer
from agenteye._spans.reading import Reading
from agenteye._spans.runs import Runs
from agenteye._spans.tree import Node, Tree

_SHOWN_KINDS = ("agent", "model", "tool")


class SlowSteps:
    def __init__(self, tree: Tree, placer: Placer, runs: Runs, calls: Calls) -> None:
        self._tree, self._placer, self._runs, self._calls = tree, placer, runs, calls
        self._read_at_age_ns: dict[Node, int] = {}
        self._inherited: set[Node] = set()

    def leave_to_parent(self) -> None:
        """In a forked child."""
        self._inherited = set(self._tree.open.values())

    def show(
        self, started_before_ns: int, *, last_chance: bool = False, with_calls: bool = True
    ) -> dict[str, list[Node]]:
        """Return by trace those that wait for a span to name their session. At the `last_chance`, none do."""
        waiting: dict[str, list[Node]] = {}
        earlier, self._read_at_age_ns = self._read_at_age_ns, {}
        for node in list(self._tree.open.values()):
            age_ns = started_before_ns - node.span.start_ns
            is_shown = node.opener or (node.placement and node.kind != "tool")
            if is_shown or age_ns <= 0 or node in self._inherited:
                continue
            is_due = age_ns > 2 * earlier.get(node, 0) or last_chance  # A connection's may be open for days.
            self._read_at_age_ns[node] = age_ns if is_due else earlier[node]
            if is_due:
                node.read()
            if node.kind not in _SHOWN_KINDS and not foreseen(node):
                continue
            if last_chance or self._placer.session_of(node):
                if not is_due:
                    node.read()
                self._show(node, with_calls)
            else:
                waiting.setdefault(node.span.trace_id, []).append(node)
        return waiting

    def _show(self, node: Node, with_calls: bool) -> None:
        node.read_ancestors()
        if node.kind not in _SHOWN_KINDS and (reading := foreseen(node)):
            node.assume(reading)
        if node.kind == "agent" and node.agent_name():
            self._placer.place(node)
        elif node.kind == "tool":
            self._runs.show_tool(node)
        elif node.kind == "model" and with_calls:
            self._calls.show(node)


def foreseen(node: Node) -> Reading | None:
    asked = [str(call.get("name")) for call in notes.asked_around(node)]
    return node.reading.dialect.foresee(node.reading, asked)
