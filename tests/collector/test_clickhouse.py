"""Real collectors and commands, against the real engine."""

import gzip
import itertools
import json
import random
import re
from pathlib import Path

import pytest

import agenteye
from agenteye._collector.clickhouse.reading import Fleet
from agenteye._store import derived
from agenteye._store.database import Store
from agenteye._store.deletion.deleting import withdraw_events
from agenteye._store.ingest.indexing import Indexer
from benchmarks.store_conversations import record
from tests import backends
from tests.backends import wait_for
from tests.collector.rig import Ingest, collector, destinations, once, spool_lines, stored_sessions
from tests.commands import COMMAND, ROOT, command, python, refusal, rows
from tests.kit import DAY, HOUR, NOW, event, indexed, jsonl, model, spool, tool, turn
from tests.server import rig as serving

VIEWS = ("events", "spans", "turns", "sessions", "scores")
JSON_COLUMNS = ("fields", "earlier_fields", "scores")
SPAN = "ab" * 8
MANUAL = Path(ROOT, "docs/reference/clickhouse.md")
TTLS = re.findall(r"`(ALTER TABLE [^`]* TTL [^`]*)`", MANUAL.read_text())  # For one server, and a cluster.
LAYOUTS = pytest.mark.parametrize("cluster", ["", "solo"])

_numbers = itertools.count()


class Server:
    """One database of the engine."""

    def __init__(self, root):
        self.root = root
        self.database = f"fleet_{next(_numbers)}"
        self.url = f"{root}/?database={self.database}"

    def post(self, path, body=""):
        return backends.post(self.root + path, body)

    def sql(self, query):
        found = self.post(f"/?database={self.database}&default_format=JSONEachRow", query)
        return [json.loads(line) for line in found.split("\n")[:-1]]

    def column(self, query):
        return [next(iter(row.values())) for row in self.sql(query)]

    def fail(self, *faults):
        self.post("/faults", json.dumps(faults))

    def collect(self, *arguments, **options):
        return once("--clickhouse", self.url, *arguments, **options)

    def as_first_release(self, cluster):
        """Make the tables as that did. On an old engine, it got no further than the view `sessions`."""
        frozen = gzip.decompress(Path(ROOT, "tests/formats/clickhouse-1.json.gz").read_bytes())
        for statement in json.loads(frozen)[cluster]:
            try:
                self.post("/", statement.replace("DATABASE_NAME", self.database))
            except RuntimeError as error:
                if "divide" not in str(error):
                    raise
                break

    def limited_to(self, *grants):
        """The URL for a user with just these rights."""
        if [*map(int, self.post("/", "SELECT version()").split("."))] < [26, 11]:
            pytest.skip("This engine has no EXECUTE AS.")
        self.post("/", "CREATE USER OR REPLACE limited")
        for grant in grants:
            self.post("/", grant.replace("agenteye.", f"{self.database}.").replace("collector", "limited"))
        return self.url.replace("://", "://limited@")

    def mutations(self):
        return self.column(f"SELECT table FROM system.mutations WHERE database = '{self.database}'")

    def written(self, table):
        """How many rows have been inserted, replaced ones too."""
        return self.column(f"SELECT count() FROM {table}")[0]

    def holds(self, text):
        tables = (f"{view[:-1]}_rows" for view in (*VIEWS, "waits"))
        return any(text in json.dumps(self.sql(f"SELECT * FROM {table}")) for table in tables)


@pytest.fixture(scope="module")
def engine():
    with backends.clickhouse() as url:
        yield url


@pytest.fixture
def server(engine):
    server = Server(engine)
    yield server
    server.fail()
    server.post("/", f"DROP DATABASE IF EXISTS {server.database}")


def assert_same_as_store(server, home):
    """Every view has the store's columns, in order, and its rows."""
    with agenteye.open(home) as store:
        (offset,) = store.sql("SELECT value FROM meta WHERE name = 'id_offset'")[0].values()
        for view in VIEWS:
            query = f"SELECT * FROM {view} ORDER BY {'session_id' if view == 'sessions' else 'id'}"
            ours, (_, theirs) = store.sql(query), Fleet(server.url).query(query)
            assert [_comparable(row, offset) for row in theirs] == [_comparable(row, 0) for row in ours]


