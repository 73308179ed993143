"""Where a request first differs from an earlier one, in the order in which a prompt cache reads them."""

import re
from bisect import bisect
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Literal

from agenteye._base.wording import one_line
from agenteye._model.messages.history import Request
from agenteye._model.messages.items import Item
from agenteye._model.messages.model import Text
from agenteye._model.messages.once import common_length
from agenteye._model.model_names import canonical_model

_EXCERPT = 60
_VALUE = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]+")


@dataclass(frozen=True, slots=True)
class Difference:
    where: Literal["model", "tool", "tool order", "system", "message", "dropped"]
    description: str  # Such as "the system prompt changes at line 1". It holds names, but no content.
    before: str  # A short excerpt of each side, or "".
    after: str
    same_size: int  # How many characters come before it.
    is_value: bool = False  # A line stays the same but for a time, a number or an id.

    @property
    def cause(self) -> str:
        """What changed, wherever in a prompt or a history that happens to be."""
        if self.where == "system":
            return f"{'a time, number or id in ' if self.is_value else ''}the system prompt changes"
        return "an earlier message changes" if self.where == "message" else self.description


def first_difference(earlier: Request, request: Request) -> Difference | None:
    """None if the request only appends to the earlier one."""
    if canonical_model(earlier.model) != canonical_model(request.model) and earlier.model and request.model:
        return Difference("model", f"the model changes from {earlier.model} to {request.model}", "", "", 0)
    if earlier.tools != request.tools:
        return _in_tools(earlier.tools, request.tools)
    if earlier.system != request.system and system_text(earlier) != system_text(request):
        return _in_system(system_text(earlier), system_text(request), size_of(request.tools))
    is_partial = request.is_cut or earlier.is_cut or request.is_chained or earlier.is_chained
    if not is_partial and request.keys[: len(earlier.keys)] != earlier.keys:
        return _in_messages(earlier, request)
    return None


def system_text(request: Request) -> str:
    return "\n".join(item.text for item in request.system)


def size_of(items: list[Item]) -> int:
    return sum(item.size for item in items)


def likeness(first: str, second: str) -> float:
    """Roughly how much of the longer text the other holds too, from 0 to 1."""
    if first == second or not (first and second):
        return float(first == second)
    lines = set(first.splitlines())
    in_same_lines = sum(len(line) + 1 for line in second.splitlines() if line in lines)
    longer = max(len(first), len(second))
    if in_same_lines > 0.9 * longer:
        return min(in_same_lines / longer, 1.0)
    at_the_ends = _same_start(first, second) + _same_start(first[::-1], second[::-1])
    return min(max(in_same_lines, at_the_ends), len(first), len(second)) / longer


def _in_tools(before: list[Item], after: list[Item]) -> Difference:
    place = common_length(before, after)
    same_size = size_of(after[:place])
    old, new = ([tool.part.text for tool in tools if type(tool.part) is Text] for tools in (before, after))
    if added := [name for name in new if name not in old]:
        return Difference("tool", f"the tool {added[0]} is added", "", "", same_size)
    if removed := [name for name in old if name not in new]:
        return Difference("tool", f"the tool {removed[0]} is removed", "", "", same_size)
    if old != new:
        return Difference("tool order", "the order of the tools changes", "", "", same_size)
    shown = excerpts(before[place].text, after[place].text)
    return Difference("tool", f"the definition of the tool {new[place]} changes", *shown, same_size)


def _in_system(before: str, after: str, tools_size: int) -> Difference:
    old, new = before.split("\n"), after.split("\n")
    line = common_length(old, new)
    lines = "".join(old[line : line + 1]), "".join(new[line : line + 1])
    same_size = tools_size + sum(len(text) + 1 for text in new[:line])
    description = f"the system prompt changes at line {line + 1}"
    return Difference("system", description, *excerpts(*lines), same_size, _differ_in_values(*lines))


def _differ_in_values(first: str, second: str) -> bool:
    """A line may be a whole prompt, so the words with which both begin, and then end, are not searched."""
    for _ in range(2):
        shared = first.rfind(" ", 0, _same_start(first, second)) + 1
        first, second = first[shared:][::-1], second[shared:][::-1]
    return _VALUE.sub("#", first) == _VALUE.sub("#", second)


def _in_messages(earlier: Request, request: Request) -> Difference:
    place = common_length(earlier.keys, request.keys)
    same_size = size_of(request.tools) + size_of(request.system) + size_of(request.items[:place])
    # Messages are numbered as they were recorded, with the system messages among them.
    in_system = sum(1 for _ in chain.from_iterable(earlier.messages)) - len(earlier.items)
    number = 1 + sum(end <= in_system + place for end in accumulate(map(len, earlier.messages)))
    if place == len(request.items) or request.known < len(earlier.items) + len(earlier.reply) - 1:
        gone = one_line(earlier.items[place].text, _EXCERPT)
        return Difference("dropped", f"the history is shortened at message {number}", gone, "", same_size)
    shown = excerpts(earlier.items[place].text, request.items[place].text)
    return Difference("message", f"message {number} changes", *shown, same_size)


def _same_start(first: str, second: str) -> int:
    """How many characters both begin with. Halving is far quicker than comparing them one by one."""
    return bisect(range(1, len(first) + 1), False, key=lambda length: not second.startswith(first[:length]))


def excerpts(before: str, after: str) -> tuple[str, str]:
    """Both texts around the first character that differs."""
    at = _same_start(before, after)
    start = 0 if at < _EXCERPT * 2 // 3 else at - _EXCERPT // 3
    lead = "…" if start else ""
    return one_line(lead + before[start:], _EXCERPT), one_line(lead + after[start:], _EXCERPT)
