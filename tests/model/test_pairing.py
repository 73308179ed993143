from agenteye._model.sessions.pairing import MAX_ABANDONED, Pairing
from tests.kit import event, tool

ONE, TWO = "1" * 16, "2" * 16


def add(pairing, type_, **fields):
    return pairing.add(event(0, type_, **fields))


def test_a_closer_prefers_its_own_agent_and_settles_for_another():
    pairing = Pairing()
    ours = add(pairing, "tool_use", tool_call_id="call_1", agent="ours")
    theirs = add(pairing, "tool_use", tool_call_id="call_1", agent="theirs")
    assert add(pairing, "tool_result", tool_call_id="call_1", agent="ours") is ours
    assert add(pairing, "tool_result", tool_call_id="call_1", agent="third") is theirs
    assert not pairing


def test_kinds_do_not_share_ids():
    pairing = Pairing()
    add(pairing, "tool_use", tool_call_id="call_1")
    assert add(pairing, "hook_completed", hook_id="call_1").opener is None


def test_a_response_pairs_with_the_newest_request_that_has_no_id():
    pairing = Pairing()
    raised, retry = add(pairing, "model_request"), add(pairing, "model_request")
    named = add(pairing, "model_request", request_id="r")
    add(pairing, "model_request", agent="other")
    assert add(pairing, "model_response", request_id="unknown") is retry
    assert add(pairing, "model_response", request_id="r") is named
    assert raised in list(pairing)


def test_two_runs_of_one_agent_keep_their_own_children():
    pairing = Pairing()
    first, second = add(pairing, "agent_start", span_id=ONE), add(pairing, "agent_start", span_id=TWO)
    assert add(pairing, "tool_use", tool_call_id="x", parent_span_id=ONE).parent is first
    assert add(pairing, "agent_end", span_id="3" * 16).opener is None
    assert add(pairing, "agent_end", span_id=ONE) is first
    assert add(pairing, "agent_end") is second


def test_a_repeated_wait_keeps_its_first_start_and_outlives_its_agent():
    pairing = Pairing()
    add(pairing, "agent_start")
    wait = add(pairing, "human_wait", input_id="i")
    assert add(pairing, "human_wait", input_id="i", span_id=TWO) is wait
    assert pairing.abandon_calls(add(pairing, "agent_end")) == []
    assert add(pairing, "human_input", input_id="i", span_id=TWO) is wait


def test_a_late_closer_finds_its_abandoned_call_once():
    pairing = Pairing()
    opener, closer = tool(1, 3)
    add(pairing, "agent_start")
    call = pairing.add(opener)
    assert pairing.abandon_calls(add(pairing, "agent_end")) == [call]
    assert not pairing
    assert pairing.add(closer) is call
    assert (call.abandoned, call.closer) == (True, closer)
    assert pairing.add(closer).opener is None


def test_an_open_call_comes_before_an_abandoned_one_unless_span_ids_say_otherwise():
    pairing = Pairing()
    add(pairing, "agent_start")
    old = add(pairing, "tool_use", tool_call_id="call_1", span_id=ONE)
    add(pairing, "model_request")
    pairing.abandon_calls(add(pairing, "agent_end"))
    new, request = add(pairing, "tool_use", tool_call_id="call_1", span_id=TWO), add(pairing, "model_request")
    assert add(pairing, "tool_result", tool_call_id="call_1", span_id=ONE) is old
    assert add(pairing, "tool_result", tool_call_id="call_1") is new
    assert add(pairing, "model_response") is request


def test_only_so_many_abandoned_calls_are_remembered():
    pairing = Pairing()
    add(pairing, "agent_start")
    calls = [add(pairing, "tool_use", tool_call_id=str(number)) for number in range(3 * MAX_ABANDONED)]
    assert pairing.abandon_calls(add(pairing, "agent_end")) == calls
    assert pairing.abandoned == calls[-MAX_ABANDONED:]
