"""The dashboard: its start beside Phoenix's, its pages as the store grows, and its use in a real browser.

Give two sizes for other stores than the usual: `python -m benchmarks.dashboard 1000000 10000000`.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import agenteye
from agenteye._store.database import Store
from benchmarks.harness import table
from benchmarks.serve import usage
from benchmarks.store_events import write_long_session, write_spool
from benchmarks.store_odd import ODD_INPUTS
from tests.backends import phoenix
from tests.dashboard.running import chromium, dashboard

SIZES = tuple(map(int, sys.argv[1:])) or (100_000, 1_000_000)
PAGES = {
    "Events": "/events",
    "Events of one environment": "/events?environment=staging",
    "Sessions": "/sessions",
    "Turns": "/turns",
    "Unrated turns": "/turns?unscored=rating",
    "One session": "/sessions/{session}",
    "One session of 10,000 events": "/sessions/long",
    "Its conversation": "/sessions/long?view=conversation",
    "Its findings and context": "/sessions/long?analyse=1",
    "One session, exported": "/export?id={session}",
    "Findings": "/findings",
    "Waiting": "/waiting",
    "Errors": "/errors",
    "Breakdown": "/stats",
    "Breakdown by custom field": "/stats?by=tenant_id",
    "Two-way table": "/stats?by=tool&across=tenant_id",
    "Calls": "/calls",
    "Breakdown by model, last hour": "/stats?since=1h",
    # These are asked to read everything, and grow with it.
    "Errors, all time": "/errors?since=all",
    "Breakdown by model, all time": "/stats?since=all",
    "Breakdown by custom field, all time": "/stats?by=tenant_id&since=all",
    "Compare two tenants, all time": "/compare?field=tenant_id&a=acme&b=globex",
}
WITHOUT_ROWS = {"One session, exported": "I will look that up.", "Findings": 'id="findings"'}
ODD_PAGES = {
    "Events": "/events",
    "Sessions": "/sessions",
    "The session": "/sessions/odd",
    "with a late step open": "/sessions/odd?step={step}",
    "Breakdown": "/stats?by=agent",
    "Calls": "/calls?by=agent",
}
BUSY_SECONDS, BUSY_EVENTS_PER_SECOND = 15, 1000


def ui(folder):
    return dashboard("ui", "--home", folder, new_python=True, PYTHONDONTWRITEBYTECODE="")


def seconds_for(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def fetch(server, path, expected="data-row"):
    response = server.get(path)
    if response.status != 200 or expected not in response.text:
        sys.exit(f"{path} gave status {response.status}, or lacks {expected!r}")


def seconds_to_first_page(folder, expected):
    start = time.perf_counter()
    with ui(folder) as server:
        fetch(server, "/sessions", expected)
        return time.perf_counter() - start


def starts(empty, full):
    start = time.perf_counter()
    with phoenix() as peer:
        peer.get("/")
        theirs = time.perf_counter() - start
    rows = [["Phoenix, empty", theirs, 1.0]]
    for name, folder, expected in ("empty", empty, "agenteye"), (f"{SIZES[-1]:,} events", full, "data-row"):
        ours = statistics.median(seconds_to_first_page(folder, expected) for _ in range(3))
        rows.append([f"agenteye ui, {name}", ours, f"{ours / theirs:.3f}"])
    table("From the command to the first page", ["", "seconds", "of Phoenix's"], rows)


def pages(servers, session_ids):
    rows = []
    for name, path in PAGES.items():
        paths = [path.format(session=session_id) for session_id in session_ids]
        expected = [WITHOUT_ROWS.get(name, "data-row")] * 2
        rounds = [list(map(seconds_for, [fetch] * 2, servers, paths, expected)) for _ in range(3)]
        small, large = (1000 * min(times) for times in zip(*rounds, strict=True))
        first = 1000 * rounds[0][1]  # It compiles templates, and diagnoses the sessions that it shows.
        rows.append([name, small, large, large / small, first, usage(servers[1].process.pid)[1]])
    table(
        "Milliseconds to serve a page, at best of three",
        ["", *(f"{size:,} events" for size in SIZES), "ratio", "first visit", "peak MB so far"],
        rows,
    )


def odd_inputs(scratch):
    rows = []
    for name, write in ODD_INPUTS.items():
        write(scratch / name)
        with ui(scratch / name) as server, Store(scratch / name) as store:
            server.wait_until_indexed()
            step = store.value("SELECT max(id) FROM spans")
            paths = [path.format(step=step) for path in ODD_PAGES.values()]
            times = [min(seconds_for(fetch, server, path) for _ in range(2)) for path in paths]
        rows.append([name, *(1000 * seconds for seconds in times)])
    table("Milliseconds to serve a page of an odd input", ["", *ODD_PAGES], rows)


def open_and_read(page, url):
    page.goto(url)
    page.keyboard.press("j")
    page.wait_for_selector("#panel article", state="attached")


def record_and_see(page, text):
    agenteye.event.error(session_id="live", agent_id="main", error_type="Marker", message=text)
    seen = """text => new Promise(function look(done) {
        if (document.querySelector("main").textContent.includes(text)) done();
        else setTimeout(look, 10, done);
    })"""
    page.evaluate(seen, text)


def delays(page):
    dice = random.Random(1)
    for number in range(10):
        time.sleep(dice.uniform(0.2, 0.7))  # At any point of the recorder's flush interval.
        yield seconds_for(record_and_see, page, f"marker {number}.")


def memory_on_a_busy_stream(page):
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")
    for second in range(1, BUSY_SECONDS + 1):
        for number in range(BUSY_EVENTS_PER_SECOND // 2):
            with agenteye.tool("fetch", input={"second": second, "number": number}):
                pass
        time.sleep(1)
        if second % 5 == 0:
            record_and_see(page, f"second {second}.")
            tools.send("HeapProfiler.collectGarbage")
            metrics = {
                each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]
            }
            yield [
                f"{second * BUSY_EVENTS_PER_SECOND:,}",
                metrics["JSHeapUsedSize"] / 1e6,
                int(metrics["Nodes"]),
            ]


def in_a_browser(server):
    agenteye.configure(base_dir=server.base_dir)
    with chromium() as browser, agenteye.session("busy"):
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(server.link)
        opening = [seconds_for(open_and_read, page, f"{server.url}/sessions/long") for _ in range(5)]
        page.goto(f"{server.url}/events")
        times = {
            "Open a session of 10,000 events and read a step": opening,
            "From an event to the page": [*delays(page)],
        }
        rows = [[name, statistics.median(seconds), max(seconds)] for name, seconds in times.items()]
        table(f"Seconds in Chromium, at {SIZES[-1]:,} events", ["", "median", "slowest"], rows)
        memory = list(memory_on_a_busy_stream(page))
        table(
            "A tab left on a busy stream", ["events since it opened", "script heap, MB", "DOM nodes"], memory
        )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(size)) for size in SIZES]
        session_ids = [
            write_spool(folder, size).session_ids[-1] for folder, size in zip(folders, SIZES, strict=True)
        ]
        for folder in folders:
            write_long_session(folder, 10_000)
        with ui(folders[0]) as small, ui(folders[1]) as large:
            for server in small, large:
                server.wait_until_indexed(timeout=3600)
            starts(Path(scratch, "empty"), folders[1])
            pages([small, large], session_ids)
            in_a_browser(large)
        agenteye.flush()
        odd_inputs(Path(scratch))


if __name__ == "__main__":
    main()
