"""What the logs of Claude Code and Codex mean."""

import gzip
import os

import pytest
import zstandard

import agenteye
from tests.commands import command, refusal, rows, run
from tests.kit import event, jsonl
from tests.logs.made_up import ONE, Claude, Codex, call, text, usage


def imported(*logs):
    command("import", *(log.save().path for log in logs))
    with agenteye.open() as store:
        (session,) = store.sessions()
        return session, sorted(store.turns(), key=lambda turn: turn.started_at)


def counts(session):
    return session.turns, session.model_calls, session.tool_calls, session.output_tokens


def transcript(session_id):
    with agenteye.open() as store:
        return [(entry.label, entry.text) for entry in store.transcript(session_id)]


@pytest.mark.parametrize(("tool", "name", "sent"), [(Claude, "claude-code", 20_103), (Codex, "codex", 9000)])
def test_a_log_is_a_session_with_its_turns_calls_and_fields(folder, tool, name, sent):
    session, turns = imported(tool(folder).turn("List").turn("Fix"))
    assert (*counts(session), session.input_tokens) == (2, 4, 2, 200, 4 * sent)
    assert session.fields.items() >= {"project": "shop", "coding_agent": name}.items()
    assert [(turn.input, turn.output, turn.status) for turn in turns] == [
        ("List", "Did: List", "success"),
        ("Fix", "Did: Fix", "success"),
    ]
    texts = [words for _, words in transcript(session.session_id)]
    assert (texts.count("List"), texts.count("Did: List"), texts.count("a.py")) == (1, 1, 2)
    assert "+" not in command("stats")
    assert "list prices" in command("stats", "--where", "project=shop")
    assert "0 faults, 0 warnings" in command("check")


def test_only_what_is_typed_and_reaches_the_model_is_a_turn(folder):
    log = Claude(folder).user("<command-name>/model</command-name>")
    log.user("<local-command-stdout>Set</local-command-stdout>").user("<bash-input>ls</bash-input>")
    log.user("<command-name>/review</command-name><command-args>a.py</command-args>")
    log.user("Review this file.", isMeta=True).line("system", subtype="api_error", retryAttempt=1, error={})
    log.reply(text("Started.")).user("<task-notification>done</task-notification>").reply(text("It is done."))
    log.user("/compact").line("system", subtype="compact_boundary", compactMetadata={"trigger": "manual"})
    log.user("Earlier, a review.", isCompactSummary=True).add(type="queue-operation", content="Withdrawn")
    log.user([text("<ide_opened_file>a.py</ide_opened_file>"), text("Go on")])
    log.reply(text("API Error: 529"), model="<synthetic>").lines[-1]["isApiErrorMessage"] = True
    session, turns = imported(log)
    assert counts(session) == (2, 2, 0, 100)
    assert session.errors == 1
    assert [(turn.input, turn.status) for turn in turns] == [("/review a.py", "success"), ("Go on", "failed")]
    assert {"api_retry", "compaction", "harness"} <= {label for label, _ in transcript(ONE)}


@pytest.mark.parametrize("tool", [Claude, Codex])
def test_a_pause_between_turns_is_no_work(folder, tool):
    log = tool(folder).turn("One")
    log.lines = [line for line in log.lines if line.get("payload", {}).get("type") != "task_complete"]
    log.second += 600
    if tool is Claude:
        log.user("Caveat", isMeta=True).line("system", subtype="compact_boundary")
    _, turns = imported(log.turn("Two"))
    assert all(2000 < turn.duration_ms < 10_000 for turn in turns)


def test_a_reply_is_told_before_its_calls_and_a_prompt_once(folder):
    log = Claude(folder).user("Never mind").user("<command-name>/go</command-name>").user("Go.", isMeta=True)
    log.line("system", subtype="api_error").reply(text("Going."), call("a"), call("b"))
    imported(log.result("a", "A").result("b", "B").reply(text("Gone.")))
    assert [label for label, _ in transcript(ONE)] == [
        *("goal", "outcome", "goal", "api_retry", "harness"),
        *("assistant", "call", "call", "result Bash", "result Bash", "assistant"),
    ]
    (longest,) = rows("sql", "SELECT max(duration_ms) AS ms FROM spans WHERE kind = 'model'")
    assert longest["ms"] == pytest.approx(3000, abs=1)


