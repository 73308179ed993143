"""What an agent's requests and findings have on one side of a comparison, and lack on the other.

A change is what nearly every turn of one side has, and no turn of the other. So what also varies within a
side, such as a customer's name, is none.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby
from typing import Literal, NamedTuple

import orjson

from agenteye._analysis.comparison_row import ChangeRow
from agenteye._analysis.findings.finding import Finding
from agenteye._base.encoding import plain
from agenteye._model.messages.difference import system_text
from agenteye._model.messages.history import History
from agenteye._model.messages.tools import read_tools
from agenteye._model.vocabulary import Event

Setting = tuple[Literal["model", "parameter", "tool"], str]  # Its kind and its name.

_USUAL = 0.9  # Of a side's turns.
_LEAST_TURNS = 3  # On each side, for one of an agent's several prompts to be compared by itself.
_CHANCE = 0.05
_PARAMETERS = (
    "temperature top_p top_k seed frequency_penalty presence_penalty stop stop_sequences max_tokens "
    "max_completion_tokens max_output_tokens reasoning reasoning_effort thinking tool_choice "
    "parallel_tool_calls response_format verbosity"
)
_VARIES = "…"
_SHORT_LINE = 80
_PARAGRAPH = 200  # Characters.
_SENTENCE_END = re.compile(r"(?<=[^\d][.!?]) ")
_OF_A_TIME = (
    r"(?:\d\w*|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M)[a-z]*)"
)
# A date with its time is one word, so that the date does not count as fixed while the time moves.
_WORD = re.compile(rf"({_OF_A_TIME}(?:(?:[-+/:.]|,? (?:at )?){_OF_A_TIME})*|\w+)")
_A_VALUE = rf"(?:{_VARIES}|(?>{_WORD.pattern})(?:[-@.' ](?>{_WORD.pattern})){{0,2}})"
_MOST_MARKS = 8


class Call(NamedTuple):
    """How a model request was set up."""

    turn: Hashable
    prompt: str | None  # None if its content was not recorded.
    settings: dict[Setting, str]


def call_of(turn: Hashable, request: Event) -> Call:
    parameters = {name: request.get(name) for name in _PARAMETERS.split()}
    if isinstance(request.get("parameters"), dict):  # All that a client sent.
        parameters |= request["parameters"]
    settings: dict[Setting, str] = {
        ("parameter", name): _json(value) for name, value in parameters.items() if value is not None
    }
    if request.get("model"):
        settings["model", ""] = str(request["model"])
    for tool in read_tools(request.get("tools")):
        definition = {
            name: value for name, value in tool.items() if name != "cache_control" and value is not None
        }
        settings["tool", str(tool.get("name") or tool["type"])] = _json(definition)
    messages = request.get("messages")
    start = {**request, "tools": None, "messages": messages[:4] if isinstance(messages, list) else messages}
    prompt = system_text(History().add_request(start, order=0))
    is_whole = bool(messages) and not request.get("previous_response_id")
    return Call(turn, prompt if prompt or is_whole else None, settings)


def _json(value: object) -> str:
    return orjson.dumps(plain(value), option=orjson.OPT_SORT_KEYS).decode()


def request_changes(agent_id: str, a: Sequence[Call], b: Sequence[Call]) -> list[ChangeRow]:
    found: dict[tuple[object, ...], ChangeRow] = {}
    for some_a, some_b in [(a, b), *_by_prompt(a, b)]:
        for row in chain(
            _prompt_changes(agent_id, some_a, some_b), _setting_changes(agent_id, some_a, some_b)
        ):
            found.setdefault((row.kind, row.name, row.a, row.b), row)
    return list(found.values())


def _by_prompt(a: Sequence[Call], b: Sequence[Call]) -> list[tuple[list[Call], list[Call]]]:
    """An agent may have several prompts, such as a guardrail's and its own, which not every turn reaches."""
    groups: defaultdict[tuple[str, ...], tuple[list[Call], list[Call]]] = defaultdict(lambda: ([], []))
    for side, calls in enumerate((a, b)):
        for call in calls:
            groups[tuple((call.prompt or "").split(maxsplit=5)[:5])][side].append(call)
    if len(groups) == 1:
        return []
    return [sides for sides in groups.values() if all(_turns(calls) >= _LEAST_TURNS for calls in sides)]