def _comparable(row, offset):
    def plain(name, value):
        if value is not None and name in JSON_COLUMNS:
            return json.loads(value)
        return value - offset if isinstance(value, int) and value > 2**40 and offset else value

    return [(name, plain(name, value)) for name, value in row.items()]


def on(cluster):
    return ["--clickhouse-cluster", cluster] if cluster else []


def busy_session(session="s"):
    """Every kind of row."""
    ids = {"session": session}
    return [
        *turn(0, 20, goal="Find a flight", span_id=SPAN, tenant="acme", **ids),
        *model(1, 2, **ids),
        *model(3, 4, name="our-own-model", **ids),
        *tool(5, 6, result={"error": "Timeout: no answer from the airline"}, **ids),
        event(7, "human_wait", input_id="q", prompt="May I?", **ids),
        event(12, "human_input", input_id="q", response="Go on", user_id="kim", duration_ms=3000, **ids),
        event(21, "score", name="helpful", value=True, span_id=SPAN, comment="It's fine", **ids),
        event(22, "score", name="helpful", value=0, span_id=SPAN, **ids),
        event(23, "score", name="tone", value="polite", **ids),
        *turn(30, 40, outcome="failed", **ids),
        event(50, "agent_start", **ids),
        event(51, "tool_use", tool_name="hang", tool_call_id="h", **ids),
    ]


def test_the_views_equal_the_stores(home, server):
    indexed(home, busy_session("from before")).close()
    server.collect("--content")
    spool(home, busy_session('it\'s \\ "odd" \N{PENGUIN}\t?'))
    server.collect("--content")
    assert_same_as_store(server, home)
    assert server.column("SELECT count() FROM spans WHERE cost_usd > 0") == [2]
    assert [(each["behind"], each["set_aside"]) for each in destinations(home)] == [(0, 0)]


@pytest.mark.parametrize("seed", range(3))
def test_one_current_row_whatever_the_order_of_arrival(home, server, seed):
    events = busy_session() + busy_session("t")
    if seed:
        random.Random(seed).shuffle(events)
    else:
        events.sort(key=lambda each: each["timestamp"])
    for start in range(0, len(events), 10):
        spool(home, events[start : start + 10])
        server.collect("--content")
    assert_same_as_store(server, home)


def test_a_wait_whose_answer_moves_its_start_is_one_row(home, server):
    spool(home, [event(7, "human_wait", input_id="q")])
    server.collect()
    spool(home, [event(12, "human_input", input_id="q", duration_ms=60_000)])
    server.collect()
    assert server.column("SELECT status FROM spans") == ["success"]


def test_a_resend_a_repricing_and_new_rules_leave_one_row(home, server):
    spool(home, busy_session())
    server.collect("--content")
    command("collect", "--forget", server.url)
    server.collect("--content")
    (home / "prices.toml").write_text('["our-own-model"]\ninput = 1000\noutput = 0\n')
    server.collect("--content")
    assert server.column("SELECT cost_usd FROM spans WHERE name = 'our-own-model'") == [1]
    assert_same_as_store(server, home)

    with Store(home) as store, store.transaction() as db:
        db.execute("UPDATE meta SET value = ? WHERE name = 'rules'", [derived.RULES_VERSION - 1])
        db.execute("UPDATE span_rows SET id = 1000 WHERE name = 'hang'")  # What only the old rules made.
        db.execute("UPDATE span_rows SET cost = 1 WHERE id = 1000")
    spool(home, turn(60, 61))
    server.collect("--content")
    assert_same_as_store(server, home)


def test_events_that_are_taken_back_disappear(home, server):
    spool(home, [*tool(0, 1), *tool(2, 3, call="wrong"), *turn(0, 1, session="wrong")])
    server.collect("--content")
    with Store(home) as store, store.transaction():
        withdraw_events(store, [3, 4, 5, 6], None, Indexer(store).prepare())
    server.collect("--content")
    assert server.column("SELECT count() FROM events") == [2]
    assert_same_as_store(server, home)


