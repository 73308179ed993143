"""Judge the alert rules, and post to a rule's webhook when it starts or stops holding."""

from __future__ import annotations

import logging
import re
import sqlite3
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from agenteye._alerts.rules import FILE_NAME, Rule, RuleFile, read_rules
from agenteye._base.errors import UserError
from agenteye._base.log import warn
from agenteye._base.quantities import now
from agenteye._collector.backoff import Backoff
from agenteye._collector.reply import Outcome, Reply
from agenteye._store.database import Store
from agenteye._store.destinations.alert_state import RuleState, changing_states, read_states
from agenteye._store.folder_lock import folder_lock

if TYPE_CHECKING:  # Most collectors have no rules, and are spared the import of every query, and of HTTP.
    from agenteye._alerts.judging import AlertRow
    from agenteye._collector.endpoint import Endpoint
    from agenteye._explorer import Explorer

LOCK_NAME = "alerts.lock"
TIMEOUT = 10
MAX_UNSENT = 100  # For one rule. It is even, so that a "firing" notice is never dropped without its "ok".

_is_discords = re.compile(r"/api/(v\d+/)?webhooks/").search  # Of a path, so that a proxy's will do.

log = logging.getLogger("agenteye")


def webhook_of(rule: Rule) -> Endpoint | None:
    from agenteye._collector.address import RemoteAddress
    from agenteye._collector.endpoint import Endpoint

    url = rule.webhook_url()
    if url is None:
        return None
    return Endpoint(
        RemoteAddress.parse(url, "Its webhook"), {"content-type": "application/json"}, {}, timeout=TIMEOUT
    )


def post(webhook: Endpoint, message: dict[str, Any]) -> Reply:
    """All of a webhook's URL is a secret, so the body of a refusal, which may quote it, is dropped."""
    from agenteye._alerts.judging import for_discord

    if _is_discords(webhook.address.url.path or ""):
        message = for_discord(message)
    reply = webhook.post(orjson.dumps(message), None)
    return reply._replace(reason=reply.reason.partition(":")[0]) if reply.reason.startswith("HTTP") else reply


class Alerting:
    """Judges the rules.

    Of several processes on one folder, only the first to find rules does, until it exits.
    """

    def __init__(self, base_dir: Path, dashboard: str | None) -> None:
        self._base_dir, self._dashboard = base_dir, dashboard
        self._file = RuleFile()
        self._resources = ExitStack()
        self._reader: Explorer | None = None
        self._posters: dict[str, threading.Thread] = {}  # One for each rule, so none waits for another.

    def step(self, store: Store) -> None:
        """The file is read each time, so a change to it needs no restart."""
        self._file = read_rules(self._base_dir)
        try:
            if (self._file.rules or self._file.mistakes or read_states(store)) and self._take_charge():
                self._judge(store)
        except (UserError, sqlite3.OperationalError) as error:
            warn("alerts", "Cannot judge the alert rules just now: %s", error)

    def finish(self) -> None:
        for poster in self._posters.values():
            poster.join()
        self._resources.close()

    def _take_charge(self) -> bool:
        from agenteye._explorer import Explorer

        if self._reader is None:
            with ExitStack() as resources:
                if resources.enter_context(folder_lock(self._base_dir, LOCK_NAME)):
                    self._reader = resources.enter_context(Explorer(self._base_dir, live=False))
                    self._resources = resources.pop_all()
        return self._reader is not None

    def _judge(self, store: Store) -> None:
        from agenteye._alerts.judging import judge_all

        assert self._reader is not None
        # Otherwise a backlog would read as silence, and calls would lack their prices.
        self._reader.refresh()
        rows = judge_all(self._reader, self._file, self._dashboard)
        for row in rows:
            if row.state == "wrong":
                _warn_of(row.rule, row.summary)
        states = read_states(store)
        sound = [row for row in rows if row.state != "wrong"]
        gone = [name for name in states if not self._file.may_have(name)]
        if gone or any(_differs(states, row) or "differs_since" in states.get(row.rule, ()) for row in sound):
            with changing_states(store) as states:
                for name in gone:
                    del states[name]
                for row in sound:
                    self._settle(states, row)
        for name in self._file.rules:
            is_posting = name in self._posters and self._posters[name].is_alive()
            if self._webhook(name) and name in states and states[name]["unsent"] and not is_posting:
                self._posters[name] = threading.Thread(target=self._post_unsent, args=[name], daemon=True)
                self._posters[name].start()

    def _settle(self, states: dict[str, RuleState], row: AlertRow) -> None:
        """Tell of a change once it has lasted."""
        state = states.setdefault(row.rule, RuleState(holds=False, unsent=[]))
        since = state.pop("differs_since", now())
        if not _differs(states, row):
            return
        if now() - since < self._file.rules[row.rule].settling_time(holds=row.state == "firing"):
            state["differs_since"] = since
        else:
            self._note_change(state, row)

    def _note_change(self, state: RuleState, row: AlertRow) -> None:
        from agenteye._alerts.judging import notice

        state["holds"] = row.state == "firing"
        log.info("Alert %s %s: %s.", row.rule, "holds" if state["holds"] else "is over", row.summary)
        if self._file.rules[row.rule].webhook:
            state["unsent"].append(notice(row))
        if len(state["unsent"]) > MAX_UNSENT:
            del state["unsent"][1:3]  # The first may be on its way.

    def _webhook(self, name: str) -> Endpoint | None:
        rule = self._file.rules.get(name)
        try:
            return webhook_of(rule) if rule else None
        except UserError as error:
            _warn_of(name, str(error))
            return None

    def _post_unsent(self, name: str) -> None:
        backoff = Backoff(f"The webhook of alert {name}")
        with Store(self._base_dir) as store:
            while True:
                webhook, state = self._webhook(name), read_states(store).get(name)
                if not (webhook and state and state["unsent"]):
                    return
                message = state["unsent"][0]
                reply = post(webhook, message)
                if reply.outcome in (Outcome.SERVER_ERROR, Outcome.UNAVAILABLE):
                    backoff.wait(reply)
                    continue
                backoff.end_outage()
                if reply.outcome is not Outcome.ACCEPTED:
                    log.warning("The webhook of alert %s refused a notice for good: %s.", name, reply.reason)
                self._forget(store, name, message, backoff)

    def _forget(self, store: Store, name: str, message: dict[str, Any], backoff: Backoff) -> None:
        """Drop a notice that was posted.

        While that cannot be saved, as on a full disk, nothing more is posted, or the same notice would go
        again.
        """
        while True:
            try:
                with changing_states(store) as states:
                    if name in states and message in states[name]["unsent"]:
                        states[name]["unsent"].remove(message)
                return
            except sqlite3.OperationalError as error:
                backoff.wait(Reply(Outcome.UNAVAILABLE, f"cannot note what was posted ({error})"))


def _differs(states: dict[str, RuleState], row: AlertRow) -> bool:
    """From what was last told. That traffic has stopped is no evidence that a rate is back to normal."""
    return row.is_measured and (row.state == "firing") != (row.rule in states and states[row.rule]["holds"])


def _warn_of(name: str, mistake: str) -> None:
    where = FILE_NAME if name == FILE_NAME else f"{FILE_NAME}, rule {name}"
    warn(f"alert {name} {mistake}", "%s: %s", where, mistake)
