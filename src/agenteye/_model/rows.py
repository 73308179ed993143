"""The rows that reading gives. Their fields are the columns of `--json`, `--csv` and the SQL views.

Times are ISO 8601 text in UTC, which sorts correctly. `input_tokens` includes both kinds of cached tokens,
and a `cost_usd` of None is unknown. Every column has one type, so that a list of rows makes a data frame.
"""

import keyword
import re
from dataclasses import dataclass, fields, make_dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypedDict

import orjson

from agenteye._base.quantities import micros_of, now
from agenteye._model.lines import parse_event
from agenteye._model.vocabulary import ENVELOPE, Event

if TYPE_CHECKING:
    Fields = dict[str, Any]
    Comments = list[dict[str, str | None]]
    Means = dict[str, float]
    Tallies = dict[str, int]
    Categories = dict[str, Tallies]
else:
    # Polars reads these annotations. For a dict it would guess a struct from the first hundred rows, and drop
    # every later key, and every value of another type. An object it keeps as it is.
    Fields = Comments = Means = Tallies = Categories = object


@dataclass
class SessionRow:
    """A session. `duration_ms` is its working time, which leaves out `waiting_ms`."""

    session_id: str
    status: str
    environment: str
    agent_id: str
    goal: str | None
    started_at: str
    last_event_at: str
    duration_ms: float
    waiting_ms: float  # Up to its last event.
    waiting_since: str | None
    turns: int
    failed_turns: int
    events: int
    model_calls: int
    tool_calls: int
    errors: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: float | None
    calls_without_price: int
    calls_without_usage: int
    fields: Fields
    outcome: str | None  # The last turn's own word, if that says more than `status`.
    scores: Means  # Each name's mean, over the session, its turns and its steps. True is 1.

    @property
    def waiting_ms_to_now(self) -> float:
        """`waiting_ms`, counted on to the present if the session is waiting still."""
        silent = now() - micros_of(self.last_event_at) if self.status == "waiting" else 0
        return self.waiting_ms + max(0, silent) / 1000


@dataclass
class TurnRow:
    """One run of a root agent, from the user's message to the final answer. Both are whole."""

    id: int
    session_id: str
    span_id: str
    agent_id: str
    environment: str
    status: str
    outcome: str | None
    started_at: str
    ended_at: str | None
    duration_ms: float
    waiting_ms: float
    input: str | None
    output: str | None
    model_calls: int
    tool_calls: int
    errors: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: float | None
    calls_without_price: int
    calls_without_usage: int
    fields: Fields
    scores: Means
    input_event_id: int | None
    output_event_id: int | None
    comments: Comments  # Of the scores in it: each one's `name`, `source` and `comment`. Not in the view.


@dataclass
class SpanRow:
    """A step: a pair of events, or an event that stands alone. Its `id` is that of its first event."""

    id: int
    parent_id: int | None
    turn_id: int | None
    session_id: str
    agent_id: str
    environment: str
    kind: str
    name: str
    status: str
    started_at: str
    ended_at: str | None
    duration_ms: float | None
    error: str | None
    errors: int  # 1 for a failure with no failed child.
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    opener_id: int | None
    closer_id: int | None
    span_id: str | None
    parent_span_id: str | None
    fields: Fields  # Its ancestors' too.
    model: str | None  # A model call's model, without a date or a provider's prefix.
    stop_reason: str | None
    outcome: str | None
    approver: str | None
    died: int  # 1 if its process died while it was open.
    cache_reported: int  # 1 if the reply told of cached tokens at all.
    partly_priced: int  # 1 if `cost_usd` leaves something out.
    earlier_fields: Fields  # The values that its closer replaced.
    retried: int  # 1 for a failed model call that was sent again. It is no error of its turn.
    retry_id: int | None  # The call that sent it again.

    @cached_property
    def start(self) -> int:
        """`started_at` in microseconds since the epoch."""
        return micros_of(self.started_at)

    @cached_property
    def end(self) -> int | None:
        return micros_of(self.ended_at) if self.ended_at else None


@dataclass
class TreeRow(SpanRow):
    """A step in its session's tree."""

    depth: int
    is_last_child: bool


class StepEvents(NamedTuple):
    """A step with its two events, of which either may be missing."""

    span: SpanRow
    opener: Event | None
    closer: Event | None

    @property
    def events(self) -> list[Event]:
        return [event for event in (self.opener, self.closer) if event]


