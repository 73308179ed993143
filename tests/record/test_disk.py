"""A disk that hangs, fills up or loses our files."""

import shutil
import subprocess
import textwrap

import pytest

import agenteye
from tests.record.programs import numbers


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


@pytest.mark.parametrize("taken", ["folder", "buffer"])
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


def test_events_that_wait_for_a_bad_folder_go_to_the_next_one(tmp_path, troubles):
    (tmp_path / "file").touch()
    agenteye.configure(base_dir=tmp_path / "file")
    record(1)
    agenteye.configure(base_dir=tmp_path / "good")
    assert agenteye.flush(60)
    assert numbers(tmp_path / "good") == [1]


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


def test_a_really_full_disk(run, home):
    wrapper = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    code = textwrap.dedent("""
        import shutil, subprocess
        os.mkdir("small")
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", "small"], check=True)
        with open("small/ballast", "wb") as ballast:
            ballast.write(bytes(4 * 1024 * 1024 - 20_000))
        agenteye.configure(base_dir="small/home", flush_interval=0.01)
        for n in range(2000):
            record(n)
            if n % 200 == 199:
                agenteye.flush(60)
        assert not agenteye.flush(60)
        os.remove("small/ballast")
        assert agenteye.flush(60)
        shutil.copytree("small/home", os.environ["AGENTEYE_HOME"])
    """)
    _, errors = run(code, wrapper=wrapper, quiet=False)
    assert errors.count("\n") == errors.count("small/home/events") == 1
    assert numbers(home) == list(range(2000))
