import textwrap
from collections import Counter

import pytest

from tests.backends import sized
from tests.record.programs import FORKS, START_METHODS, numbers, published, unix_only

BUFFERS = pytest.mark.parametrize("buffer", ["file", "memory"])
LOOP = sized(100_000, in_ci=200_000)  # Either fills more than one file.


@BUFFERS
def test_a_tight_loop_loses_nothing(run, home, buffer):
    run(f"agenteye.configure(buffer={buffer!r})\nfor n in range({LOOP}): record(n)")
    assert numbers(home) == list(range(LOOP))


@BUFFERS
def test_16_threads_keep_their_order_and_never_share_a_timestamp(run, home, buffer):
    run(f"""
        import threading
        sys.setswitchinterval(1e-5)
        agenteye.configure(buffer={buffer!r}, flush_interval=0.003)
        def work(thread):
            for n in range(3000):
                record(n, thread=thread)
        for thread in range(16):
            threading.Thread(target=work, args=(thread,)).start()
    """)
    events = published(home)
    assert len({event["timestamp"] for event in events}) == 48_000
    for thread in range(16):
        assert [event["n"] for event in events if event["thread"] == thread] == list(range(3000))


@pytest.mark.parametrize("method", START_METHODS)
def test_pool_workers_need_no_flush_and_have_the_parents_settings(run, home, tmp_path, method):
    run(f"""
        import multiprocessing, warnings
        warnings.filterwarnings("ignore", ".*multi-threaded")
        if __name__ == "__main__":
            agenteye.configure(base_dir="chosen", environment="prod", flush_interval=600)
            for n in range(5):
                record(n)
            variables = dict(os.environ)
            with multiprocessing.get_context({method!r}).Pool(8) as pool:
                pool.map(record, range(5, 400), chunksize=1)
            assert variables == dict(os.environ)
    """)
    assert sorted(numbers(tmp_path / "chosen")) == list(range(400))
    assert {event["environment"] for event in published(tmp_path / "chosen")} == {"prod"}
    assert not home.exists()


@FORKS
def test_a_pool_that_is_never_closed_is_picked_up_after(run, home):
    run(
        "pool = multiprocessing.get_context('fork').Pool(2); pool.map(record, range(20))",
        before="import multiprocessing.pool\n",
    )
    assert sorted(numbers(home)) == list(range(20))


@FORKS
@BUFFERS
def test_a_worker_publishes_when_it_ends(run, home, buffer):
    run(f"""
        import multiprocessing
        agenteye.configure(buffer={buffer!r}, flush_interval=600)
        worker = multiprocessing.get_context("fork").Process(target=record)
        worker.start(); worker.join(); os._exit(0)
    """)
    assert numbers(home) == [0]


@FORKS
@BUFFERS
def test_200_forks_beside_a_recording_thread(run, home, buffer):
    output, _ = run(f"""
        import itertools, threading, warnings
        warnings.filterwarnings("ignore", ".*multi-threaded")
        agenteye.configure(buffer={buffer!r}, flush_interval=0.002)
        done = threading.Event()
        def work():
            for n in itertools.count():
                record(n, by="thread")
                if done.wait(0.0002):
                    return print(n + 1)
        threading.Thread(target=work).start()
        for n in range(200):
            if (pid := os.fork()) == 0:
                record(n, by="child")
                os._exit(0 if agenteye.flush(60) else 1)
            assert os.waitpid(pid, 0)[1] == 0
        done.set()
    """)
    expected = [("child", n) for n in range(200)] + [("thread", n) for n in range(int(output))]
    assert Counter((event["by"], event["n"]) for event in published(home)) == Counter(expected)


@FORKS
@pytest.mark.parametrize("before", ["", "import sys; sys.modules['uwsgi'] = sys\n"])
def test_a_fork_that_python_is_not_told_of_as_under_uwsgi(run, home, before):
    code = """
        import ctypes
        agenteye.configure(flush_interval=600)
        record(0); agenteye.flush(60); time.sleep(0.1); record(1)
        if ctypes.PyDLL(None).fork() == 0:
            record(2)
            os._exit(agenteye.stats()["recorded"])
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
    """
    run(code, before=before)
    assert sorted(numbers(home)) == [0, 1, 2]


@FORKS
@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_no_fork_or_seed_repeats_an_id_and_the_hosts_sequence_is_untouched(run, home, fork):
    run(f"""
        import ctypes, random
        for _ in range(4):
            if {fork}() == 0:
                random.seed(0)
                with agenteye.agent("a"):
                    pass
                os._exit(0 if agenteye.flush(60) and random.random() == random.Random(0).random() else 1)
            assert os.wait()[1] == 0
    """)
    for name in "session_id", "trace_id", "span_id":
        assert len({event[name] for event in published(home)}) == 4


