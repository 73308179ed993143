"""How the panel arranges a model call."""

from playwright.sync_api import expect

from tests.analysis.conversations import Session, say, tool_use
from tests.kit import spool


def open_call(visit, server, home, session, place):
    spool(home, session.events)
    server.wait_until_indexed()
    page = visit(server, "/sessions/s")
    page.locator("a.step", has_text="claude-sonnet").nth(place).click()
    return page


def test_a_side_call_and_a_window_leave_only_the_new_message_unfolded(visit, fresh, home):
    session, history = Session(), []
    for text in "Cancel it", "yes", "And a refund", "yes":
        history.append(say("user", text))
        session.ask(history[-1:], "harmless", system="Classify.", model="claude-haiku-4-5")
        history.append(session.ask(history[-5:], f"Reply {len(history)}"))
    page = open_call(visit, fresh, home, session, 3)
    expect(page.locator("#panel .passage.new .speech")).to_have_text(["yes"])
    expect(page.locator("#panel .earlier summary")).to_have_text("4 earlier messages")


def test_a_denied_call_is_not_shown_with_the_result_of_a_parallel_run(visit, fresh, home):
    session = Session()
    runs = [{"parent_span_id": f"{number:016}"} for number in (1, 2)]
    for run in runs:
        session.add("agent_start", span_id=run["parent_span_id"])
    for run in runs:
        session.add("model_request", **run, model="claude-sonnet-4-5", messages=[say("user", "Clean up")])
        session.add("model_response", **run, content=[tool_use("remove", {})])
    session.add("tool_use", **runs[1], tool_name="remove", tool_call_id="call_1", input={})
    session.add("tool_result", **runs[1], tool_name="remove", tool_call_id="call_1", output="removed")
    page = open_call(visit, fresh, home, session, 0)
    expect(page.locator("#panel .response h4")).to_have_text(["Input"])
    page.locator("a.step", has_text="claude-sonnet").nth(1).click()
    expect(page.locator("#panel .response h4")).to_have_text(["Input", "Result"])


def test_only_the_end_of_a_very_long_history_is_sent(visit, fresh, home):
    session, history = Session(), [say("user", f"{number} " + "x" * 30_000) for number in range(10)]
    history.append(session.ask(history, "Read"))
    session.ask([*history, say("user", "And now?")], "Done")
    page = open_call(visit, fresh, home, session, 1)
    expect(page.locator("#panel .earlier summary")).to_have_text("11 earlier messages")
    expect(page.locator("#panel .earlier .cut")).to_contain_text("the first 4 messages")
    expect(page.locator("#panel .earlier .speech")).to_have_count(7)