def test_a_death_reaches_the_open_rows(home, server):
    script = """if True:
        import agenteye, os, subprocess, sys
        with agenteye.session("s"), agenteye.agent("a"), agenteye.tool("t"):
            agenteye.flush()
            subprocess.run(sys.argv[1:])
            os.kill(os.getpid(), 9)"""
    python("-c", script, *COMMAND, "collect", "--once", "--clickhouse", server.url, status=-9)
    assert server.column("SELECT status FROM spans") == ["running"] * 2
    server.collect()
    assert server.column("SELECT error FROM spans") == ["the process died"] * 2
    for view in "spans", "turns", "sessions":
        assert server.column(f"SELECT DISTINCT status FROM {view}") == ["unfinished"]


def test_statuses_change_with_time_though_the_host_is_gone(home, server):
    soon = NOW + 60
    spool(home, [event(soon, "agent_start"), event(soon + 1, "tool_use", tool_name="t", tool_call_id="t")])
    waiting = [event(soon, "agent_start", session="w"), event(soon, "human_wait", input_id="q", session="w")]
    spool(home, waiting)
    server.collect()

    def statuses_after(seconds):
        """Move the rows' deadlines back, since the engine's clock cannot be moved on."""
        for table in "span_rows", "turn_rows", "session_rows":
            earlier = f"status_until = status_until - INTERVAL {seconds} SECOND"
            server.sql(f"ALTER TABLE {table} UPDATE {earlier} WHERE 1 SETTINGS mutations_sync = 1")
        orders = {"spans": "session_id, kind", "turns": "session_id", "sessions": "session_id"}
        return [server.column(f"SELECT status FROM {view} ORDER BY {by}") for view, by in orders.items()]

    assert statuses_after(0) == [["running", "running", "waiting", "waiting"], *[["running", "waiting"]] * 2]
    over = ["unfinished"]
    assert statuses_after(2 * HOUR) == [[*over * 2, "waiting", "waiting"], *[[*over, "waiting"]] * 2]
    assert statuses_after(31 * DAY) == [[*over * 3, "expired"], over * 2, over * 2]


def test_a_long_session_is_not_sent_again_but_its_open_steps_are(home, server):
    calls = [each for number in range(500) for each in tool(number + 1, number + 1.5, call=str(number))]
    spool(home, [event(0, "agent_start"), *calls])
    server.collect()
    server.sql("SYSTEM STOP MERGES span_rows")
    before = server.written("span_rows")
    assert server.column("SELECT status FROM spans WHERE kind = 'agent'") == ["unfinished"]
    spool(home, tool(NOW, NOW + 1, call="new"))
    server.collect()
    assert server.written("span_rows") - before == 2
    assert server.column("SELECT status FROM spans WHERE kind = 'agent'") == ["running"]


def test_a_session_on_three_hosts_is_one_row(home, server, tmp_path):
    parts = {
        "first": [
            *turn(0, 10, goal="Begin", span_id=SPAN),
            *model(1, 2),
            event(11, "score", name="n", value=1),
        ],
        "second": [*turn(20, 30, outcome="failed", goal="Go on"), *model(21, 22)],
        "third": [
            event(40, "score", name="n", value=0, span_id=SPAN),
            event(41, "score", name="n", value=1, session="x"),
        ],
    }
    for host, events in parts.items():
        spool(tmp_path / host, events)
        server.collect("--content", "--home", tmp_path / host)
        spool(home, events)

    (whole,) = rows("sql", "SELECT * FROM sessions")
    (merged,) = rows("sql", "SELECT * FROM sessions", "--clickhouse", server.url)
    assert _comparable(merged, 0) == _comparable(whole, 0)
    assert server.column("SELECT count() FROM spans JOIN events ON events.id = spans.opener_id") == [4]
    assert command("export", "s", "--clickhouse", server.url) == command("export", "s")


