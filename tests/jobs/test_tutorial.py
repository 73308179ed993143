import re
import shlex

from tests.commands import ROOT, command, python

TIMES = re.compile(r"\d\d-\d\d \d\d:\d\d|[\d.]+m?s\b")


def words(text):
    return " ".join(TIMES.sub("", text).split())


def test_following_the_tutorial_gives_what_it_shows(tmp_path):
    script, checked = tmp_path / "support.py", 0
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for kind, block in re.findall(r"^```(python|diff|console)\n(.*?)^```", page, re.M | re.S):
        if kind == "python":
            script.write_text(block)
            python(script)
        elif kind == "diff":
            for old, new in re.findall(r"^-(.*)\n\+(.*)", block, re.M):
                script.write_text(script.read_text().replace(old, new))
            python(script)
        else:
            for line in block.splitlines():
                if line.startswith("$ agenteye "):
                    printed = words(command(*shlex.split(line)[2:]))
                else:
                    assert words(line) in printed
                    checked += 1
    assert checked == 11
