import re
import stat
import sys

import pytest

import agenteye
from agenteye._record import settings
from tests.record.programs import numbers, published, published_files, unix_only

THREADS = "len(sys._current_frames())" if sys.platform == "win32" else "len(os.listdir('/proc/self/task'))"


def record(**fields):
    agenteye.event.agent_start(session_id="s", agent_id="a", **fields)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"flush_interval": value} for value in (0, -1, float("nan"), float("inf"), "1", True)),
        *({"environment": value} for value in ("a,b", "", 3)),
        *({"base_dir": value} for value in ("", 3, "a\0b")),
        *({"file_mode": value} for value in (660, 0o400, "0600")),
        *({"sample_rate": value} for value in (-0.1, 1.1, float("nan"))),
        {"buffer": "disk"},
        {"enabled": "false"},
        {"redact": "secrets"},
        {"fields": {1: 2}},
    ],
    ids=str,
)
def test_a_refused_configure_names_the_setting_and_changes_nothing(wrong):
    before = settings.current()
    with pytest.raises((ValueError, TypeError), match=next(iter(wrong))):
        agenteye.configure(record_content=False, **wrong)
    agenteye.configure()
    assert settings.current() == before


def test_later_calls_keep_what_they_do_not_name_and_none_resets(events, monkeypatch):
    monkeypatch.setenv("AGENTEYE_ENVIRONMENT", "from-variable")
    for change in {"environment": "prod"}, {"flush_interval": 1}, {"environment": None}:
        agenteye.configure(**change)
        record()
    assert [event["environment"] for event in events] == ["prod", "prod", "from-variable"]


@pytest.mark.parametrize("buffer", ["file", "memory"])
def test_events_land_in_the_folder_that_was_set_at_their_call(tmp_path, buffer):
    for n in range(2):
        agenteye.configure(base_dir=tmp_path / str(n), buffer=buffer)
        record(n=n)
    assert agenteye.flush(60)
    assert [numbers(tmp_path / str(n)) for n in range(2)] == [[0], [1]]


@pytest.mark.parametrize(
    ("variable", "setting", "folder"),
    [
        ("", None, "user/.agenteye"),
        ("~/v", None, "user/v"),
        ("rel", None, "rel"),
        ("v", "~/s", "user/s"),
        ("", "s", "s"),
    ],
)
def test_where_the_folder_is(run, tmp_path, variable, setting, folder):
    code = f"agenteye.configure(base_dir={setting!r}); os.chdir('/'); agenteye.configure(); record()"
    user = dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path / "user"))
    run(code, env=user | {"AGENTEYE_HOME": variable, "AGENTEYE_ENVIRONMENT": ""})
    assert [event["environment"] for event in published(tmp_path / folder)] == ["dev"]


def test_a_comma_in_the_variable_gives_one_warning(run, home):
    code = "record(); agenteye.configure(); record()"
    _, errors = run(code, env={"AGENTEYE_ENVIRONMENT": "eu,prod"}, quiet=False)
    assert errors.count("\n") == errors.count("AGENTEYE_ENVIRONMENT") == 1
    assert [event["environment"] for event in published(home)] == ["eu-prod"] * 2


def test_importing_and_configuring_leave_no_trace(run, home):
    before = "import signal\nhandlers = [signal.getsignal(n) for n in signal.valid_signals()]\n"
    code = f"""
        agenteye.configure(environment="prod")
        assert {THREADS} == 1
        assert handlers == [signal.getsignal(n) for n in signal.valid_signals()]
        assert not [name for name in sys.modules if name.startswith("opentelemetry")]
    """
    run(code, before=before)
    assert not home.exists()


def test_off_means_no_file_thread_or_warning(run, home):
    code = f"record(); assert agenteye.flush(); assert {THREADS} == 1"
    run(code, env={"AGENTEYE_ENABLED": "False", "AGENTEYE_ENVIRONMENT": "a,b"})
    run("agenteye.configure(spool=False); " + code)
    assert not home.exists()


@unix_only("file modes")
@pytest.mark.parametrize("buffer", ["file", "memory"])
@pytest.mark.parametrize(
    ("umask", "given", "file", "folder"), [(0, None, 0o600, 0o700), (0o077, 0o660, 0o660, 0o770)]
)
def test_names_and_permissions(run, home, buffer, umask, given, file, folder):
    run(f"os.umask({umask}); agenteye.configure(file_mode={given}, buffer={buffer!r}); record()")
    [path] = [path for path in home.rglob("*") if path.is_file()]
    assert re.fullmatch(r"event-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-\d{3}Z-\w+\.jsonl", path.name)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent, home)] == [file, folder, folder]


def test_events_are_published_unasked_and_an_idle_interval_publishes_nothing(run, home):
    run("""
        import glob
        agenteye.configure(flush_interval=0.01)
        record()
        while not glob.glob(os.environ["AGENTEYE_HOME"] + "/events/*.jsonl"):
            time.sleep(0.01)
        time.sleep(0.2)
        os._exit(0)
    """)
    assert len(published_files(home)) == 1


def test_recording_works_without_fcntl(run, home):
    run("record(1); assert agenteye.flush(60); record(2)", before="import sys; sys.modules['fcntl'] = None\n")
    assert numbers(home) == [1, 2]
