"""`agenteye judge`."""

import textwrap

import pytest

import agenteye
from tests.commands import rows, run
from tests.instrument.provider import Provider, Say

PRELUDE = """
import agenteye

def ask(turn, model="gpt-4o", tokens=400_000):
    with agenteye.model(model, messages=[{"role": "user", "content": f"Grade: {turn.input}"}]) as call:
        call.usage(input_tokens=tokens, output_tokens=0)
"""


@pytest.fixture
def judge(home, tmp_path):
    """Ten finished turns, and one that waits. Runs the function `polite` of some source on them."""
    for number in range(11):
        with (
            agenteye.session(f"chat-{number // 2}"),
            agenteye.agent("desk", goal=f"Question {number}") as turn,
        ):
            with agenteye.tool("search", input={"q": number}) as call:
                call.output = f"Result {number}"
            turn.output = "Please." if number % 2 else "No."
            if number == 10:
                agenteye.event.human_wait(input_id="refund")
    agenteye.flush()

    def run_judge(source, *arguments, status=0):
        (tmp_path / "judges.py").write_text(PRELUDE + textwrap.dedent(source))
        return run("judge", f"{tmp_path}/judges.py:polite", *arguments, status=status)

    return run_judge


def scored():
    return {turn.input: turn.scores["polite"] for turn in agenteye.open().turns() if turn.scores}


def test_each_finished_turn_is_scored_once(judge):
    source = """
        def polite(turn):
            texts = [entry.text for entry in turn.transcript if entry.kind == "result"]
            return "Please" in turn.output, f"{texts} after {sum(e.kind == 'result' for e in turn.history)}"
    """
    assert judge(source, "--better", "higher").stdout == "polite: 10 turns scored, 0 skipped, 0 raised\n"
    assert scored() == {f"Question {number}": number % 2 for number in range(10)}
    comments = {score.comment for score in agenteye.open().scores(session="chat-1")}
    assert comments == {"['Result 2'] after 0", "['Result 3'] after 1"}
    assert "0 turns scored" in judge(source).stdout
    assert {row["environment"] for row in rows("events", "--type", "score")} == {"dev"}


def test_a_judge_that_raises_costs_that_turn_only(judge):
    source = """
        def polite(turn):
            number = int(turn.input[-1])
            if number == 1:
                raise SystemExit(3)
            return {2: None, 3: [1, 2]}.get(number, 1 / number)
    """
    done = judge(source, status=1)
    assert done.stdout == "polite: 6 turns scored, 1 skipped, 3 raised\n"
    assert "chat-0: ZeroDivisionError: division by zero (judges.py, line" in done.stderr


@pytest.mark.parametrize(
    "source",
    [
        """
        import threading
        all_five = threading.Barrier(5, timeout=30)
        def polite(turn):
            ask(turn)
            return all_five.wait()
        """,
        """
        import asyncio
        all_five = asyncio.Barrier(5)
        async def polite(turn):
            ask(turn)
            return await asyncio.wait_for(all_five.wait(), 30)
        """,
    ],
)
def test_jobs_run_at_once_and_each_names_what_it_grades(judge, source):
    assert "10 model calls, cost $10.00" in judge(source, "--jobs", "5").stdout
    graded = [session.fields["judge_of"] for session in agenteye.open().sessions(environment="judge")]
    assert sorted(graded) == [f"chat-{number // 2}" for number in range(10)]


def test_its_calls_are_erased_with_what_they_grade(judge):
    judge("def polite(turn): return ask(turn) or 1")
    assert len(agenteye.open().sessions(environment="judge", search="Question 3")) == 1
    run("erase", "--session", "chat-1", "--yes")
    assert agenteye.open().sessions(environment="judge", search="Question 3") == []
    assert len(agenteye.open().sessions(environment="judge")) == 8


def test_a_sample_is_stable(judge):
    for number in range(200):
        with agenteye.agent("desk", goal=str(number)):
            pass
    agenteye.flush()
    judge("def polite(turn): return 1", "--sample", "25%")
    assert 20 < len(scored()) < 90
    assert "0 turns scored" in judge("def polite(turn): return 1", "--sample", "0.25").stdout


