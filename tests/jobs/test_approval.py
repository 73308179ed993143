from datetime import datetime

import pytest

from tests.backends import Sink
from tests.commands import FRAMEWORKS, ROOT, command, python, rows


def test_an_approval_over_three_processes_is_one_session_and_one_trace(tmp_path):
    def step(*arguments):
        done = python(ROOT / "examples/approval.py", *arguments, cwd=tmp_path, imported=FRAMEWORKS)
        assert done.stderr == ""
        command("collect", "--otlp", sink.url, "--once")
        [session] = rows("sessions")
        return session

    with Sink() as sink:
        assert step("ask", "order-42")["status"] == "waiting"
        [wait] = rows("waiting")
        assert (wait["prompt"], wait["options"]) == ("Send a courier to Paris?", ["yes", "no"])
        assert step("answer", "order-42", "yes", "duty-manager")["tool_calls"] == 0
        assert rows("waiting") == []
        session = step("act", "order-42")

    expected = {"status": "success", "model_calls": 2, "tool_calls": 1, "errors": 0, "output_tokens": 20}
    assert session.items() >= expected.items()
    times = sorted(
        datetime.fromisoformat(each["timestamp"])
        for each in rows("events", "--type", "human_wait,human_input")
    )
    waited_ms = (times[-1] - times[0]).total_seconds() * 1000
    assert session["waiting_ms"] == pytest.approx(waited_ms, abs=2)
    assert "duty-manager" in command("show", "order-42")

    spans = sink.spans()
    ids = {span.span_id for span in spans}
    assert len(ids) == len(spans)
    assert len({span.trace_id for span in spans}) == 1
    assert [span.name for span in spans if span.parent_span_id not in ids] == ["invoke_agent intake"]
    [human] = [span for span in spans if span.name == "human_wait"]
    assert (human.end_ns - human.start_ns) / 1e6 == pytest.approx(waited_ms, abs=2)
    assert "duty-manager" in human.attributes.values()
