"""`agenteye run`, and `instrument()` in processes of their own."""

import signal
import subprocess
import sys

import pytest

import agenteye
from tests.commands import COMMAND, python, run

# The lightest client that there is. The hooks' own tests have the real ones.
ASK = """
import ssl, sys
def ask(url, **options):
    import httpx2
    body = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hello"}], **options}
    http = httpx2.Client(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), headers={"x-stainless-lang": "py"})
    return http.send(http.build_request("POST", url + "/chat/completions", json=body), stream=bool(options))
"""


def test_children_are_recorded_and_the_status_is_passed_on(provider, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    (tmp_path / "app.py").write_text(f"""{ASK}
import subprocess
assert sys.customized and "httpx2" not in sys.modules and not any("startup" in it for it in sys.path)
if sys.argv[1:] == ["--help"]:
    ask({provider.url!r})
    sys.exit(subprocess.call([sys.executable, __file__], cwd="/"))
never_read = ask({provider.url!r}, stream=True)
sys.exit(7)
""")
    command = "--home", "data", "run", sys.executable, tmp_path / "app.py", "--help"
    done = run(*command, status=7, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert done.stderr == ""
    assert sorted(turn.status for turn in agenteye.open(tmp_path / "data").turns()) == [
        "cancelled",
        "success",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="It has no such signals.")
def test_signals_reach_the_program():
    with subprocess.Popen(
        [*COMMAND, "run", "--", "sh", "-c", "echo; exec sleep 60"], stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGPIPE)
        assert process.wait() == -signal.SIGPIPE


def test_it_needs_no_extra_and_says_what_it_cannot_run():
    without_typer = "import sys; sys.modules['typer'] = None; from agenteye.__main__ import main; main()"
    assert python("-c", without_typer, "run", "app.py", status=127).stderr.endswith(
        "agenteye run python app.py\n"
    )


def test_spawned_workers_record_too(provider, tmp_path, home):
    (tmp_path / "app.py").write_text(f"""{ASK}
import multiprocessing, agenteye
if __name__ == "__main__":
    agenteye.instrument()
    assert not {{"httpx", "httpx2", "openai", "anthropic", "botocore"}} & set(sys.modules)
    worker = multiprocessing.get_context("spawn").Process(target=ask, args=[{provider.url!r}])
    worker.start()
    worker.join()
""")
    assert python(tmp_path / "app.py").stderr == ""
    assert [turn.status for turn in agenteye.open(home).turns()] == ["success"]
