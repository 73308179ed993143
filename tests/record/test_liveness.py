"""A reader can tell a writer that died from one that lives or has exited."""

import os
import shutil

import pytest

from agenteye._record.spool import liveness
from agenteye._record.spool.liveness import dead_writers, forget_writer, writer_of, writer_state
from agenteye._record.spool.recovery import recover
from tests.record.programs import (
    FORKS,
    KILLED,
    NO_LOCKS,
    REMOVES_OPEN_FOLDER,
    START_METHODS,
    numbers,
    published_files,
)

IDLE = "record(); agenteye.flush(60); print(flush=True); input()"


def writers(home):
    return {writer_of(path.name) for path in published_files(home)}


def states(home):
    return sorted(writer_state(home / "events", writer) for writer in writers(home))


@pytest.mark.parametrize("buffer", ["file", "memory"])
def test_an_idle_writer_is_alive_until_it_is_killed(start, home, buffer):
    process = start(f"agenteye.configure(buffer={buffer!r}); {IDLE}")
    process.stdout.readline()
    assert states(home) == ["alive"]
    process.kill()
    process.wait()
    assert states(home) == ["dead"]
    [writer] = dead_writers(home / "events")
    assert writers(home) == {writer}
    forget_writer(home / "events", writer)
    assert os.listdir(home / "events/.writers") == []


def test_a_recovered_file_names_the_writer_that_died(run, home):
    run("agenteye.configure(flush_interval=600); record(1); os.kill(os.getpid(), 9)", status=KILLED)
    run("")
    assert (numbers(home), states(home)) == ([1], ["dead"])


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3), ("raise KeyError", 1)])
def test_an_exit_is_no_death_and_leaves_no_marker(run, home, ending, status):
    before = "import atexit; atexit.register(lambda: record(2))\n"
    run(f"record(1)\n{ending}", before=before, status=status, quiet=False)
    assert states(home) == ["exited"]
    assert os.listdir(home / "events/.writers") == []


@pytest.mark.parametrize("method", START_METHODS)
def test_workers_that_end_are_no_deaths_even_if_they_record_on_import(run, home, method):
    run(f"""
        import multiprocessing
        record()
        if __name__ == "__main__":
            worker = multiprocessing.get_context({method!r}).Process(target=record)
            worker.start()
            worker.join()
    """)
    assert len(writers(home)) >= 2
    assert dead_writers(home / "events") == []


@FORKS
def test_a_childs_end_says_nothing_of_its_parent(start, home):
    code = f"""
        import ctypes, warnings
        warnings.simplefilter("ignore")
        record()
        for fork in os.fork, ctypes.PyDLL(None).fork:
            agenteye.flush(60); time.sleep(0.05)
            if fork() == 0:
                import atexit; atexit._run_exitfuncs(); os._exit(0)
            os.wait()
        {IDLE}
    """
    start(code).stdout.readline()
    assert states(home) == ["alive"]


@FORKS
def test_a_child_that_lives_on_does_not_hide_its_parents_death(start, home):
    process = start("""
        record(); agenteye.flush(60)
        if os.fork() == 0:
            print(flush=True); sys.stdin.read()
        os._exit(1)
    """)
    process.stdout.readline()
    process.wait()
    assert states(home) == ["dead"]


def test_a_copied_folder_tells_of_no_death(start, home, tmp_path):
    start(IDLE).stdout.readline()
    shutil.copytree(home, tmp_path / "copy")
    assert states(tmp_path / "copy") == ["unknown"]


@REMOVES_OPEN_FOLDER
def test_a_restored_folder_tells_of_no_death(start, home, tmp_path):
    start(IDLE).stdout.readline()
    shutil.copytree(home, tmp_path / "copy")
    shutil.rmtree(home)
    shutil.copytree(tmp_path / "copy", home)
    assert states(home) == ["unknown"]


def test_a_lock_taken_under_another_kernel_proves_nothing(run, home, monkeypatch):
    run("record(); agenteye.flush(60); os._exit(0)")
    monkeypatch.setattr(liveness, "_boot_id", lambda: b"another machine")
    assert states(home) == ["unknown"]


def test_a_writer_without_locks_is_not_taken_for_dead(start, home):
    start(IDLE, before=NO_LOCKS).stdout.readline()
    assert len(writers(home)) == 1
    assert dead_writers(home / "events") == []


def test_markers_that_nobody_reads_are_limited_but_not_those_of_the_living(start, home):
    start(IDLE).stdout.readline()
    for number in range(liveness.MOST_MARKERS):
        (home / f"events/.writers/{number:012}").touch()
    recover(home / "events")
    assert len(os.listdir(home / "events/.writers")) <= liveness.MOST_MARKERS // 2 + 1
    assert states(home) == ["alive"]


@pytest.mark.parametrize(
    "name", ["mine.jsonl", "event-2026-04-01T12-00-00-500Z-0314f9c2a7b1e60.jsonl", "event-00000001.jsonl"]
)
def test_other_files_name_no_writer(name):
    assert writer_of(name) is None


def test_a_clock_far_ahead_of_the_disks_takes_no_new_buffer_for_abandoned(run, home):
    run("agenteye.configure(flush_interval=600); record(1); os._exit(0)", before=NO_LOCKS)
    ahead = "import time_machine; time_machine.travel(2**32).start()\n"
    run("", before=NO_LOCKS + ahead)
    assert published_files(home) == []
