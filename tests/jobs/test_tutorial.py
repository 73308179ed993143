import re
import shlex

from tests.commands import ROOT, python, run


def words(text):
    return " ".join(text.split())


def printed_by(line, folder):
    program, *arguments = shlex.split(line)
    if program == "agenteye":
        return run(*arguments, cwd=folder).stdout
    prefix = ["-m", "pytest", "-p", "no:cacheprovider"] if program == "pytest" else []
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return python(*prefix, *arguments, cwd=folder, env=variables, status=None).stdout


def test_following_the_tutorial_gives_what_it_shows(tmp_path):
    script, outputs, checked = tmp_path / "support.py", [], 0
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for kind, block in re.findall(r"^```(python fragment|diff|console)\n(.*?)^```", page, re.M | re.S):
        if kind == "diff":
            for old, new in re.findall(r"^-(.*)\n\+(.*)", block, re.M):
                script.write_text(script.read_text().replace(old, new))
        elif kind == "console":
            for line in block.splitlines():
                if line.startswith("$ "):
                    outputs.append(words(printed_by(line[2:], tmp_path)))
                else:
                    assert words(line) in outputs[-1]
                    checked += 1
        else:
            (tmp_path / block.split()[1]).write_text(block)
    assert checked == 12
    assert not any("Money left" in output for output in outputs[1:])