def test_a_session_that_goes_on_after_it_was_pruned_adds_up(home, server):
    spool(home, [*turn(0, 10), *model(1, 2)])
    server.collect("--keep", "1d")
    assert stored_sessions(home) == set()
    spool(home, [*turn(NOW - 9, NOW), *model(NOW - 2, NOW - 1)])
    server.collect()
    assert server.sql("SELECT turns, events FROM sessions") == [{"turns": 2, "events": 8}]
    assert server.column("SELECT count() FROM spans") == [4]


def test_trimming_a_session_that_goes_on_takes_nothing_from_the_copy(home, server, tmp_path):
    old = [*turn(0, 10), *model(1, 2), event(20, "agent_start"), *model(21, 22), *model(23, 24, name="ours")]
    recent = tool(NOW - 9, NOW - 8)
    spool(home, [*old, *recent])
    server.collect("--content", "--keep", "1d")
    assert rows("sql", "SELECT model_calls FROM sessions") == [{"model_calls": 0}]
    later = [*model(NOW - 2, NOW - 1), event(NOW, "agent_end")]
    spool(home, later)
    server.collect("--content")

    spool(tmp_path, [*old, *recent, *later])
    totals = "model_calls, input_tokens, round(cost_usd, 9) AS cost, calls_without_price"
    for query in f"SELECT events, turns, {totals} FROM sessions", f"SELECT {totals} FROM turns ORDER BY id":
        assert server.sql(query) == rows("sql", query, "--home", tmp_path)
    assert server.column("SELECT count() FROM spans") == [7]


def test_erase_deletes_there_even_after_a_failure_and_spares_a_new_run(home, server, tmp_path):
    spool(home, [*busy_session("ERASED"), *busy_session("reused"), *busy_session("kept")])
    spool(tmp_path, busy_session("ERASED elsewhere"))
    server.collect("--content")
    server.collect("--content", "--home", tmp_path)
    assert "Queued the deletion" in command("erase", "--session", "ERASED,reused,ERASED elsewhere", "--yes")
    assert not any(b"ERASED" in path.read_bytes() for path in home.glob("store.db*"))

    spool(home, turn(NOW + HOUR, NOW + HOUR + 1, session="reused"))
    server.fail(["DELETE WHERE", 500, "Code: 497. DB::Exception: Not enough privileges. (ACCESS_DENIED)"])
    assert "Code: 497" in server.collect("--content")
    assert not server.holds("ERASED")
    assert_same_as_store(server, home)


def test_an_erasure_is_pending_until_its_rows_are_gone_and_holds_up_nothing(home, server):
    spool(home, [*busy_session("ERASED"), *busy_session("kept")])
    server.collect("--content")
    server.sql("SYSTEM STOP MERGES event_rows")
    command("erase", "--session", "ERASED", "--yes")
    spool(home, turn(NOW + HOUR, NOW + HOUR + 1, session="ERASED"))
    with collector("--clickhouse", server.url, "--content", "--drain-timeout", 0.5) as running:
        wait_for(
            lambda: server.column("SELECT count() FROM turns WHERE started_at > now()") == [1], "the new run"
        )
        running.stop()
        assert "1 erasure pending" in running.log
    assert "1 erasure pending" in command("status")
    assert "Find a flight" in command("export", "ERASED", "--clickhouse", server.url)
    assert len(server.mutations()) == len(set(server.mutations()))

    server.sql(f"KILL MUTATION WHERE database = '{server.database}'")
    server.sql("SYSTEM START MERGES event_rows")
    server.collect("--content")  # It asks again, and spares the new run.
    assert "up to date" in command("status")
    assert_same_as_store(server, home)


