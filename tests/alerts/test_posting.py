"""A real collector posts to a real webhook."""

import json

import pytest

import agenteye
from tests.backends import Sink, free_port, wait_for
from tests.collector.rig import collector, once, spool
from tests.commands import run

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


def test_a_trial_message(waiting):
    with Webhook(403) as hook:
        variables = {"HOOK": hook.url + SECRET_PATH}
        refused = run("alerts", "--test", env=variables, status=1).stderr
        assert refused == "slow: Its webhook did not take the trial message: HTTP 403 (check the key).\n"
        assert "took the trial" in run("alerts", "--test", env=variables, status=2).stderr
    assert hook.states() == ["test"]
    assert "slow: Its webhook is $HOOK, which is not set." in run("alerts", status=1).stderr
