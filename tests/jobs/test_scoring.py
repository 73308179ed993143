from tests.commands import FRAMEWORKS, ROOT, python, rows


def test_feedback_a_judge_the_worst_turns_and_the_gate(tmp_path):
    done = python(ROOT / "examples/scoring.py", cwd=tmp_path, imported=FRAMEWORKS)
    assert "The gate exited with 1" in done.stdout
    assert "Failed helpful<-5%: the change is -0.5 (-50%).\nPassed cost_usd>+10%." in done.stderr

    by_release = {row["release"]: row for row in rows("stats", "--by", "release")}
    assert by_release["v1"]["scores"] == {"helpful": 1, "thumbs": 1}
    assert by_release["v2"]["scores"] == {"helpful": 0.5, "thumbs": 0.5}
    assert {release: row["model_calls"] for release, row in by_release.items()} == {"v1": 24, "v2": 24}
    assert [row["model_calls"] for row in rows("stats", "--environment", "judge")] == [48]
    assert len(list((tmp_path / "cases").glob("*.jsonl"))) == 12
