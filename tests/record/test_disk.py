"""A disk that hangs, fills up or loses our files."""

import shutil
import subprocess
import textwrap

import pytest

import agenteye
from tests.record.programs import REMOVES_OPEN_FOLDER, numbers, published, unix_only


def record(n):
    agenteye.event.agent_start(session_id="s", agent_id="a", n=n)


@pytest.mark.parametrize("call", ["fsync", "rename"])
def test_while_a_call_hangs_events_go_on_flush_says_so_and_exit_is_bounded(run, home, call):
    # The call hangs for good, and the program's own time passes only as it sleeps. So this counts the
    # seconds that the exit waits, however busy the machine is.
    before = """
        import atexit, threading, time
        atexit.register(lambda: print(round(now - exit_began)))
        now, real_sleep = 0.0, time.sleep
        def sleep(seconds):
            global now
            now += seconds
            real_sleep(0)
        time.monotonic, time.sleep = lambda: now, sleep
    """
    code = f"""
        record(0)
        os.{call} = lambda *_: threading.Event().wait()
        assert agenteye.flush(0.1) is False
        for n in range(1, 1000):
            record(n)
        exit_began = now
    """
    waited, _ = run(code, before=before)
    assert int(waited) == 5
    run("")
    assert numbers(home) == list(range(1000))


def test_a_long_hang_holds_few_files_open_and_still_publishes_files_of_8_mib_at_most(run, home):
    run("""
        import threading
        import agenteye._record.spool.writer as spool
        spool.MOST_OPEN_FILES = 2
        thaw, real_fsync = threading.Event(), os.fsync
        os.fsync = lambda descriptor: thaw.wait() and real_fsync(descriptor)
        for n in range(50):
            record(n, padding="x" * 1_000_000)
        assert len(os.listdir(os.environ["AGENTEYE_HOME"] + "/events/.buffers")) <= 4
        thaw.set()
        assert agenteye.flush(100)
    """)
    assert numbers(home) == list(range(50))


def test_with_a_memory_buffer_the_caller_never_touches_the_disk(run, home):
    run("""
        import threading
        agenteye.configure(buffer="memory", flush_interval=0.001)
        import agenteye._record.spool.buffers as buffers
        buffers.write = None
        touched, caller = [], threading.get_ident()
        def audit(name, _):
            if threading.get_ident() == caller and name.startswith(("open", "os.")):
                touched.append(name)
        sys.addaudithook(audit)
        for n in range(100):
            record(n, padding="x" * 200_000)
        assert not touched, touched
    """)
    assert numbers(home) == list(range(100))


@pytest.mark.parametrize("taken", [pytest.param("folder", marks=REMOVES_OPEN_FOLDER), "buffer"])
def test_buffered_events_land_though_their_file_was_taken(home, taken):
    agenteye.configure(flush_interval=600)
    assert agenteye.flush(60)
    record(1)
    if taken == "folder":
        shutil.rmtree(home)
    else:
        next(home.glob("events/.buffers/*")).unlink()
    record(2)
    assert agenteye.flush(60)
    assert numbers(home) == [1, 2]


def test_an_unwritable_home_warns_once_holds_64_mib_and_recovers(run, home):
    home.write_text("a file is in the way")
    code = """
        for n in range(70):
            record(n, padding="x" * 1_000_000)
            assert n % 10 or not agenteye.flush(60)
        assert agenteye.stats()["dropped"] == {"memory_full": 3}, agenteye.stats()
        os.remove(os.environ["AGENTEYE_HOME"])
        assert agenteye.flush(100)
        record(70)
        os._exit(0)
    """
    _, errors = run(code, quiet=False)
    run("")
    assert errors.count(f"cannot write to {home}") == 1
    assert numbers(home) == [*range(67), 70]


def test_events_that_wait_for_a_bad_folder_go_to_the_next_one(tmp_path, logged_warnings):
    (tmp_path / "file").touch()
    agenteye.configure(base_dir=tmp_path / "file")
    record(1)
    agenteye.configure(base_dir=tmp_path / "good")
    assert agenteye.flush(60)
    assert numbers(tmp_path / "good") == [1]