def test_a_refusal_is_a_decision_and_only_a_failure_is_an_error(folder):
    claude = (
        Claude(folder).user("Clean").reply(call("a"), call("b")).result("a", "Exit code 1", is_error=True)
    )
    claude.result("b", "The user doesn't want to proceed with this tool use.", is_error=True)
    claude.user([text("[Request interrupted by user for tool use]")])
    codex = Codex(folder).prompt("Clean").run("Process exited with code 1\nOutput:\n").count()
    codex.run("Process exited with code 0\nOutput:\nExit code: 1").run(
        "exec command rejected by user"
    ).count()
    codex.say("So far").event("turn_aborted", reason="interrupted")
    command("import", claude.save().path, codex.save().path)
    assert [(row["status"], row["errors"], row["turns"]) for row in rows("sessions")] == [
        ("interrupted", 1, 1)
    ] * 2
    assert sorted(row["response"] or row["decision"] for row in rows("oversight")) == 2 * ["refused"] + 2 * [
        "stopped"
    ]
    assert ("reply_without_usage", "So far") in transcript(codex.id)


def test_sub_agents_work_under_the_call_that_asked_for_them(folder):
    log = Claude(folder, second=10).turn("First").user("Search")
    log.reply(call("a", "Task", prompt="Find A", subagent_type="Explore"), call("b", "Task", prompt="Find B"))
    own_file = Claude(folder, agent="a1", second=log.second).turn("Find A")
    inline = Claude(folder, agent="b1", second=log.second).turn("Find B")
    log.lines += inline.lines
    log.second = inline.second
    log.result("a", "A").result("b", "B").reply(text("Both found."))
    warm_up = Claude(folder, agent="c1").user("Warmup").reply(text("Ready."))
    aside = Claude(folder, agent="aside_question-1", second=log.second).copy_of(log, isSidechain=True)
    session, turns = imported(log, own_file, warm_up, aside.user("Why?").reply(text("Because.")))
    assert counts(session) == (2, 10, 5, 500)
    assert [(turn.output, turn.model_calls) for turn in turns] == [("Did: First", 2), ("Both found.", 7)]
    query = """SELECT c.name, p.name AS parent FROM spans c JOIN spans p ON p.id = c.parent_id
        WHERE c.kind = 'agent'"""
    parents = {row["name"]: row["parent"] for row in rows("sql", query)}
    assert parents == {"Explore": "Task", "subagent": "Task", "aside_question": "claude-code"}


