"""Timestamps, when the machine's clock is set back."""

from datetime import datetime
from itertools import pairwise

import pytest

from tests.record.programs import published

CLOCKS = """
from agenteye import event
who = {"session_id": "s", "agent_id": "a"}
real = time.time_ns
time.time_ns = lambda: real() + 3600 * 10**9

def set_back():
    time.time_ns = real

def note():
    event.human_pause(session_id="other", agent_id="a")
"""


def gaps(home):
    """The seconds from each event to the next."""
    times = [datetime.fromisoformat(event["timestamp"]) for event in published(home)]
    return [(later - earlier).total_seconds() for earlier, later in pairwise(times)]


@pytest.mark.parametrize(
    ("opener", "closer"),
    [
        ("event.agent_start(**who)", "event.agent_end(**who)"),
        ("event.model_request(**who)", "event.model_response(**who)"),
        ("event.human_wait(**who, input_id=1)", "event.human_input(**who, input_id=1)"),
        ("scope = agenteye.tool('t').__enter__()", "scope.__exit__(None, None, None)"),
    ],
)
def test_time_goes_on_while_a_step_is_open_and_is_real_again_after(run, home, opener, closer):
    run(f"{CLOCKS}\n{opener}; set_back(); time.sleep(0.05); note(); time.sleep(0.05); {closer}; note()")
    before, after, back = gaps(home)
    assert 0.049 < before < 1000
    assert 0.049 < after < 1000
    assert back < -2000


def test_a_call_that_raised_holds_the_clock_only_until_its_agent_ends(run, home):
    turn = "event.agent_start(**who); event.model_request(**who); event.agent_end(**who)"
    run(f"{CLOCKS}\n{turn}; set_back(); note()")
    assert gaps(home)[-1] < -2000


def test_a_clock_frozen_at_one_time_again_and_again_repeats_no_timestamp(run, home):
    run("""
        import time_machine
        for _ in range(3):
            with time_machine.travel(10**9, tick=False):
                for _ in range(2):
                    agenteye.event.human_pause(session_id="s", agent_id="a")
                    time.sleep(0.002)
            agenteye.event.human_pause(session_id="s", agent_id="a")
    """)
    stamps = {event["timestamp"] for event in published(home)}
    assert (len(stamps), sum(stamp.startswith("2001") for stamp in stamps)) == (9, 6)
