"""Whose fault a failure is, over many seeded batches and outages."""

import random
from collections import Counter

import pytest

from agenteye._collector.reply import Outcome, Reply
from agenteye._collector.triage import Triage

FAULTS = [Outcome.REFUSED, Outcome.TOO_LARGE, Outcome.SERVER_ERROR]


class BackEnd:
    """It fails a request that holds a bad record, and every request from `outage[0]` until enough waits."""

    def __init__(self, bad, fault, outage=(0, 0, None), others=()):
        self.bad, self.fault = set(bad), fault
        self.down_from, self.down_for, self.down_with = outage
        self.received = Counter()
        self.requests = self.waits = 0
        self.triage = Triage(self.send, self.wait, lambda: records(others))

    def send(self, payloads):
        ids = [int(payload) for payload in payloads]
        self.requests += 1
        if self.requests > self.down_from and self.down_for:
            return Reply(self.down_with, "down")
        if self.bad.intersection(ids):
            return Reply(self.fault, "bad")
        self.received.update(ids)
        return Reply(Outcome.ACCEPTED)

    def wait(self, _reply):
        self.waits += 1
        assert self.waits < 5000, "held up for ever"
        if self.requests > self.down_from:
            self.down_for = max(0, self.down_for - 1)

    def refused(self, ids):
        return sorted(refusal.record for refusal in self.triage.deliver(records(ids)))


def records(ids):
    return [(id_, b"%d" % id_) for id_ in ids]


@pytest.fixture(autouse=True, params=range(20))
def seed(request):
    state = random.getstate()
    random.seed(request.param)
    yield
    random.setstate(state)


@pytest.mark.parametrize("fault", FAULTS)
def test_exactly_the_bad_records_are_set_aside(fault):
    ids = range(random.randint(2, 200))
    bad = random.sample(ids, random.randint(1, min(30, len(ids) - 1)))
    back_end = BackEnd(bad, fault)
    assert back_end.refused(ids) == sorted(bad)
    assert back_end.received.keys() == set(ids) - set(bad)


def test_one_refused_record_costs_few_requests_no_wait_and_no_duplicate():
    bad = random.choice([0, 1999, random.randrange(2000)])
    back_end = BackEnd([bad], Outcome.REFUSED)
    assert back_end.refused(range(2000)) == [bad]
    assert (back_end.waits, max(back_end.received.values())) == (0, 1)
    assert back_end.requests <= 25


@pytest.mark.parametrize("fault", [*FAULTS, Outcome.UNAVAILABLE])
def test_an_outage_sets_nothing_aside_whatever_its_status(fault):
    ids = range(random.choice([1, 2, 3, 500]))
    back_end = BackEnd([], None, (0, random.randint(1, 100), fault), others=[1000])
    assert back_end.refused(ids) == []
    assert back_end.received.keys() >= set(ids)
    assert back_end.requests <= 6 * back_end.waits + 30


@pytest.mark.parametrize("fault", FAULTS)
def test_an_outage_that_begins_during_a_split_sets_no_good_record_aside(fault):
    bad = random.randrange(100)
    back_end = BackEnd([bad], Outcome.REFUSED, (random.randrange(20), 3, fault))
    assert back_end.refused(range(500)) == [bad]
    assert len(back_end.received) == 499


def test_a_batch_of_nothing_but_bad_records_does_not_hold_up_the_next():
    back_end = BackEnd(range(300), Outcome.REFUSED, others=[300])
    assert back_end.refused(range(300)) == list(range(300))
    assert back_end.refused(range(300, 310)) == []
    assert back_end.received.keys() == set(range(300, 310))
