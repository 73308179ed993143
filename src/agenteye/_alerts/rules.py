"""Read `alerts.toml`. A mistake in one rule costs only that rule."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from agenteye._base.errors import UserError
from agenteye._base.quantities import MINUTE, parse_age
from agenteye._base.toml_file import parse_toml, read_file
from agenteye._model.conditions import Condition, parse_condition
from agenteye._model.filters import FilterKeywords, Filters

FILE_NAME = "alerts.toml"
DEFAULT_WINDOW = "1h"
SETTLING = 5 * MINUTE

_FILTERS = tuple(name for name in FilterKeywords.__annotations__ if name not in ("since", "until", "tz"))
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("if", "window", "for", "webhook"), str),
    "min_sessions": int,
    **dict.fromkeys(_FILTERS, str | list),
    "where": str | list | dict,
    "search": str,
    "failed": bool,
}
_EXAMPLES = {str: 'text, like "15m"', int: "a whole number", bool: "true or false"}
_TABLE_START = re.compile(r"^(?=[ \t]*\[)", re.MULTILINE)


@dataclass(frozen=True)
class Rule:
    name: str
    condition: Condition
    window: str
    lasting: int | None  # Its `for`, in microseconds.
    min_sessions: int  # With fewer in the window, the rule does not hold.
    filters: FilterKeywords
    webhook: str | None = field(repr=False)  # A URL, or `$NAME` for the variable that holds one.

    def settling_time(self, *, holds: bool) -> int:
        """For how many microseconds it must hold, or not hold, before that is told.

        By default bad news goes at once, and good news must last. The age of a wait does not hover.
        """
        if self.lasting is not None:
            return self.lasting
        return 0 if holds or self.condition.name == "wait_age" else min(SETTLING, parse_age(self.window))

    def webhook_url(self) -> str | None:
        variable = re.fullmatch(r"\$\{?(\w+)\}?", self.webhook or "")
        if variable and not os.environ.get(variable[1]):
            raise UserError(f"Its webhook is ${variable[1]}, which is not set.")
        return os.environ[variable[1]] if variable else self.webhook


@dataclass
class RuleFile:
    rules: dict[str, Rule] = field(default_factory=dict)
    mistakes: dict[str, str] = field(default_factory=dict)  # By a rule's name, or FILE_NAME.
    dashboard: str | None = None  # Where links lead.

    def may_have(self, name: str) -> bool:
        """Whether a rule is still there, if only with a mistake."""
        return name in self.rules or name in self.mistakes or FILE_NAME in self.mistakes


def read_rules(base_dir: Path) -> RuleFile:
    found = RuleFile()
    try:
        text = read_file(base_dir / FILE_NAME)
    except UserError as error:
        return RuleFile(mistakes={FILE_NAME: str(error)})
    for name, table in _tables(text, found.mistakes):
        try:
            if name == "dashboard" and isinstance(table, str):
                found.dashboard = table.rstrip("/")
            else:
                found.rules[name] = _rule(name, table)
        except UserError as error:
            found.mistakes[name] = str(error)
    return found


def _tables(text: str, mistakes: dict[str, str]) -> Iterator[tuple[str, Any]]:
    """A file that is not TOML as a whole is read table by table."""
    try:
        yield from parse_toml(text).items()
        return
    except UserError:
        seen: set[str] = set()
    lines_before = 0
    for part in _TABLE_START.split(text):
        try:
            tables = parse_toml("\n" * lines_before + part)  # So that an error names the right line.
        except UserError as error:
            heading = re.match(r"[ \t]*\[[\s\"']*([^\]\"'\r\n]+)", part)
            mistakes[heading[1].strip() if heading else FILE_NAME] = str(error)
            tables = {}
        for name, table in tables.items():
            if name in seen:
                mistakes[name] = f"The name is used again at line {lines_before + 1}; only the first is read."
            else:
                seen.add(name)
                yield name, table
        lines_before += part.count("\n")


def _rule(name: str, table: object) -> Rule:
    if not isinstance(table, dict):
        raise UserError("It is not a rule. A rule starts with its name in brackets, like [prod-spend].")
    for key, value in table.items():
        if key not in _TYPES:
            raise UserError(f"{key!r} is not a key of a rule. The keys are {', '.join(_TYPES)}.")
        if not isinstance(value, _TYPES[key]):
            raise UserError(f"{key} must be {_EXAMPLES.get(_TYPES[key], 'text or a list')}.")
    if "if" not in table:
        raise UserError('It has no condition. Add one like if = "cost_usd > 20".')
    window = table.get("window", DEFAULT_WINDOW)
    if not parse_age(window):
        raise UserError("Its window is empty.")
    filters = cast(FilterKeywords, {key: table[key] for key in _FILTERS if key in table})
    Filters.parse(**filters)
    return Rule(
        name=name,
        condition=parse_condition(table["if"], example='"cost_usd > 20"'),
        window=window,
        lasting=parse_age(table["for"]) if "for" in table else None,
        min_sessions=table.get("min_sessions", 0),
        filters=filters,
        webhook=table.get("webhook"),
    )
