"""For `alerts`. The rules stay beside the store, since their webhooks are secrets."""

from typing import NamedTuple

from agenteye._alerts.judging import AlertRow, judge_all
from agenteye._alerts.rules import FILE_NAME, read_rules
from agenteye._explorer import Explorer
from agenteye._sources.asking import query


class Judged(NamedTuple):
    rows: list[AlertRow]
    notes: list[str]


@query
def judged(reader: Explorer) -> Judged:
    file = read_rules(reader.home)
    rows = judge_all(reader, file)
    notes = [] if rows else [f"There are no rules in {reader.home / FILE_NAME}."]
    for row in rows:
        rule = file.rules.get(row.rule)
        # A rule with a misspelled environment or field would otherwise read as healthy for ever.
        if rule and row.state == "ok" and rule.filters and not reader.sessions(limit=1, **rule.filters):
            notes.append(f"{rule.name}: no session in the store passes its filters.")
    return Judged(rows, notes)
