import json

from agenteye._analysis.gist import gist, summary_line
from agenteye._base.wording import cost_text, count_text, duration_text
from tests.kit import event


def test_a_summary_line_is_one_bounded_line():
    result = event(0, "tool_result", tool_name="read", duration_ms=1500, output="a\nb " * 1000)
    assert summary_line(result, 24) == "read · 1.5s · a b a b a…"
    assert summary_line(result | {"error": "Timeout"}) == "read · 1.5s · Timeout"
    assert summary_line(event(0, "novel", big=2**53 + 1)) == "big=9007199254740993"
    assert (
        summary_line(event(0, "tool_use", input={"q": "two words", "ids": [1, 2]}))
        == 'q="two words" ids=[1,2]'
    )
    assert summary_line(event(0, "human_wait", prompt="Go?", options=["yes", "no"])) == "Go? · yes, no"


def test_numbers_in_words():
    lengths = 0, 0.26, 999.6, 59_990, 6 * 3600_000, 50 * 3600_000
    assert list(map(duration_text, lengths)) == ["0ms", "0.3ms", "1.0s", "1m00s", "6h00m", "2d02h"]
    assert list(map(count_text, (9_999, 12_340, 999_990))) == ["9,999", "12.3k", "1.0M"]
    assert [cost_text({"cost_usd": cost}) for cost in (None, 0, 1e-6, 0.25, 1234.5)] == [
        "unknown",
        "$0.00",
        "<$0.0001",
        "$0.2500",
        "$1,234.50",
    ]


def test_what_json_dumps_escaped_is_readable():
    output = json.dumps({"city": "Киев 😀\u202e", "path": "C:\\u0410"})
    expected = r'{"city": "Киев 😀\u202e", "path": "C:\\u0410"}'
    assert gist(event(0, "tool_result", output=output)) == expected
