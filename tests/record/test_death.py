"""Once a call has returned, its event survives any death of the process."""

import os
import random
import signal
import sys
import time
from collections import defaultdict

import pytest

from tests.record.programs import FORKS, KILLED, NO_LOCKS, numbers, published, published_files, unix_only


@pytest.mark.parametrize(
    ("death", "status"),
    [
        ("os.kill(os.getpid(), 15); time.sleep(60)", 15 if sys.platform == "win32" else -signal.SIGTERM),
        ("os.kill(os.getpid(), 9)", KILLED),
        ("os._exit(3)", 3),
        pytest.param(
            "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(0)",
            -11,
            marks=unix_only("SIGSEGV"),
        ),
    ],
)
def test_the_next_process_publishes_what_a_dead_one_recorded(run, home, death, status):
    run(f"agenteye.configure(flush_interval=600)\nfor n in range(300): record(n)\n{death}", status=status)
    assert published(home) == []
    run("")
    assert numbers(home) == list(range(300))
    assert os.listdir(home / "events/.buffers") == []


@FORKS
def test_200_random_kills_among_4_writers_lose_and_double_nothing(start, run, home, tmp_path):
    # Writers are forked from one process, which spares 200 imports. Each notes a call once it has returned.
    launcher = start("""
        import itertools, mmap, signal
        agenteye.configure(flush_interval=0.005)
        for line in sys.stdin:
            writer = int(line)
            if pid := os.fork():
                print(pid, flush=True)
                continue
            with open(f"returned-{writer}", "r+b") as file:
                returned = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
            for n in itertools.count():
                record(n, writer=writer, padding="x" * (n % 7 == 0) * 9000)
                returned[0] = n + 1
                if n % 5 == 0:
                    time.sleep(0.001)
    """)

    def launch(writer):
        (tmp_path / f"returned-{writer}").write_bytes(bytes(8))
        print(writer, file=launcher.stdin, flush=True)
        return int(launcher.stdout.readline())

    chance = random.Random(1)
    alive = [launch(writer) for writer in range(4)]
    try:
        for writer in range(4, 204):
            time.sleep(chance.uniform(0, 0.02))
            os.kill(alive.pop(chance.randrange(4)), signal.SIGKILL)
            alive.append(launch(writer))
    finally:
        for pid in alive:
            os.kill(pid, signal.SIGKILL)
    assert launcher.communicate() == ("", "")  # The pipes close only when every writer is dead.
    run("")

    by_writer = defaultdict(list)
    for event in published(home):
        by_writer[event["writer"]].append(event["n"])
    assert len(by_writer) > 100
    for writer in range(204):
        returned = int.from_bytes((tmp_path / f"returned-{writer}").read_bytes(), "little")
        assert sorted(by_writer[writer]) in (list(range(returned)), list(range(returned + 1)))


def test_a_torn_last_line_is_left_out_and_a_living_writer_is_left_alone(start, run, home):
    living = start("agenteye.configure(flush_interval=600); record(9); print(flush=True); input()")
    living.stdout.readline()
    [in_use] = home.glob("events/.buffers/*")
    run("agenteye.configure(flush_interval=600); record(1); os._exit(0)")
    [left] = set(home.glob("events/.buffers/*")) - {in_use}
    left.write_bytes(left.read_bytes() + b'{"timestamp":"20')
    run("")
    assert numbers(home) == [1]
    living.communicate("\n")
    assert numbers(home) == [1, 9]


def test_a_recovery_that_is_killed_halfway_doubles_nothing(run, home):
    run("agenteye.configure(flush_interval=600); record(1); os._exit(0)")
    run("os.unlink = lambda _: os._exit(7)", status=7)
    run("")
    assert numbers(home) == [1]


def test_without_locks_a_buffer_is_recovered_once_it_has_been_silent(run, home):
    run("agenteye.configure(flush_interval=600); record(1); os._exit(0)", before=NO_LOCKS)
    run("", before=NO_LOCKS)
    assert published_files(home) == []
    os.utime(next(home.glob("events/.buffers/*")), (0, 0))
    run("", before=NO_LOCKS)
    assert numbers(home) == [1]


@pytest.mark.parametrize("buffer", ["file", "memory"])
@pytest.mark.parametrize("earlier", ["", "record(0)"])
def test_events_from_exit_handlers_and_finalizers_are_written(run, home, buffer, earlier):
    before = "import atexit; atexit.register(lambda: record(2))\n"
    code = f"""
        agenteye.configure(buffer={buffer!r})
        {earlier}
        atexit.register(record, 1)
        class Last:
            def __del__(self, start=agenteye.event.agent_start):
                start(session_id="s", agent_id="a", n=3)
        last = Last()
    """
    run(code, before=before)
    assert numbers(home) == [0, 1, 2, 3][0 if earlier else 1 :]


def test_agenteye_may_first_be_imported_in_an_exit_handler(run, home):
    before = """
        import atexit, sys, threading
        @atexit.register
        def late():
            import agenteye
            agenteye.event.agent_start(session_id="s", agent_id="a", n=1)
        sys.exit()
    """
    run("", before=before)
    assert numbers(home) == [1]