def test_a_mutation_that_fails_is_named(home, server):
    spool(home, turn(0, 1))
    server.collect()
    server.sql("ALTER TABLE turn_rows DELETE WHERE throwIf(id > 0, 'broken') SETTINGS mutations_sync = 0")
    command("erase", "--session", "s", "--yes")
    with collector("--clickhouse", server.url) as running:
        running.wait_for_log("mutation fails")
    (state,) = destinations(home)
    assert state["pending_erasures"] == 1
    server.sql(f"KILL MUTATION WHERE database = '{server.database}' AND command LIKE '%broken%'")
    server.collect()
    assert server.written("turn_rows") == 0


def test_while_a_replica_is_down_each_table_gets_one_mutation_and_sending_goes_on(home, server):
    spool(home, busy_session("ERASED"))
    server.collect(*on("solo"))
    command("erase", "--session", "ERASED", "--yes")
    spool(home, turn(0, 1))
    late = ["event_rows_shard ON", 408, "Code: 159. DB::Exception: 1 unfinished hosts. (TIMEOUT_EXCEEDED)"]
    down = ["clusterAllReplicas", 500, "Code: 279. DB::NetException: All connection tries failed."]
    server.fail(late, ["score_rows_shard ON", 503, "restarting"], *[down] * 1000)
    with collector("--clickhouse", server.url, *on("solo")) as running:
        running.wait_for_log("cannot see whether an erasure is done")
        wait_for(lambda: "s" in server.column("SELECT session_id FROM sessions"), "the later session")
    others = "score", "session", "span", "turn", "wait"  # The fault took the first in the engine's place.
    assert sorted(server.mutations()) == [f"{name}_rows_shard" for name in others]
    assert "1 erasure pending" in command("status")


@LAYOUTS
def test_the_first_releases_tables_are_brought_up_to_date(home, server, tmp_path, cluster):
    server.as_first_release(cluster)
    wait = {"id": 1, "session_id": "old", "kind": "human", "status": "waiting", "opener_id": 1, "version": 1}
    server.sql(f"INSERT INTO span_rows FORMAT JSONEachRow {json.dumps(wait)}")
    retry = [*model(1, 2, usage={"error": "429"}, session="r"), *model(3, 4, session="r", attempt=2)]
    spool(home, [*busy_session(), *turn(0, 5, session="r"), *retry])
    server.collect("--content", *on(cluster))
    assert server.column("SELECT session_id FROM waits ORDER BY id") == ["old", "s"]
    assert server.column("SELECT count() FROM spans WHERE retried") == [1]
    server.sql(f"INSERT INTO span_rows FORMAT JSONEachRow {json.dumps(wait | {'version': 2, 'removed': 1})}")
    assert_same_as_store(server, home)


@pytest.mark.parametrize(("cluster", "is_upgrade"), [("", True), ("solo", False)])
def test_the_manuals_rights_are_enough(home, server, cluster, is_upgrade):
    grants = re.findall(r"^(GRANT .*?);(.*)", MANUAL.read_text(), re.MULTILINE)
    url = server.limited_to(*(grant for grant, remark in grants if cluster or "cluster" not in remark))
    if is_upgrade:
        server.as_first_release(cluster)
    spool(home, [*busy_session(), *busy_session("ERASED")])
    log = once("--clickhouse", url, "--content", *on(cluster))
    command("erase", "--session", "ERASED", "--yes")
    assert "WARNING" not in log + once("--clickhouse", url, "--content", *on(cluster))
    assert_same_as_store(server, home)


def test_without_the_right_to_upgrade_older_tables_still_get_rows_and_erasures(home, server):
    url = server.limited_to("GRANT SELECT, INSERT, ALTER DELETE ON agenteye.* TO collector")
    server.as_first_release("")
    spool(home, [*busy_session(), *busy_session("ERASED")])
    assert "ALTER ADD COLUMN" in once("--clickhouse", url)
    command("erase", "--session", "ERASED", "--yes")
    once("--clickhouse", url)
    assert server.column("SELECT DISTINCT session_id FROM events") == ["s"]