@unix_only("RLIMIT_FSIZE")
def test_a_write_that_is_cut_short_leaves_no_torn_line(run, home):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, -1))
        for n in range(100):
            record(n)
        assert not agenteye.flush(60)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    """
    run(code, quiet=False)
    assert numbers(home) == list(range(100))


SMALL_DISK = """
import shutil, subprocess
os.mkdir("small")
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m,nr_inodes=1000", "tmpfs", "small"], check=True)
agenteye.configure(base_dir="small/home", flush_interval=0.01)

def leave_free(size):
    with open("small/ballast", "ab") as ballast:
        ballast.write(bytes(shutil.disk_usage("small").free - size))

def leave_inodes(count):
    while os.statvfs("small").f_favail > count:
        open(f"small/{os.urandom(8).hex()}", "w").close()
"""


@pytest.fixture
def run_on_small_disk(run):
    """Run a program whose home is a real disk of 4 MiB, copy that out, and return what the program logged."""
    wrapper = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    copy_out = 'assert agenteye.flush(60)\nshutil.copytree("small/home", os.environ["AGENTEYE_HOME"])'
    return lambda code: run(SMALL_DISK + textwrap.dedent(code) + copy_out, wrapper=wrapper, quiet=False)[1]


def test_a_really_full_disk(run_on_small_disk, home):
    errors = run_on_small_disk("""
        record(0)
        leave_free(0)
        for n in range(1, 2000):
            record(n)
            if n % 200 == 199:
                agenteye.flush(60)
        assert not agenteye.flush(60)
        os.remove("small/ballast")
    """)
    assert errors.count("\n") == errors.count("small/home/events") == 1
    assert numbers(home) == list(range(2000))


@pytest.mark.parametrize("buffer", ["file", "memory"])
def test_on_a_low_disk_content_is_withheld_from_the_first_event_until_there_is_room(
    run_on_small_disk, home, buffer
):
    errors = run_on_small_disk(f"""
        agenteye.configure(buffer={buffer!r}, flush_interval=600)
        leave_free(160_000)
        for n in range(3):
            record(n, goal="private", tenant="acme")
        assert agenteye.flush(60)
        assert agenteye.stats()["low_disk"] == {{"content_withheld": 3}}
        os.remove("small/ballast")
        assert agenteye.flush(60)
        record(3, goal="private", tenant="acme")
    """)
    assert errors.count("content is withheld") == 1
    kept = [(event["tenant"], event.get("goal"), event.get("content_withheld")) for event in published(home)]
    assert kept == [("acme", None, "low_disk")] * 3 + [("acme", "private", None)]


@pytest.mark.parametrize("buffer", ["file", "memory"])
def test_recording_stops_short_of_filling_the_disk(run_on_small_disk, home, buffer):
    errors = run_on_small_disk(f"""
        agenteye.configure(buffer={buffer!r})
        leave_free(2_000_000)
        for n in range(5000):
            record(n, goal="x" * 1000, **dict.fromkeys("abcd", "x" * 100))
        assert not agenteye.flush(60)
        assert shutil.disk_usage("small").free > 30_000
        assert agenteye.stats()["low_disk"]["held_in_memory"] > 0
        subprocess.run(["mount", "-o", "remount,size=16m", "small"], check=True)
    """)
    assert "nearly out of space" in errors
    assert numbers(home) == list(range(5000))


def test_low_on_inodes_it_publishes_seldom_and_then_not_at_all(run_on_small_disk, home):
    errors = run_on_small_disk("""
        import glob
        leave_inodes(45)
        n = 0
        while agenteye.stats().get("low_disk", {}).get("publishing_put_off", 0) < 5:
            record(n := n + 1)
            time.sleep(0.01)
        assert glob.glob("small/home/events/*.jsonl") == []
        leave_inodes(10)
        assert agenteye.flush(60)
        record(n + 1)
        assert not agenteye.flush(60)
        for path in glob.glob("small/????????????????"):
            os.remove(path)
    """)
    assert errors.count("once a minute") == 1
    assert numbers(home) == list(range(1, len(numbers(home)) + 1))
