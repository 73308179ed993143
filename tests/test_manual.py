"""The manual's and the skill's code runs, and the examples record what they should."""

import re
import shlex
import shutil

import pytest

from tests.commands import FRAMEWORKS, ROOT, command, python, rows

SKILL = ROOT / "src/agenteye/_skill/SKILL.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), SKILL]
BLOCKS = [
    pytest.param(page, code, bool(fragment), id=f"{page.relative_to(ROOT)}-{number}")
    for page in PAGES
    for number, (fragment, code) in enumerate(
        re.findall(r"^```python( fragment)?\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    )
]
NOT_SCRIPTS = {"mock_models.py", "chat_service.py"}  # tests/jobs runs these.


@pytest.mark.parametrize(("page", "code", "is_fragment"), BLOCKS)
def test_code_block(page, code, is_fragment, tmp_path):
    compile(code, page.name, "exec")
    if not is_fragment:
        (tmp_path / "block.py").write_text(code, encoding="utf-8")
        assert "agenteye:" not in python("block.py", cwd=tmp_path, imported=FRAMEWORKS).stderr
    if page == SKILL:
        assert "0 faults, 0 warnings" in command("check")
        assert len(rows("sessions")) == 1


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    for link in re.findall(r"\]\((?!http)(.+?)\)", prose):
        target, _, anchor = link.partition("#")
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / link for link in re.findall(r"\]\((.+?)\)", index.read_text(encoding="utf-8"))}
    assert set(ROOT.glob("docs/**/*.md")) - linked == {index}


def test_the_readme_shows_what_its_commands_print(tmp_path):
    shutil.copy(ROOT / "examples/orders.py", tmp_path)
    [block] = re.findall(r"^```console\n(.*?)^```", PAGES[0].read_text(encoding="utf-8"), re.M | re.S)
    for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
        line, _, shown = step.partition("\n")
        program, *arguments = shlex.split(line)
        if program == "python":
            python(*arguments, cwd=tmp_path)
        else:
            assert shown in command(*arguments, cwd=tmp_path)


@pytest.mark.parametrize("name", sorted({path.name for path in ROOT.glob("examples/*.py")} - NOT_SCRIPTS))
def test_example_runs_and_passes_check(name, tmp_path):
    assert "agenteye:" not in python(ROOT / "examples" / name, cwd=tmp_path, imported=FRAMEWORKS).stderr
    assert "0 faults, 0 warnings" in command("check")


def test_the_anthropic_loop_records_both_calls_and_the_tool():
    python(ROOT / "examples/anthropic_loop.py", imported=FRAMEWORKS)
    [session] = rows("sessions")
    expected = {
        "status": "success",
        "model_calls": 2,
        "tool_calls": 1,
        "input_tokens": 240,
        "output_tokens": 20,
    }
    assert session.items() >= expected.items()


def test_skill_install(tmp_path):
    command("skill", "install", cwd=tmp_path)
    (tmp_path / ".claude").mkdir()
    command("skill", "install", cwd=tmp_path)
    command("skill", "install", "mine", cwd=tmp_path)
    for folder in ".agents/skills", ".claude/skills", "mine":
        assert (tmp_path / folder / "agenteye/SKILL.md").read_bytes() == SKILL.read_bytes()
    assert re.match(r"---\nname: agenteye\ndescription: .{1,1024}\n---\n", SKILL.read_text())

    edited = tmp_path / "mine/agenteye/SKILL.md"
    edited.write_text("my notes")
    command("skill", "install", "mine", cwd=tmp_path, status=1)
    assert edited.read_text() == "my notes"
    command("skill", "install", "mine", "--force", cwd=tmp_path)
    assert edited.read_bytes() == SKILL.read_bytes()