@unix_only("signal masks")
def test_a_flush_from_a_signal_that_comes_as_the_thread_starts(run):
    output, _ = run("""
        import signal
        signal.signal(signal.SIGALRM, lambda *_: print(agenteye.flush(10)))
        mask = signal.pthread_sigmask
        def interrupted(*arguments):
            signal.pthread_sigmask = mask
            signal.raise_signal(signal.SIGALRM)
            return mask(*arguments)
        signal.pthread_sigmask = interrupted
        record()
    """)
    assert output == "True\n"


@unix_only("interval timers")
@BUFFERS
def test_events_and_flushes_from_inside_other_event_calls(run, home, buffer):
    output, _ = run(f"""
        import signal
        agenteye.configure(buffer={buffer!r})
        class Talkative:
            def __str__(self):
                record(by="str")
                return "text"
            def __del__(self):
                record(by="del")
        handled = []
        def handler(*_):
            record(by="signal")
            handled.append(agenteye.flush(60))
            if len(handled) < 200:
                signal.setitimer(signal.ITIMER_REAL, 0.0005)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.0001)
        calls = 0
        while len(handled) < 200:
            record(by="loop", payload=Talkative())
            calls += 1
        assert all(handled)
        print(calls)
    """)
    calls = int(output)
    assert Counter(event["by"] for event in published(home)) == {
        "signal": 200,
        "loop": calls,
        "str": calls,
        "del": calls,
    }


@unix_only("interval timers")
@pytest.mark.parametrize(
    ("redact", "payload"), [("None", "1"), ("agenteye.mask_secrets", "1"), ("None", "[{1}] * 9")]
)
def test_an_exception_from_the_hosts_signal_handler_is_never_swallowed(run, home, redact, payload):
    run(f"""
        agenteye.configure(redact={redact})
        import itertools, signal
        def handler(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, handler)
        record(-1)
        numbers = itertools.count()
        def record_until_interrupted():
            signal.setitimer(signal.ITIMER_REAL, 0.0003)
            deadline = time.monotonic() + 20
            while time.monotonic() < deadline:
                record(next(numbers), payload={payload})
        for _ in range(300):
            try:
                record_until_interrupted()
                sys.exit("swallowed")
            except TimeoutError:
                pass
        assert agenteye.flush(60)
    """)
    assert numbers(home) == sorted(set(numbers(home)))


@unix_only("getrusage or /proc")
def test_memory_levels_off_and_there_is_one_thread(run):
    run(f"""
        import resource
        def open_calls(numbers):
            for n in numbers:
                agenteye.event.tool_use(session_id=str(n), agent_id="a", tool_name="t", tool_call_id="c")
                if n % 4 == 0:
                    agenteye.event.human_wait(session_id=str(n), agent_id="a", input_id="i")
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for n in range(1000):
            agenteye.configure(flush_interval=1 + n % 2)
            record()
        assert len(os.listdir("/proc/self/task")) == 2
        agenteye.configure(spool=False)
        early = open_calls(range(200_000))
        assert open_calls(range(200_000, {sized(400_000, in_ci=1_000_000)})) < early * 1.1
    """)


@unix_only("select on pipes")
@pytest.mark.parametrize("patched", ["before", "after"])
def test_under_gevent_a_hanging_fsync_stalls_no_greenlet(run, home, patched):
    patch = "from gevent import monkey; monkey.patch_all()\n"
    code = """
        import gevent
        entered, release = os.pipe(), os.pipe()
        def fsync(_):
            os.write(entered[1], b"x")
            os.read(release[0], 1)  # Blocks the whole thread, as a slow disk does.
        real_fsync, os.fsync = os.fsync, fsync
        record(0)
        flushing = gevent.spawn(agenteye.flush, 100)
        gevent.select.select([entered[0]], [], [])
        gevent.joinall([gevent.spawn(record, n) for n in range(1, 50)], raise_error=True)
        os.fsync = real_fsync
        os.write(release[1], b"x")
        assert flushing.get()
    """
    run(patch * (patched == "after") + textwrap.dedent(code), before=patch * (patched == "before"))
    assert numbers(home) == list(range(50))


@unix_only("signal masks")
def test_our_thread_blocks_signals_from_its_first_instant_and_the_caller_keeps_its_mask(run):
    run("""
        import _thread, signal

        def blocked():
            return signal.pthread_sigmask(signal.SIG_BLOCK, ())

        inherited, start = [], _thread.start_new_thread
        _thread.start_new_thread = lambda *arguments: (inherited.append(blocked()), start(*arguments))
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
        record()
        assert {signal.SIGINT, signal.SIGTERM} <= inherited[0]
        assert blocked() == {signal.SIGUSR1}
    """)


def test_a_signal_that_raises_as_our_thread_starts_leaves_one_thread(run, home):
    run("""
        import _thread, contextlib, signal

        start = _thread.start_new_thread
        _thread.start_new_thread = lambda *arguments: (start(*arguments), signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            record(0)
        _thread.start_new_thread = start
        record(1)
        assert agenteye.flush(100)
        while _thread._count() != 1:
            time.sleep(0.01)
    """)
    assert numbers(home) == [1]