@LAYOUTS
def test_a_wait_is_answered_from_another_host(home, server, tmp_path, cluster):
    def ask(at, session, id_="q"):
        return event(NOW + at, "human_wait", input_id=id_, session=session)

    def answer(at, session, id_="q"):
        return event(NOW + at, "human_input", input_id=id_, session=session)

    asking = [
        *(event(NOW - 90, "agent_start", session=name) for name in ("blocked", "half", "again")),
        *(ask(-80, name) for name in ("blocked", "half", "again", "ended", "went on", "skewed", "stale")),
        ask(-70, "half", "other"),
        ask(-10, "again"),
        event(NOW - 5, "note", session="blocked"),
        *turn(NOW - 90, NOW - 79, session="ended", outcome="waiting"),
        *turn(NOW - 90, NOW - 5, session="went on"),
    ]
    answering = [answer(-60, name) for name in ("blocked", "half", "again", "ended", "went on")]
    answering += [answer(-81, "skewed"), answer(-HOUR, "stale"), *turn(NOW - 59, NOW - 58, session="ended")]
    asking.append(ask(-80, "replayed"))
    answering += [ask(-61, "replayed"), answer(-60, "replayed")]
    asking += [ask(-9, "twice"), answer(-8, "twice"), ask(-7, "twice")]
    for folder, events in (tmp_path, answering), (home, asking):
        spool(folder, events)
        server.collect("--home", folder, *on(cluster))

    waiting = "SELECT DISTINCT session_id FROM {} WHERE status = 'waiting' ORDER BY session_id"
    for view in "waits", "(SELECT * FROM spans WHERE ended_at IS NULL)", "sessions":
        assert server.column(waiting.format(view)) == ["again", "half", "stale", "twice"]
    assert server.column("SELECT count() FROM waits WHERE status = 'waiting'") == [4]
    assert server.column("SELECT count() FROM sessions WHERE waiting_since IS NOT NULL") == [4]
    statuses = "SELECT session_id || ' ' || status FROM {} WHERE status != 'waiting' ORDER BY 1"
    settled = ["blocked running", "ended success", "went on success"]
    assert sorted(set(server.column(statuses.format("turns")))) == settled
    assert set(settled) < set(server.column(statuses.format("sessions")))


def test_a_score_that_is_taken_back_disappears(home, server):
    spool(home, busy_session())
    server.collect("--content")
    spool(home, [event(60, "score", name="helpful", value=None, span_id=SPAN)])
    server.collect("--content")
    assert server.column("SELECT name FROM scores") == ["tone"]
    assert_same_as_store(server, home)


def test_retention_waits_for_delivery(home, server):
    spool(home, turn(0, 10))
    server.fail(*[["INSERT", 503, "down"]] * 100)
    with collector("--clickhouse", server.url, "--keep", "1d") as running:
        running.wait_for_log("HTTP 503")
    command("prune", "--older-than", "1d", status=None)
    assert stored_sessions(home) == {"s"}


def test_content_stays_behind_unless_asked_for(home, server):
    said = "SECRET is what I said, word for word"
    events = [
        *turn(0, 20, outcome=f"failed: {said}", goal=said, tenant="acme", note=said, api_key="SECRET"),
        event(1, "model_request", model="gpt-4o", messages=[{"role": "user", "content": said}], step=said),
        event(2, "model_response", content=said, stop_reason=said, step="two"),
        *tool(3, 4, input={"q": said}, result={"error": said}),
        event(5, "human_wait", input_id="q", prompt=said, reason=said),
        event(6, "human_input", input_id="q", response=said, user_id=said),
        event(7, "error", error_type=said, message=said),
        event(21, "score", name="a", value=said, comment=said),
    ]
    spool(home, events)
    server.collect()
    assert not server.holds("SECRET")
    assert server.sql("SELECT status, fields FROM turns") == [
        {"status": "failed", "fields": '{"tenant":"acme"}'}
    ]
    shown = [(row["kind"], row["status"]) for row in rows("show", "s", "--clickhouse", server.url)]
    assert shown == [(row["kind"], row["status"]) for row in rows("show", "s")]