def test_codex_s_sub_agents_join_their_root_without_what_they_inherit(folder):
    def child_of(parent, second):
        return Codex(folder, second, source={"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}})

    root = Codex(folder).turn("Plan").save()
    child = child_of(root, 20).copy_of(root).turn("Search").save()
    command("import", folder)
    child_of(child, 40).turn("Dig").save()
    command("import", folder)
    (row,) = rows("turns")
    assert (row["session_id"], row["model_calls"], row["output"]) == (root.id, 6, "Did: Plan")


def test_codex_s_older_and_newer_ways_to_log_usage_count_once(folder):
    log = Codex(folder).prompt("Old").count().run("a.py").count().say("Old answer")  # Usage comes first.
    log.event("task_started").item("message", role="user", content=[text("New", "input_text")])
    log.event("item_completed", item={"type": "UserMessage", "content": [text("New")]}).say("New answer")
    log.add(type="token_usage_record", payload={"usage": usage(1)}).count().event("task_complete")
    log.add(type="token_usage_record", payload={"usage": usage(2)}).add(type="compacted", payload={})
    session, turns = imported(log.count(is_repeat=True).event("task_complete"))
    assert counts(session) == (2, 4, 1, 250)
    assert [(turn.output, turn.status) for turn in turns] == [
        ("Old answer", "success"),
        ("New answer", "success"),
    ]


def test_a_repeated_count_is_not_billed_to_the_next_model(folder):
    imported(Codex(folder).turn("One").turn("Two", model="gpt-5-mini"))
    by_model = {row["model"]: row["output_tokens"] for row in rows("stats", "--by", "model")}
    assert by_model == {"gpt-5": 100, "gpt-5-mini": 100}


def test_placeholder_counts_give_a_lower_bound_at_list_prices(folder):
    Claude(folder).user("Hi").reply(text("Hello."), stop=None).save()
    assert "list prices, not what a subscription charges" in run("import", folder).stderr
    assert "$0.0064+" in command("sessions")


def test_no_message_is_blamed_for_the_prompt_that_a_log_lacks(folder):
    log = Claude(folder).user("word " * 8000).reply(text("Read."), read=0, written=30_000)
    for _ in range(5):
        log.user("More").reply(text("Yes."), read=30_000, written=10)
    imported(log)
    with agenteye.open() as store:
        shares = {share.source: share.token_share for share in store.context(ONE).shares}
    assert shares["user"] == pytest.approx(1 / 3, abs=0.01)
    assert shares["content not recorded"] > 0.65
    assert not rows("diagnose")


@pytest.mark.parametrize("is_rewound", [False, True])
def test_a_large_result_is_bloat_for_as_long_as_it_is_sent(folder, is_rewound):
    log = Claude(folder).turn("One")
    before = log.parent
    log.user("Read").reply(call("a", "Read")).result("a", "line\n" * 40_000).reply(text("Long."), read=70_000)
    log.parent = before if is_rewound else log.parent
    for _ in range(20):
        log.user("More").reply(text("Yes."), read=70_000)
    imported(log)
    told = [] if is_rewound else ["Read returned 50.0k tokens, sent again in 20 later calls"]
    assert [finding["summary"] for finding in rows("diagnose")] == told


@pytest.mark.parametrize("content", ["--content", "--no-content"])
def test_a_cache_miss_has_its_logged_reason_and_a_compaction_is_none(folder, content):
    told = {"cache_miss_reason": {"type": "tools_changed"}}
    log = Claude(folder).turn("One").user("Two").reply(text("Two."), read=0, written=21_000, diagnostics=told)
    log.line("system", subtype="compact_boundary").user("Three").reply(text("Three."), read=0, written=15_000)
    log.user("Four").reply(text("Four."), read=0, written=15_100, model="claude-haiku-4-5")
    command("import", log.save().path, content)
    tools, model = (finding["summary"] for finding in rows("diagnose"))
    assert tools == "claude-code: the tools changed (tools_changed) on 1 call"
    assert model.startswith("claude-code: the model changes")


def test_lines_that_look_like_work_and_are_not_understood_are_counted(folder):
    log = Claude(folder).turn("One \ud83d").add(type="new-title").add(type="new-reply", message={"usage": {}})
    log.line("assistant", message=None).turn("Two").save()
    log.path.write_bytes(log.data() + b'{"torn\n{"still being writ')
    Codex(folder).turn("One").item("new_call").event("new_notice").save()
    said = command("import", folder)
    assert f"Not understood: 4 lines of logs, such as {folder}" in said
    assert f"The last line of {log.path} is cut off" in said
    os.utime(log.path, (0, 0))  # Nobody is writing it any more.
    assert "Not understood: 4 lines" in command("import", log.path)
    assert sorted(row["model_calls"] for row in rows("sessions")) == [2, 4]


def test_a_folder_gives_its_logs_however_saved_and_its_events_and_nothing_else(folder):
    log = Claude(folder).turn("One").save()
    log.path.write_bytes(b"\xef\xbb\xbf" + log.data().replace(b"\n", b"\r\n\r\n"))
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(Codex(folder).turn("Two").data()))
    (folder / "b.jsonl.zst").write_bytes(zstandard.compress(Codex(folder, 50).turn("Three").data()))
    (folder / "history.jsonl").write_text('{"session_id": "x", "ts": 1, "text": "private"}\n')
    (folder / "events.jsonl").write_bytes(jsonl([event(1, "agent_start", goal="Four")]))
    assert "Skipped 1 file with no known work" in command("import", folder)
    assert {row["goal"] for row in rows("sessions")} == {"One", "Two", "Three", "Four"}
    assert "only for those" in refusal("import", folder / "events.jsonl", "--mask")
    (folder / "empty").mkdir()
    assert "Found no logs" in refusal("import", folder / "empty")
    (folder / "a.jsonl.gz").write_bytes(b"damaged")
    assert "a.jsonl.gz" in refusal("import", folder)
