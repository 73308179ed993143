"""The `alerts` command."""

from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from agenteye._alerts.judging import AlertRow, notice
from agenteye._alerts.rules import Rule, read_rules
from agenteye._base.errors import UserError
from agenteye._cli.commands.collect import PACKAGES
from agenteye._cli.options import AsCsv, AsJson, Home, Server
from agenteye._cli.output import Column, format_of, note, print_rows
from agenteye._cli.packages import require
from agenteye._cli.reading import reading
from agenteye._model.rows import as_dict
from agenteye._reports.alerts import judged

_COLOURS = {"firing": "red", "ok": "green", "wrong": "yellow"}


def alerts(
    test: Annotated[bool, Option("--test", help="Post a trial message to each rule's webhook.")] = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """Judge the rules in alerts.toml now. Exit with 1 if any holds, or else with 2 if any is wrong.

    This posts nothing: `collect` and `serve` do. With --test, it exits with 1 if a message was not taken.
    """
    format_ = format_of(as_json, as_csv)
    with reading(home, server) as reader:
        if test and not reader.is_local:
            raise UserError("--test posts with the webhooks' secrets. Run it on the server, or give --home.")
        rows, notes = judged(reader)
        columns = [
            Column("RULE", lambda row: row["rule"], least=12),
            Column("STATE", lambda row: row["state"], colour=lambda row: _COLOURS[row["state"]]),
            Column("IF", lambda row: row["condition"] or "", least=12),
            Column("NOW", lambda row: row["summary"]),
        ]
        print_rows(map(as_dict, rows), format_, columns)
        for text in notes:
            note(text)
    sound = [row for row in rows if row.state != "wrong"]
    rules = read_rules(reader.home).rules if reader.is_local else {}
    reached = [_check_webhook(rules[row.rule], row, test=test) for row in sound if row.rule in rules]
    is_bad = not all(reached) if test else any(row.state == "firing" for row in rows)
    if is_bad or len(sound) < len(rows):
        raise Exit(1 if is_bad else 2)


def _check_webhook(rule: Rule, row: AlertRow, *, test: bool) -> bool:
    try:
        if rule.webhook_url() and test:
            _post_trial(rule, row)
            note(f"{rule.name}: its webhook took the trial message.")
    except UserError as error:
        note(f"{rule.name}: {error}")
        return False
    return True


def _post_trial(rule: Rule, row: AlertRow) -> None:

    require("agenteye alerts --test", PACKAGES)
    from agenteye._collector.alerting import post, webhook_of
    from agenteye._collector.reply import Outcome

    webhook = webhook_of(rule)
    assert webhook is not None
    reply = post(webhook, notice(replace(row, state="test")))
    if reply.outcome is not Outcome.ACCEPTED:
        raise UserError(f"Its webhook did not take the trial message: {reply.reason}.")
