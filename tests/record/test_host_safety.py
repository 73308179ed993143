"""Recording does no harm to a host that limits its memory or closes our files."""

from tests.record.programs import published, unix_only


@unix_only("ulimit")
def test_huge_payloads_under_a_memory_limit_are_cut_and_crash_nothing(run, home):
    code = """
        import dataclasses, datetime, resource
        page = "y" * 30_000_000
        record()
        agenteye.flush()
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 200 * 2**20,) * 2)
        time.sleep(0.002)

        record(goal=page, odd=[float("nan"), datetime.date(2026, 1, 2)])
        agenteye.tool(lambda: dataclasses.make_dataclass("Page", ["text"])(page), capture=True)()
        with agenteye.model("m", messages=[{"role": "user", "content": page, "at": object()}]) as call:
            call.response({"role": "assistant", "content": [{"type": "text", "text": page}]})
        record(goal=[page] * 100)
    """
    run(code)
    _, odd, _, result, request, response, too_much = published(home)
    assert odd["odd"] == [None, "2026-01-02"]
    cut = (
        odd["goal"],
        result["output"]["text"],
        request["messages"][0]["content"],
        response["content"][0]["text"],
    )
    assert all(text.endswith("y…[cut: 30000000 bytes in all]") for text in cut)
    assert too_much["content_withheld"] == "low_memory"


@unix_only("daemons that close all descriptors")
def test_a_host_that_closes_all_descriptors_keeps_its_files_and_loses_no_event(run, home):
    code = """
        import socket
        from agenteye._record.spool.liveness import dead_writers
        agenteye.configure(flush_interval=60)
        record(0)
        agenteye.flush()
        record(1)
        os.closerange(3, 1024)
        ours, theirs = socket.socketpair()
        ours.setblocking(False), theirs.setblocking(False)
        files = [open(f"own{n}", "w") for n in range(100)]
        record(2)
        agenteye.flush()
        record(3)
        assert [os.fstat(file.fileno()).st_size for file in files] == [0] * 100
        ours.send(b"own")
        assert theirs.recv(999) == b"own"
        assert not dead_writers(os.environ["AGENTEYE_HOME"] + "/events")
    """
    run(code)
    assert sorted(event["n"] for event in published(home)) == [0, 1, 2, 3]
