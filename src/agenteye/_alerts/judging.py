"""Tell whether each rule holds now, and put that in words that are safe to post."""

import html
import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import urlencode

from agenteye._alerts.figures import figure_of, sessions
from agenteye._alerts.rules import Rule, RuleFile
from agenteye._base.clock import format_timestamp
from agenteye._base.errors import UserError
from agenteye._base.quantities import now
from agenteye._base.wording import amount_text
from agenteye._explorer import Explorer
from agenteye._model.filters import Filters
from agenteye._model.vocabulary import JUDGE, REPLAY

LOCAL_DASHBOARD = "http://127.0.0.1:4747"

_MOST_NAMES = 5
_MOST_ENVIRONMENTS = 100_000
_LONGEST_NAME = 60
_LONGEST_IN_DISCORD = 2000
_SUPPRESS_EMBEDS = 4
_HEADINGS = {"firing": "Alert", "ok": "Resolved", "test": "Test of"}


@dataclass
class AlertRow:
    """A rule as it stands. This is also what is posted, so it holds no content."""

    rule: str
    state: Literal["firing", "ok", "wrong", "test"]
    condition: str | None = None
    value: float | None = None
    limit: float | None = None
    window: str | None = None
    summary: str = ""  # The value in words, or what is wrong with the rule.
    names: list[str] = field(default_factory=list)
    link: str | None = None
    is_measured: bool = True  # False with nothing to measure, or with fewer sessions than the rule asks for.


def judge_all(reader: Explorer, file: RuleFile, dashboard: str | None = None) -> list[AlertRow]:
    rows = []
    for rule in file.rules.values():
        try:
            rows.append(_judge(reader, rule, file.dashboard or dashboard or LOCAL_DASHBOARD))
        except UserError as error:
            rows.append(AlertRow(rule.name, "wrong", summary=str(error)))
    return rows + [AlertRow(name, "wrong", summary=mistake) for name, mistake in file.mistakes.items()]


def notice(row: AlertRow) -> dict[str, Any]:
    """The JSON for a webhook. Slack, and services that copy its interface, show `text`."""
    names = f" ({', '.join(row.names)})" if row.names else ""
    text = f"{_HEADINGS[row.state]} {row.rule}: {row.summary}{names}. The rule is {row.condition}."
    escaped = f"{text} {row.link}".replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": escaped, **vars(row), "timestamp": format_timestamp(now())}


def for_discord(message: dict[str, Any]) -> dict[str, Any]:
    """Discord shows `content`. It is told to ping nobody, and not to open the link for a preview."""
    content = html.unescape(message["text"])[:_LONGEST_IN_DISCORD]
    return message | {"content": content, "allowed_mentions": {"parse": []}, "flags": _SUPPRESS_EMBEDS}


def _judge(reader: Explorer, rule: Rule, dashboard: str) -> AlertRow:
    condition, figure = rule.condition, figure_of(reader, rule)
    limit, unit = condition.amount(figure.unit)
    if unit == "%":
        limit /= 100
    elif figure.unit == "ms" and not condition.name.endswith("_ms"):
        condition.require_time_unit()
    elif condition.name.endswith("failure_rate") and limit > 1:
        raise UserError(f"A rate is at most 1. For a percentage, write {limit:g}%.")
    of_users = _without_trials(reader, rule)
    reading = figure.read(reader, of_users)
    has_enough = not rule.min_sessions or (sessions(reader, of_users).value or 0) >= rule.min_sessions
    holds = has_enough and reading.value is not None and condition.compare(reading.value, limit)
    window = None if condition.name == "wait_age" else rule.window
    shown_unit = unit if figure.unit == "%" else figure.unit
    value = (
        amount_text(reading.value, shown_unit) + "+" * reading.is_partial
        if reading.value is not None
        else None
    )
    return AlertRow(
        rule=rule.name,
        state="firing" if holds else "ok",
        condition=f"{condition.name} {condition.operator} {condition.value.strip()}",
        value=reading.value,
        limit=limit,
        window=window,
        summary=f"{condition.name} is {value or 'unknown'}" + (f" over the last {window}" if window else ""),
        names=[_harmless(name) for name in dict.fromkeys(reading.names) if name][:_MOST_NAMES],
        link=_link(dashboard + figure.page, rule, window),
        is_measured=has_enough and reading.value is not None,
    )


def _without_trials(reader: Explorer, rule: Rule) -> Rule:
    """Replays and judges set off no alert, unless the rule names their environment."""
    environments = set(reader.names.values("environment", limit=_MOST_ENVIRONMENTS))
    if "environment" in rule.filters or environments.isdisjoint((JUDGE, REPLAY)):
        return rule
    return replace(rule, filters={**rule.filters, "environment": sorted(environments - {JUDGE, REPLAY})})


def _harmless(name: str) -> str:
    """A recorded name without the characters by which a chat would ping, link or format."""
    return re.sub(r"[^\w -]+", "_", name)[:_LONGEST_NAME]


def _link(page: str, rule: Rule, window: str | None) -> str:
    filters = {**rule.filters, "where": list(map(str, Filters.parse(**rule.filters).where)), "since": window}
    query = urlencode({name: value for name, value in filters.items() if value}, doseq=True)
    return f"{page}?{query}" if query else page