def _turns(calls: Iterable[Call]) -> int:
    return len({call.turn for call in calls})


def _by_turn(calls: Iterable[Call], things_of: Callable[[Call], Iterable[str]]) -> list[list[str]]:
    turns: defaultdict[Hashable, list[str]] = defaultdict(list)
    for call in calls:
        turns[call.turn] += things_of(call)
    return list(turns.values())


def _usual(turns: Sequence[Iterable[str]]) -> dict[str, int]:
    """Of the things that each turn has, those that nearly all have, in order, and how many do."""
    counts = Counter(chain.from_iterable(map(dict.fromkeys, turns)))
    return {thing: count for thing, count in counts.items() if count >= _USUAL * len(turns)}


class _Prompts:
    """The system prompts of one side. A line's shape is the line with a mark in place of what varies."""

    def __init__(self, turns: Sequence[list[str]], ends: Set[str]) -> None:
        """From each turn's lines. Those with none of the usual `ends`, such as documents, are passed over."""
        turns = [[line for line in lines if not ends.isdisjoint(_ends_of(line))] for lines in turns]
        # Each line's words, at the odd places, and what lies between them.
        self.pieces = {line: _WORD.split(line) for line in set(chain.from_iterable(turns))}
        self._fixed = _usual(
            [chain.from_iterable(self.pieces[line][1::2] for line in lines) for lines in turns]
        )
        shapes = {line: self.shape(pieces) for line, pieces in self.pieces.items()}
        self.usual = _usual([[shapes[line] for line in lines] for lines in turns])

    def shape(self, pieces: list[str]) -> str:
        marked = "".join(
            _VARIES if at % 2 and piece not in self._fixed else piece for at, piece in enumerate(pieces)
        )
        return re.sub(rf"{_VARIES}(?:\W*{_VARIES})+", _VARIES, marked)

    def lacking_in(self, other: "_Prompts") -> Iterator[tuple[str, int]]:
        """Its usual shapes that the other side never has, each with its number of turns."""
        theirs = {*other.usual, *map(self.shape, other.pieces.values())}
        for shape, turns in self.usual.items():
            if shape not in theirs and _WORD.search(shape) and not other.varies_as(shape):
                yield shape, turns

    def varies_as(self, line: str) -> bool:
        """Whether a line differs from a usual one only where that varies, as one date does from many."""
        return any(pattern.fullmatch(line) for pattern in self._patterns)

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        """Each mark stands for a few words, so that it cannot swallow a sentence."""
        shapes = (
            shape for shape in self.usual if 0 < shape.count(_VARIES) <= _MOST_MARKS and _WORD.search(shape)
        )
        return [re.compile(re.escape(shape).replace(_VARIES, _A_VALUE)) for shape in shapes]


def _prompt_changes(agent_id: str, calls_a: Sequence[Call], calls_b: Sequence[Call]) -> Iterator[ChangeRow]:
    if {call.prompt for call in calls_a} == {call.prompt for call in calls_b}:
        return
    lines_a, lines_b = _lines(calls_a), _lines(calls_b)
    if not lines_a or not lines_b:
        return
    ends = _usual_ends(lines_a) | _usual_ends(lines_b)
    a, b = _Prompts(lines_a, ends), _Prompts(lines_b, ends)
    went, came = dict(a.lacking_in(b)), dict(b.lacking_in(a))
    if any(len(line) > _PARAGRAPH for line in chain(went, came)):
        went, came = _sentences_only_in(went, came), _sentences_only_in(came, went)
    for line, turns in went.items():
        yield ChangeRow(agent_id, "prompt", "removed", "", line, None, turns, len(lines_a))
    for line, turns in came.items():
        yield ChangeRow(agent_id, "prompt", "added", "", None, line, turns, len(lines_b))


