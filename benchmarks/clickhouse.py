"""Send to ClickHouse's engine, and run the manual's queries on a fleet's spans: `clickhouse.py [SPANS]`.

Times are CPU seconds. The engine's include the Python of the stand-in for its HTTP interface.
"""

import json
import re
import resource
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from agenteye._collector.clickhouse.schema import TABLES
from benchmarks.harness import ROOT, count_lines, expect_delivered, table
from benchmarks.store_conversations import record
from benchmarks.store_events import write_spool
from tests import backends, kit
from tests.commands import run

DAYS = 10
SHORT_RUNS = partial(write_spool, events=50_000)
WORKLOADS = {
    "short runs": SHORT_RUNS,
    "support chat": partial(record, shape="support chat", sessions=100),
    "coding agent, 100 calls": partial(record, shape="coding agent", sessions=4, calls=100),
    "coding agent, 400 calls": partial(record, shape="coding agent", sessions=1, calls=400),
}


class Engine:
    def __init__(self, url):
        self.url = url

    def post(self, path, body=""):
        return backends.post(self.url + path, body)

    def sql(self, query):
        return self.post("/?database=agenteye&max_threads=1&max_insert_threads=1", query)

    def number(self, query):
        return int(self.sql(query))

    def usage(self):
        """CPU seconds, and bytes received."""
        return json.loads(self.post("/usage"))

    def merge(self):
        for each in TABLES.values():
            self.sql(f"OPTIMIZE TABLE {each.name} FINAL")

    def total(self, column):
        return self.number(f"SELECT sum({column}) FROM system.parts WHERE active AND database = 'agenteye'")


def collect(home, *arguments):
    """The CPU seconds that it takes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run("collect", "--once", "--drain-timeout", 3600, "--home", home, *arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def sending(engine, name, folder):
    """A row with and a row without content."""
    spool = folder / "spool"
    WORKLOADS[name](spool)
    events = count_lines(spool)
    recorded = sum(path.stat().st_size for path in spool.glob("events/*.jsonl"))
    alone = collect(shutil.copytree(spool, folder / "alone"), "--local")
    for content in "no", "yes":
        engine.post("/", "DROP DATABASE IF EXISTS agenteye SYNC")
        cpu, received = engine.usage()
        home = shutil.copytree(spool, folder / content)
        ours = collect(home, "--clickhouse", engine.url, *["--content"] * (content == "yes"))
        engine.merge()
        cpu, received = (
            after - before for after, before in zip(engine.usage(), (cpu, received), strict=True)
        )
        expect_delivered(engine.number("SELECT count() FROM events"), events)
        rows = engine.total("rows")
        speeds = events / alone, events / ours, rows / ours, rows / cpu
        sizes = recorded, received, engine.total("bytes_on_disk")
        yield name, content, *speeds, *(size / events for size in sizes)


def multiply(engine, spans):
    """Copy the rows that are there, under new ids and over `DAYS` days, until there are so many spans."""
    copies = -(-spans // engine.number("SELECT count() FROM spans") // DAYS)
    for view in "spans", "waits", "turns", "sessions":
        name = TABLES[view].name
        times = [column for column, type_ in TABLES[view].columns.items() if "DateTime" in type_]
        engine.sql(f"CREATE TABLE seed ENGINE = Memory AS SELECT * FROM {name} FINAL")
        engine.sql(f"TRUNCATE TABLE {name}")
        engine.sql(f"SYSTEM STOP MERGES {name}")  # As in a table that is being written, FINAL has work to do.
        for day in range(DAYS):
            changes = [f"lower(hex(sipHash128(session_id, {day}, number))) AS session_id"]
            changes += [f"{time} - toIntervalDay({day}) AS {time}" for time in times]
            rows = f"seed.* REPLACE ({', '.join(changes)}) FROM numbers({copies}) AS copy, seed"
            engine.sql(f"INSERT INTO {name} SELECT {rows}")
        engine.sql("DROP TABLE seed")


def queries(engine):
    session = engine.sql("SELECT session_id FROM session_rows LIMIT 1").strip()
    manual = (ROOT / "docs/reference/clickhouse.md").read_text().replace("checkout-4711", session)
    for title, query in re.findall(r"```sql\n-- (.*?)\n(.*?)```", manual, re.DOTALL):
        seconds = []
        for _ in range(2):
            before, _ = engine.usage()
            answer = engine.sql(query)
            seconds.append(engine.usage()[0] - before)
        yield title, answer.count("\n"), min(seconds)


def time_sending(engine):
    rows = []
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            rows += sending(engine, name, Path(folder))
    speeds = "events/s, --local", "events/s, --clickhouse", "rows/s, collector", "rows/s, engine"
    sizes = "bytes/event, recorded", "on the wire", "on disk"
    table("Sending, for each CPU second", ["workload", "content", *speeds, *sizes], rows)


def write_waits(home):
    """Waits for 2 spans in 100. Of those, 1 in 20 is open."""
    events = []
    for number in range(200):
        wait = {"input_id": "q", "session": f"asks-{number}"}
        events.append(kit.event(kit.NOW - 60, "human_wait", **wait))
        if number % 20:
            events.append(kit.event(kit.NOW - 30, "human_input", **wait))
    kit.spool(home, events)


def time_queries(engine, spans):
    engine.post("/", "DROP DATABASE IF EXISTS agenteye SYNC")
    with tempfile.TemporaryDirectory() as home:
        write_spool(home, 20_000)
        write_waits(Path(home))
        collect(home, "--clickhouse", engine.url)
    multiply(engine, spans)
    counts = (engine.number(f"SELECT count() FROM {name}") for name in ("span_rows", "session_rows"))
    title = "Queries on {:,} spans in {:,} sessions, with one thread".format(*counts)
    table(title, ["query", "rows", "CPU seconds"], queries(engine))


if __name__ == "__main__":
    with backends.clickhouse() as url:
        if not sys.argv[1:]:
            time_sending(Engine(url))
        time_queries(Engine(url), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