def test_imported_events_stay_here(home, server, tmp_path):
    (file := tmp_path / "old.jsonl").write_bytes(
        jsonl([*busy_session("IMPORTED"), *turn(0, 1, goal="IMPORTED"), *tool(0.1, 0.2, name="IMPORTED")])
    )
    server.collect("--content")
    command("import", file)
    file.write_bytes(jsonl([event(-1, "note", session="IMPORTED")]))  # It is derived again.
    command("import", file)
    spool(home, turn(5, 6))
    server.collect("--content")
    assert server.column("SELECT count() FROM events") == [2]
    assert not server.holds("IMPORTED")


def test_serve_sends_a_trace_once_it_is_whole_and_prices_it(home, server):
    with serving.server("--clickhouse", server.url) as running:
        running.send_spans(serving.model_span(2, 1), serving.model_span(2, 1, trace=2))
        wait_for(lambda: serving.query(home, "SELECT 1 FROM events WHERE provisional"), "provisional events")
        running.send_spans(serving.agent_span(1))
        wait_for(lambda: serving.query(home, "SELECT 1 FROM turns"), "the trace")
        assert running.stop() == 0
    assert server.column("SELECT count() FROM spans WHERE cost_usd > 0") == [1]
    assert server.column("SELECT count() FROM spans") == [2]
    assert server.column("SELECT DISTINCT session_id FROM events") == ["chat"]


def test_odd_values_arrive(home, server):
    lines = [
        event(0, "tool_result", tool_name="\0\\N", tool_call_id="1", duration_ms=1e300, big=2**63),
        event(0, "note", session="") | {"timestamp": "1970-01-01T00:00:00Z"},
        event(0, "agent_start", session="far") | {"timestamp": "9998-01-01T00:00:00Z"},
        *(event(-day * DAY, "note", session="days") for day in range(150)),
    ]
    spool(home, lines)
    server.collect("--content")
    assert sorted(server.column("SELECT line FROM events")) == sorted(jsonl(lines).decode().splitlines())


def test_errors_are_retried_whatever_their_status(home, server):
    spool(home, busy_session())
    late = "\r\n__exception__\r\ntag\r\nCode: 241. DB::Exception: Out of memory. (MEMORY_LIMIT_EXCEEDED)"
    crowded = ["span_rows FORMAT", 500, "Code: 252. DB::Exception: Too many parts. (TOO_MANY_PARTS)"]
    server.fail(["EXISTS", 200, ""], ["CREATE VIEW", 500, "?"], ["turn_rows FORMAT", 200, late], crowded)
    log = server.collect("--content")
    assert "not the reply of this protocol" in log
    assert "Code: 241" in log
    assert_same_as_store(server, home)


def test_a_row_that_is_refused_holds_up_no_other(home, server):
    spool(home, [*tool(0, 1), event(2, "tool_use", input="poison")])
    server.fail(*[["poison", 400, "Code: 117. DB::Exception: No. (INCORRECT_DATA)"]] * 50)
    assert "1 change set aside" in server.collect("--content", expect=1)
    assert server.column("SELECT count() FROM events") == [2]
    server.fail()
    server.collect("--retry-rejected")
    assert server.column("SELECT count() FROM events") == [3]


def test_passwords_come_from_the_url_or_the_environment_and_are_never_shown(home, server):
    spool(home, turn(0, 1))
    server.collect(CLICKHOUSE_USER="fleet", CLICKHOUSE_PASSWORD="open sesame")
    url = server.url.replace("://", "://fleet:open%20sesame@")
    assert rows("sql", "SELECT count() AS n FROM turns", "--clickhouse", url) == [{"n": 1}]
    wrong = url.replace("open%20", "shut-")
    assert "sesame" not in refusal("sql", "SELECT 1", "--clickhouse", wrong)
    spool(home, turn(2, 3))
    with collector("--clickhouse", wrong) as running:
        running.wait_for_log("Authentication failed")
        assert "sesame" not in running.log
    assert not any(b"sesame" in path.read_bytes() for path in home.glob("store.db*"))