def _sentences_only_in(lines: Mapping[str, int], others: Iterable[str]) -> dict[str, int]:
    """A paragraph that has changed is hard to tell from its old self, so keep only what differs."""
    theirs = set(chain.from_iterable(map(_SENTENCE_END.split, others)))
    narrowed = {}
    for line, turns in lines.items():
        for is_shared, sentences in groupby(_SENTENCE_END.split(line), theirs.__contains__):
            if not is_shared:
                narrowed[" ".join(sentences)] = turns
    return narrowed


def _lines(calls: Sequence[Call]) -> list[list[str]]:
    """For each turn whose prompts were recorded."""
    distinct = {(call.turn, call.prompt): call for call in calls if call.prompt is not None}
    return _by_turn(
        distinct.values(), lambda call: filter(None, map(str.strip, str(call.prompt).splitlines()))
    )


def _usual_ends(turns: Sequence[list[str]]) -> set[str]:
    return set(_usual([[end for line in lines for end in _ends_of(line)] for lines in turns]))


def _ends_of(line: str) -> list[str]:
    """How it begins and ends. A short line, such as `Now: 10:42`, has little room for a fixed part."""
    return [line[:12], line[-12:], *((line[:4], line[-4:]) if len(line) < _SHORT_LINE else ())]


def _setting_changes(agent_id: str, calls_a: Sequence[Call], calls_b: Sequence[Call]) -> Iterator[ChangeRow]:
    for key in sorted({key for call in chain(calls_a, calls_b) for key in call.settings}):
        kind, name = key
        # A call whose content was not recorded may have had any tools.
        a, b = (
            [call for call in calls if kind != "tool" or call.prompt is not None]
            for calls in (calls_a, calls_b)
        )
        if not a or not b:
            continue
        went, came = _values_only_in(a, b, key), _values_only_in(b, a, key)
        if len(went) == len(came) == 1:
            yield ChangeRow(agent_id, kind, "changed", name, went[0][0], *came[0], _turns(b))
        elif kind == "model" or not all(any(key in call.settings for call in calls) for calls in (a, b)):
            for value, turns in went:
                yield ChangeRow(agent_id, kind, "removed", name, value, None, turns, _turns(a))
            for value, turns in came:
                yield ChangeRow(agent_id, kind, "added", name, None, value, turns, _turns(b))


def _values_only_in(calls: Sequence[Call], others: Sequence[Call], key: Setting) -> list[tuple[str, int]]:
    """The usual values of a setting that the other side never has, each with its number of turns."""
    given = _by_turn(calls, lambda call: [call.settings[key]] if key in call.settings else [])
    theirs = {call.settings[key] for call in others if key in call.settings}
    usual = _usual(given)
    if not usual and not theirs:  # The setting itself may be new, though its value varies.
        usual = _usual([[_VARIES] if values else [] for values in given])
    return [(value, turns) for value, turns in usual.items() if value not in theirs]


@dataclass
class Diagnosed:
    """The findings of some of a side's sessions."""

    sessions: int = 0
    is_all: bool = True
    causes: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # Agents, kinds and causes.

    def add(self, findings: Iterable[Finding], renamed: Mapping[str, str]) -> None:
        self.sessions += 1
        for finding in findings:
            cause = finding.cause.removeprefix(f"{finding.agent_id}: ")
            self.causes[renamed.get(finding.agent_id, finding.agent_id), finding.kind, cause] += 1

    def lacking_in(self, other: "Diagnosed") -> Iterator[tuple[str, str, str, int]]:
        """A sample of the other side may merely have missed a rare finding, so that is left out."""
        for key, seen in self.causes.items():
            by_chance = math.prod(
                (self.sessions - n) / (self.sessions + other.sessions - n) for n in range(seen)
            )
            if key not in other.causes and (other.is_all or by_chance < _CHANCE):
                yield *key, seen


def finding_changes(a: Diagnosed, b: Diagnosed) -> Iterator[ChangeRow]:
    if a.sessions and b.sessions:
        for agent_id, kind, cause, seen in a.lacking_in(b):
            yield ChangeRow(agent_id, "finding", "removed", kind, cause, None, seen, a.sessions)
        for agent_id, kind, cause, seen in b.lacking_in(a):
            yield ChangeRow(agent_id, "finding", "added", kind, None, cause, seen, b.sessions)