@pytest.mark.parametrize(
    ("model", "turns", "said"), [("gpt-4o", 3, "--max-cost is reached"), ("our-own", 1, "call is unknown")]
)
def test_max_cost(judge, model, turns, said):
    assert (
        said
        in judge(f"def polite(turn): return ask(turn, {model!r}) or 1", "--max-cost", "2.5", status=1).stderr
    )
    assert len(scored()) == turns


@pytest.mark.parametrize(
    "own", ["agenteye.session('mine'), agenteye.agent('a')", "agenteye.agent('a', session_id='mine')"]
)
def test_its_own_calls_are_kept_apart_and_never_judged(judge, home, own):
    before = [rows(command) for command in ("stats", "errors")]
    source = f"""
        agenteye.configure(environment="prod", sample_rate=0, base_dir="elsewhere")
        def polite(turn):
            with {own}:
                ask(turn)
                raise ValueError("unsure")
    """
    judge(source, status=1)
    assert [rows(command) for command in ("stats", "errors")] == before
    store = agenteye.open()
    assert (len(store.sessions()), len(store.turns()), store.events(search="Grade:")) == (6, 11, [])
    assert [session.session_id for session in store.sessions(where="judge_of=chat-3")] == ["mine"]
    assert "0 turns scored, 0 skipped, 0 raised" in judge(source, "--environment", "judge").stdout


def test_follow_takes_new_turns_and_tries_each_once(judge, home):
    source = """
        import os, signal, subprocess, sys
        def polite(turn):
            if turn.input == "Question 0":
                code = "import agenteye\\nwith agenteye.agent('desk', goal='Later'): pass"
                subprocess.run([sys.executable, "-c", code], env=os.environ | {"AGENTEYE_ENVIRONMENT": "dev"})
                raise ValueError("unsure")
            if turn.input == "Later":
                os.kill(os.getpid(), signal.SIGINT)
            return 1
    """
    assert judge(source, "--follow", status=1).stdout == "polite: 10 turns scored, 0 skipped, 1 raised\n"
    assert "Later" in scored()


@pytest.mark.parametrize(
    ("source", "arguments", "said"),
    [
        (
            "import missing",
            [],
            "Cannot import judges: ModuleNotFoundError: No module named 'missing' (judges.py",
        ),
        ("polite = 1", [], "judges has no function 'polite'"),
        ("", ["--sample", "10"], "like 10% or 0.1"),
        ("", ["--max-cost", "0"], "dollars above 0"),
    ],
)
def test_mistakes(judge, source, arguments, said):
    assert said in judge(source, *arguments, status=1).stderr


def test_a_call_that_is_under_way_is_not_of_unknown_cost(judge):
    source = """
        import threading
        asked, rest_done = threading.Event(), threading.Event()
        def polite(turn):
            if turn.input == "Question 9":
                with agenteye.model("gpt-4o") as call:
                    asked.set()
                    rest_done.wait(5)
                    call.usage(input_tokens=1, output_tokens=1)
            asked.wait(5)
            if turn.input == "Question 0":
                rest_done.set()
            return 1
    """
    assert "10 turns scored" in judge(source, "--jobs", "2", "--max-cost", "1").stdout


def test_max_cost_sees_a_plain_client_and_gets_over_a_refusal(judge):
    with Provider() as provider:
        provider.will(Say("Slow down.", status=429))
        source = f"""
            import openai
            client = openai.OpenAI(base_url="{provider.url}/v1", api_key="unused")
            def polite(turn):
                messages = [{{"role": "user", "content": turn.output}}]
                reply = client.chat.completions.create(model="gpt-4o", messages=messages)
                return "Oslo" in reply.choices[0].message.content
        """
        assert "--max-cost is reached" in judge(source, "--max-cost", "0.00025", status=1).stderr
    assert len(scored()) == 3
    assert len(agenteye.open().turns()) == 11