@dataclass
class EventRow:
    id: int
    timestamp: str
    session_id: str
    agent_id: str
    type: str
    environment: str
    imported: int  # 1 if it came from `agenteye import`.
    provisional: int  # 1 if it is of a received trace that is not whole yet, and so will be replaced.
    line: str  # As recorded.

    @property
    def at(self) -> int:
        """`timestamp` in microseconds since the epoch."""
        return micros_of(self.timestamp)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Everything else that the line holds."""
        return {name: value for name, value in orjson.loads(self.line).items() if name not in ENVELOPE}

    def parse(self) -> Event:
        return parse_event(self.line)[1]


class WaitAnswer(TypedDict):
    response: str | None
    approver: str | None


@dataclass
class WaitRow:
    """A question to a person (`kind` is "human") or a pause ("pause")."""

    input_id: str  # Or a pause's id.
    session_id: str
    agent_id: str
    environment: str
    started_at: str
    age_ms: int | None  # None once it is closed.
    prompt: str | None  # The newest of `prompts`.
    options: list[str] | None
    reason: str | None
    id: int  # Of the step.
    kind: str
    status: str  # While it is open, "waiting" or "expired".
    response: str | None  # The first answer, which closed it.
    approver: str | None
    duration_ms: float | None
    prompts: list[str]  # It may have been asked more than once.
    answers: list[WaitAnswer]  # It may have been answered more than once.


@dataclass
class DecisionRow:
    """A question to a person, a pause, an interrupt or a hook's denial. Each further answer has a row too."""

    kind: str  # "question", "pause", "interrupt" or "denial".
    decision: str  # answered, approved, denied, paused, resumed or stopped; or why a wait has no answer.
    who: str | None
    resumed_by: str | None
    asked_at: str
    decided_at: str | None
    duration_ms: float | None
    session_id: str
    agent_id: str
    environment: str
    step: str | None  # What it concerned: its `at_step` or `tool_name`, or else the step around it.
    step_id: int | None  # Of the step around it.
    prompt: str | None  # Or a hook's input.
    options: list[str] | None
    response: str | None  # Or a hook's output.
    reason: str | None
    name: str  # The hook's name, or the wait's id.
    id: int  # Of its own step.


class ErrorExample(TypedDict):
    session_id: str
    step_id: int


@dataclass
class ErrorGroup:
    """Failures with one cause. `error` and `examples` are the newest."""

    group: str  # An id that is the same in every period and store.
    kind: str
    name: str
    error: str
    count: int
    sessions: int
    first_at: str
    last_at: str
    examples: list[ErrorExample]
    messages: int = 1  # How many different texts its failures have.


@dataclass
class ScoreRow:
    """A score that no later one has replaced. It has a `value`, in which true is 1, or a `category`."""

    id: int
    session_id: str
    span_id: str | None  # None if it is about the session.
    turn_id: int | None
    step_id: int | None
    name: str
    value: float | None
    category: str | None
    source: str | None
    comment: str | None
    timestamp: str


@dataclass
class StatsRow:
    """The figures of a group of calls. Before them comes a column for each name that was grouped by."""

    calls: int
    model_calls: int
    tool_calls: int
    failures: int
    fresh_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    input_tokens: int
    failure_rate: float
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    total_ms: float
    cost_usd: float | None
    calls_without_price: int
    calls_without_usage: int
    scores: Means  # By name, the mean.
    score_counts: Tallies  # By name, the number of scores.
    categories: Categories  # By name, how often each category was given.

    _group_columns: ClassVar[dict[str, str]]

    @cached_property
    def group(self) -> dict[str, Any]:
        """The group's value for each name, spelled as it was asked for."""
        return {name: getattr(self, column) for name, column in self._group_columns.items()}

    if TYPE_CHECKING:

        def __getattr__(self, group_column: str) -> Any: ...


@cache
def stats_row_type(by: tuple[str, ...]) -> type[StatsRow]:
    """A StatsRow with group columns. In a name that Python cannot spell, `_` stands in: `field_day`."""
    columns: dict[str, str] = {}
    for name in by:
        column = re.sub("[^a-zA-Z0-9]+", "_", name).strip("_") if not name.isidentifier() else name
        if not column.isidentifier() or keyword.iskeyword(column) or column.startswith("_"):
            column = f"field_{column}"
        while column in columns.values() or column in column_names(StatsRow):
            column += "_"
        columns[name] = column
    group = make_dataclass("Group", [(column, str | None) for column in columns.values()])
    return make_dataclass("StatsRow", [], bases=(StatsRow, group), namespace={"_group_columns": columns})


class SqlRow(dict[str, Any]):
    """A row of a user's own query: a dict, whose columns are attributes too."""

    def __getattr__(self, column: str) -> Any:
        try:
            return self[column]
        except KeyError:
            raise AttributeError(column) from None


@cache
def column_names(row_type: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(row_type))


def as_dict(row: object) -> dict[str, Any]:
    """A row as `--json` prints it. Unlike `dataclasses.asdict`, this copies no value."""
    if isinstance(row, StatsRow):
        return row.group | {name: getattr(row, name) for name in column_names(StatsRow)}
    row_type: type = type(row)
    return {name: getattr(row, name) for name in column_names(row_type)}
