"""A real collector posts to a real webhook."""

import json

import pytest

import agenteye
from agenteye._base.quantities import MINUTE
from agenteye._collector.alerting import Alerting
from agenteye._store.database import Store
from agenteye._store.destinations.alert_state import changing_states
from tests.backends import Sink, free_port, wait_for
from tests.collector.rig import collector, once, spool
from tests.commands import run
from tests.kit import NOW, turn
from tests.kit import spool as publish

SECRET_PATH = "/services/T0/B0/xoxo"
SLACK_REPLY = 200, {"Content-Type": "text/html"}, b"ok"


class Webhook(Sink):
    """Answers as Slack does, after refusing with the statuses that it is given."""

    def __init__(self, *refusals):
        super().__init__(self._answer)
        self.refusals, self.notices = list(refusals), []

    def _answer(self, handler, body):
        if self.refusals:
            return self.refusals.pop(0), {}, f"Cannot POST {handler.path}".encode()
        self.notices.append(json.loads(body))
        return SLACK_REPLY

    def states(self):
        return [notice["state"] for notice in self.notices]


@pytest.fixture
def waiting(home):
    """An approval is open, and a rule holds while it is."""
    agenteye.event.human_wait(
        session_id="s", agent_id="<!channel> @here evil.example", input_id="q", prompt="PRIVATE"
    )
    assert agenteye.flush(60)
    (home / "alerts.toml").write_text(
        '[typo]\nif = "nonsense > 1"\n[slow]\nif = "wait_age > 1ms"\nwebhook = "$HOOK"\n'
    )


def answer():
    agenteye.event.human_input(session_id="s", agent_id="a", input_id="q", response="PRIVATE")
    assert agenteye.flush(60)


def test_one_notice_at_the_start_and_one_at_the_end_across_restarts(home, waiting):
    with Webhook() as hook:
        log = "".join(once("--local", HOOK=hook.url) for _ in range(2))
        assert hook.states() == ["firing"]
        with collector("--local", HOOK=hook.url) as running:
            answer()
            wait_for(lambda: len(hook.notices) == 2, "the second notice")
            running.stop()
        once("--local", HOOK=hook.url)
    assert hook.states() == ["firing", "ok"]
    assert "rule typo: 'nonsense' is neither" in log
    assert not spool(home)

    started = hook.notices[0]
    assert started["text"].startswith("Alert slow: wait_age is ")
    assert started["text"].endswith("The rule is wait_age &gt; 1ms. http://127.0.0.1:4747/waiting")
    assert started["value"] > started["limit"] == 1
    assert started["names"] == ["_channel_ _here evil_example"]
    assert "PRIVATE" not in str(hook.notices)


def test_notices_wait_out_an_outage_in_order_and_the_url_stays_secret(home, waiting):
    with collector("--local", HOOK=f"http://127.0.0.1:{free_port()}{SECRET_PATH}") as running:
        running.wait_for_log("cannot connect")
        answer()
        running.wait_for_log("Alert slow is over")
        log = running.log
    with Webhook(503, 404) as hook:
        log += once("--local", HOOK=hook.url + SECRET_PATH)
    assert hook.states() == ["firing", "ok"]
    assert "HTTP 404" in log
    assert "xoxo" not in log
    assert not any(b"xoxo" in path.read_bytes() for path in home.glob("store.db*"))


def test_a_dead_webhook_holds_up_no_other(home, waiting):
    with Webhook() as hook:
        with (home / "alerts.toml").open("a") as rules:
            rules.write(f'[second]\nif = "wait_age > 1ms"\nwebhook = "{hook.url}"\n')
        with collector("--local", HOOK=f"http://127.0.0.1:{free_port()}"):
            wait_for(lambda: hook.notices, "the other rule's notice")


class Watched:
    """A rule on the failure rate, which is judged after each step as by a collector that has just started."""

    def __init__(self, home, hook, more=""):
        self.home, self.hook, self.turns = home, hook, 0
        self.write(more)

    def write(self, more):
        self.home.mkdir(exist_ok=True)
        rule = f'[failing]\nif = "failure_rate > 50%"\nwebhook = "{self.hook.url}"\n{more}'
        (self.home / "alerts.toml").write_text(rule)

    def after(self, *outcomes, minutes=0):
        for outcome in outcomes:
            self.turns += 1
            publish(self.home, turn(NOW - 9, NOW - 8, outcome=outcome, session=f"s{self.turns}"))
        with Store(self.home) as store:
            with changing_states(store) as states:
                for state in filter(lambda state: "differs_since" in state, states.values()):
                    state["differs_since"] -= minutes * MINUTE
            alerting = Alerting(self.home, None)
            alerting.step(store)
            alerting.finish()
        return self.hook.states()


def test_a_rate_at_its_limit_is_told_once_and_its_end_when_that_has_lasted(home):
    with Webhook() as hook:
        rule = Watched(home, hook)
        for outcome in ("failed", "success") * 3:
            assert rule.after(outcome, minutes=3) == ["firing"]
        assert rule.after(minutes=4) == ["firing"]
        assert rule.after(minutes=1) == ["firing", "ok"]


def test_for_sets_how_long_either_change_must_last(home):
    with Webhook() as hook:
        rule = Watched(home, hook, 'for = "10m"')
        assert rule.after("failed") == rule.after("success", minutes=11) == rule.after("failed") == []
        assert rule.after(minutes=9) == []
        assert rule.after(minutes=1) == rule.after("success") == rule.after(minutes=9) == ["firing"]
        assert rule.after(minutes=1) == ["firing", "ok"]


@pytest.mark.parametrize("silence", ['window = "1s"', "min_sessions = 2"])
def test_an_alert_is_not_resolved_because_traffic_stopped(home, silence):
    with Webhook() as hook:
        rule = Watched(home, hook, 'for = "0s"')
        assert rule.after("failed") == ["firing"]
        rule.write(f'for = "0s"\n{silence}')
        assert rule.after() == ["firing"]
        rule.write('for = "0s"')
        assert rule.after("success") == ["firing", "ok"]


def test_discord_gets_content_within_its_limit_that_pings_nobody(home):
    with Webhook() as hook:
        rule = f'if = "cost_usd > 20"\nwebhook = "{hook.url}/api/webhooks/1/token"\n'
        home.mkdir(exist_ok=True)
        (home / "alerts.toml").write_text(f'[spend]\n{rule}[long]\nsearch = "{"a" * 2000}"\n{rule}')
        run("alerts", "--test")
    short, long = hook.notices
    assert "The rule is cost_usd > 20." in short["content"]
    assert (len(long["content"]), short["allowed_mentions"]) == (2000, {"parse": []})


def test_a_trial_message(waiting):
    with Webhook(403) as hook:
        variables = {"HOOK": hook.url + SECRET_PATH}
        refused = run("alerts", "--test", env=variables, status=1).stderr
        assert refused == "slow: Its webhook did not take the trial message: HTTP 403 (check the key).\n"
        assert "took the trial" in run("alerts", "--test", env=variables, status=2).stderr
    assert hook.states() == ["test"]
    assert "slow: Its webhook is $HOOK, which is not set." in run("alerts", status=1).stderr
