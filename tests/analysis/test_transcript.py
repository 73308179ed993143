from agenteye._analysis.gist import telling_line
from agenteye._analysis.transcript import Transcript
from agenteye._base.wording import cost_text, count_text, duration_text
from tests.kit import event, tool


def told(events):
    transcript = Transcript()
    return [f"{entry.label}: {entry.text}" for each in events for entry in transcript.add(each)]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


EXPECTED = [
    "goal: Weather?",
    "system: Be brief.",
    'call: weather({"city":"Paris"})',
    "result weather: sunny",
    "assistant: Sunny.",
]


def tool_loop(call, result, call_id):
    history = [say("user", "Weather?")]
    use, done = tool(3, 4, "weather", call_id, result={"output": "sunny"})
    return [
        event(0, "agent_start", goal="Weather?"),
        event(1, "model_request", system="Be brief.", messages=history),
        event(
            2,
            "model_response",
            content=[{"type": "tool_use", "id": "t", "name": "weather", "input": {"city": "Paris"}}],
        ),
        use | {"input": {"city": "Paris"}},
        done,
        event(5, "model_request", system="Be brief.", messages=[*history, call, result]),
        event(6, "model_response", content="Sunny."),
        event(7, "agent_end", outcome="success", summary="Sunny."),
    ]


def test_an_anthropic_tool_loop_tells_each_thing_once():
    call = say("assistant", [{"type": "tool_use", "id": "t", "name": "weather", "input": {"city": "Paris"}}])
    result = say(
        "user", [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "sunny"}]}]
    )
    assert told(tool_loop(call, result, "t")) == EXPECTED


def test_so_does_an_openai_one_whose_tool_events_have_ids_of_their_own():
    function = {"name": "weather", "arguments": '{"city": "Paris"}'}
    call = say("assistant", None, tool_calls=[{"id": "t", "type": "function", "function": function}])
    assert told(tool_loop(call, say("tool", "sunny", tool_call_id="t"), "another")) == EXPECTED


def test_a_repeated_answer_is_told_again_but_a_retry_or_a_trimmed_history_is_not():
    first = [say("user", "yes")]
    second = [*first, say("assistant", "Sure?"), say("user", "yes")]
    requests = [
        event(0, "model_request", messages=messages)
        for messages in (first, second, second, [*second[1:], say("user", "go")])
    ]
    requests.insert(1, event(0, "model_response", content=[{"type": "text", "text": "Sure?"}]))
    assert told(requests) == ["user: yes", "assistant: Sure?", "user: yes", "user: go"]


def test_images_and_odd_messages_stay_compact():
    image = {"type": "image", "source": {"data": "A" * 10_000}}
    assert told([event(0, "model_request", messages=[say("user", [image, 5]), {"k": 1}, None])]) == [
        "user: [image]",
        "user: 5",
        'user: {"k":1}',
    ]


def test_a_telling_line_is_one_bounded_line():
    result = event(0, "tool_result", tool_name="read", duration_ms=1500, output="a\nb " * 1000)
    assert telling_line(result, 24) == "read · 1.5s · a b a b a…"
    assert telling_line(result | {"error": "Timeout"}) == "read · 1.5s · Timeout"
    assert telling_line(event(0, "novel", big=2**53 + 1)) == "big=9007199254740993"
    assert (
        telling_line(event(0, "tool_use", input={"q": "two words", "ids": [1, 2]}))
        == 'q="two words" ids=[1,2]'
    )
    assert telling_line(event(0, "human_wait", prompt="Go?", options=["yes", "no"])) == "Go? · yes, no"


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
