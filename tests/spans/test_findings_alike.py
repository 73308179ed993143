"""A run has the same findings whether we or a framework recorded it."""

import pytest

from tests.analysis.conversations import Session, opened, prose
from tests.analysis.test_findings import timestamped, work
from tests.spans.as_a_framework import through_spans

RUNS = {
    "cache-break": lambda: work(Session(), each=timestamped),
    "cache-unused": lambda: work(Session(caching="off")),
    "loop": lambda: work(Session(), each=lambda *_: {"arguments": {"file": 1}, "output": "not found"}),
    "truncated": lambda: work(Session(), rounds=1, stop_reason="max_tokens"),
    "bloat": lambda: work(Session(), 12, each=lambda round_, _: {} if round_ else {"output": prose(200_000)}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_finding_is_the_same_through_spans(tmp_path, name):
    def findings(folder, events):
        with opened(tmp_path / folder, events) as store:
            return [(it.kind, it.cause, it.wasted_usd) for it in store.diagnose()]

    events = RUNS[name]().events
    ours = findings("ours", events)
    assert any(name in kind for kind, _, _ in ours), ours
    assert findings("theirs", through_spans(events)) == ours