def test_a_collector_that_is_stopped_sends_what_has_gathered_and_drops_the_log(home, server):
    with Ingest() as ingest, collector("--clickhouse", server.url, "--forward", ingest.url) as running:
        for number in range(10):
            spool(home, [event(number, "note")])
            wait_for(lambda sent=number + 1: len(ingest.lines) == sent, "the event")
        assert running.stop() == 0
    assert server.column("SELECT count() FROM events") == [10]
    with Store(home) as store:
        assert store.value("SELECT count(*) FROM changes") == 1


def test_forgetting_the_destination_ends_the_log(home, server):
    spool(home, turn(0, 1))
    server.collect()
    command("collect", "--forget", server.url)
    with indexed(home, turn(2, 3)) as store:
        assert store.value("SELECT count(*) FROM changes") == 0


def test_sql_only_reads_and_names_what_is_wrong(home, server):
    spool(home, turn(0, 1))
    server.collect()
    remote = "--clickhouse", server.url
    assert "readonly" in refusal("sql", "DROP TABLE span_rows", *remote)
    assert "nowhere" in refusal("sql", "SELECT * FROM nowhere", *remote)
    assert "FORMAT" in refusal("sql", "SELECT 'a' FORMAT TSV", *remote)
    assert command("sql", "SELECT kind, 1 + 1 AS n FROM spans", "--csv", *remote).split() == [
        "kind,n",
        "agent,2",
    ]
    server.fail(
        ["late", 200, '["n"]\n["UInt64"]\n["1"]\n\r\n__exception__\r\nx\r\nCode: 159. DB::Exception: Slow\n']
    )
    assert "Code: 159" in refusal("sql", "SELECT 'late'", "--json", *remote)


def test_show_and_export_open_a_session_by_any_of_its_names(home, server, tmp_path):
    spool(home, [*busy_session("it's one"), *busy_session("it's two"), *turn(99, 100, session="newest")])
    server.collect("--content")
    elsewhere = "--clickhouse", server.url, "--home", tmp_path / "empty"
    for name in "it's one", "last":
        assert command("export", name, *elsewhere) == command("export", name)
    transcript = "show", "it's one", "--transcript"
    assert command(*transcript, *elsewhere) == command(*transcript)
    assert "Did you mean" in refusal("show", "it's o", *elsewhere)
    assert "Several sessions" in refusal("show", "it", *elsewhere)
    assert "no session" in refusal("show", "none", *elsewhere)
    assert not (tmp_path / "empty").exists()


def test_a_long_history_is_sent_about_once_and_comes_back_whole(home, server):
    recorded = record(home, "coding agent", sessions=1, calls=150)
    lines = spool_lines(home)
    for path in home.glob("events/*.jsonl"):
        path.unlink()
    for part in lines[:400], lines[400:]:  # The second collector does not know what the first has sent.
        spool(home, b"\n".join([*part, b""]))
        server.collect("--content")
    assert server.column("SELECT sum(length(line)) FROM events")[0] < recorded / 5
    assert server.column("SELECT min(isValidJSON(line)) FROM events") == [1]
    assert command("export", "last", "--clickhouse", server.url).encode().splitlines() == lines


def test_the_manuals_queries_run(home, server):
    spool(home, busy_session())
    server.collect()
    queries = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert queries
    for query in *queries, TTLS[0]:
        server.sql(query)


def test_on_a_cluster_rows_go_through_distributed_tables(home, server):
    spool(home, [*busy_session(), *busy_session("ERASED")])
    server.collect("--content", "--clickhouse-cluster", "solo")
    spool(home, [event(-1, "agent_start")])
    command("erase", "--session", "ERASED", "--yes")
    server.collect("--content", "--clickhouse-cluster", "solo")
    assert_same_as_store(server, home)
    engines = server.column(f"SELECT engine_full FROM system.tables WHERE database = '{server.database}'")
    assert sum("cityHash64(session_id)" in engine for engine in engines) == len(VIEWS) + 1
    server.sql(TTLS[1].replace("NAME", "'solo'"))
    assert "needs --clickhouse" in refusal("collect", "--local", "--clickhouse-cluster", "solo")
