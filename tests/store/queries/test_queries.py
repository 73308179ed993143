import json

import pytest

from agenteye._base.errors import UserError
from agenteye._base.quantities import parse_age, parse_size, parse_time
from agenteye._explorer import Explorer
from agenteye._store.queries import durations, events, filters, stats
from agenteye._store.queries.scratch import scratch_space
from tests.kit import DAY, HOUR, NOW, START, event, has, model, spool, tool, turn

ONE = {"session": "one", "environment": "prod", "tenant_id": "acme", "retries": 3}
TWO = {"session": "two,2", "agent": "b", "tenant_id": "Big Co", "retries": 12, "beta": True}


def explorer(home, recorded):
    spool(home, recorded)
    store = Explorer(home, live=False)
    store.refresh()
    return store


@pytest.fixture(params=[200, 0], ids=["by session", "by scan"])
def store(home, request, monkeypatch):
    monkeypatch.setattr(filters, "_FEW_SESSIONS", request.param)
    one = turn(0, 9, goal="退款订单", **ONE) + tool(1, 2, "lookup", input={"q": 'say "Grüße" 100%'}, **ONE)
    two = turn(NOW - 60, NOW - 50, "failed", **TWO) + model(NOW - 59, NOW - 57, **TWO)
    with explorer(home, [*one, *two, event(NOW - 55, "error", error_type="E", message="m", **TWO)]) as store:
        yield store


@pytest.mark.parametrize(
    ("given", "found", "event_count", "calls"),
    [
        ({"environment": "prod,staging"}, ["one"], 4, ["lookup"]),
        ({"agent": "b"}, ["two,2"], 5, ["gpt-4o"]),
        ({"session": "two,2"}, ["two,2"], 5, ["gpt-4o"]),
        ({"session": "one, other"}, ["one"], 4, ["lookup"]),
        ({"type": "tool_use"}, ["one"], 1, ["lookup"]),
        ({"type": "error"}, ["two,2"], 1, ["E"]),
        ({"status": "failed,running"}, ["two,2"], 5, ["gpt-4o"]),
        ({"since": "1d"}, ["two,2"], 5, ["gpt-4o"]),
        ({"until": "1d"}, ["one"], 4, ["lookup"]),
        ({"where": ["tenant_id=Big Co", "beta=true"]}, ["two,2"], 5, ["gpt-4o"]),
        ({"where": ["retries=3", "retries=4"]}, ["one"], 4, ["lookup"]),
        ({"where": ["tool_name=lookup"]}, ["one"], 2, ["lookup"]),
        ({"where": ["tenant_id=acme"], "agent": "b"}, [], 0, []),
        ({"where": ["') OR 1 --=x"]}, [], 0, []),
        ({"search": "退款"}, ["one"], 1, []),
        ({"search": '"GRÜSSE"'}, ["one"], 2, ["lookup"]),
        ({"search": "LOOKUP"}, ["one"], 2, ["lookup"]),
        ({"search": "0%"}, ["one"], 2, ["lookup"]),
        ({"search": "l_okup"}, [], 0, []),
    ],
)
def test_filters_mean_the_same_everywhere(store, given, found, event_count, calls):
    assert [row.session_id for row in store.sessions(**given)] == found
    assert len(store.events(**given)) == event_count
    assert len(store.log.ids_after(0, limit=99, **given)[0]) == event_count
    for is_bounded in True, False:
        counts = store.log.histogram(is_bounded=is_bounded, **given)
        assert sum(sum(tally.values()) for tally in counts.tallies) + counts.misdated == event_count
    assert [row.name for row in store.stats("name", **given)] == calls


def test_sessions_sort_by_a_measure_or_a_custom_field(store):
    def order(**how):
        return [row.session_id for row in store.sessions(**how)]

    assert order() == order(sort="cost") == order(sort="retries") == ["two,2", "one"]
    assert order(sort="beta", reverse=True) == ["two,2", "one"]
    assert order(sort="duration", reverse=True, limit=1) == order(offset=1) == ["one"]
    with pytest.raises(UserError, match="Cannot sort by 'price'"):
        order(sort="price")


def test_filter_choices(store):
    assert store.names.values("environment") == ["dev", "prod"]
    assert store.names.values("tenant_id", limit=1) == ["Big Co"]
    assert store.names.fields() == ["beta", "retries", "tenant_id"]


def test_paging_and_following_miss_nothing_at_one_instant(home):
    with explorer(home, [event(0, "note", n=number) for number in range(7)]) as store:
        first = store.events(limit=4)
        second = store.events(limit=4, before=first[0].id)
        some, cursor = store.log.ids_after(0, limit=4)
        rest, cursor = store.log.ids_after(cursor, limit=4)
        assert second + first == list(store.log.rows(some + rest)) == store.events()
        assert (len(some + rest), cursor) == (7, max(row.id for row in store.events()))


def test_a_histogram_says_when_it_leaves_out_older_events(home, monkeypatch):
    monkeypatch.setattr(events, "HISTOGRAM_EVENTS", 3)
    with explorer(home, [event(number * HOUR, "note") for number in range(10)]) as store:
        assert not store.log.histogram().is_complete
        assert store.log.histogram(is_bounded=False).is_complete


@pytest.mark.parametrize("is_bounded", [True, False])
@pytest.mark.parametrize("years", [-40, -20, 1])
def test_a_wrong_clock_squeezes_no_histogram_unless_it_is_the_only_one(home, is_bounded, years):
    wrong = years * 365 * 24 * HOUR
    with explorer(home, [event(at, "note") for at in (wrong, 0, HOUR, 2 * HOUR)]) as store:
        counts = store.log.histogram(is_bounded=is_bounded)
        assert (counts.misdated, list(filter(None, counts.tallies))) == (1, [{"note": 1}] * 3)
        alone = store.log.histogram(
            is_bounded=is_bounded, **{"until": "9d"} if years < 0 else {"since": "1s"}
        )
        assert (alone.misdated, alone.tallies) == (0, [{"note": 1}])


@pytest.mark.parametrize("at_once", [7, 1000])
def test_stats_give_exact_percentiles_and_rates(home, monkeypatch, at_once):
    monkeypatch.setattr(stats, "_PART_EVENTS", at_once)
    monkeypatch.setattr(durations, "_RUN_LENGTH", at_once)
    calls = [
        each
        for n in range(1, 101)
        for each in tool(n, n + 0.5, call=str(n), result={"duration_ms": n, "error": "x" * (n % 10 == 0)})
    ]
    with explorer(home, calls + model(200, 201) + tool(DAY, DAY + 1, "other")) as store:
        search, _ = store.stats(["tool"])
        has(search, tool="search", calls=100, failures=10, failure_rate=0.1, p50_ms=50, p95_ms=95, p99_ms=99)
        with store.figures.breakdown(["model", "tool", "day"]).read() as sums:
            assert [row.calls for row in sums.rows(["day"])] == [101, 1]
            (total,) = sums.rows([])
        has(total, calls=102, fresh_tokens=1000, output_tokens=100, cost_usd=0.0035, p99_ms=1000)
        slowest = store.spans(group={"tool": "search"}, failed=True, sort="duration", limit=2)
        assert [span.duration_ms for span in slowest] == [100, 90]


def test_a_call_has_the_custom_fields_of_the_agents_around_it(home):
    run = [
        event(0, "agent_start", experiment="x"),
        *tool(1, 2),
        *tool(3, 4, experiment="y"),
        event(5, "agent_end"),
    ]
    with explorer(home, run + tool(6, 7)) as store:
        assert {row.experiment: row.calls for row in store.stats(["experiment"])} == {
            "x": 1,
            "y": 1,
            None: 1,
        }
        with pytest.raises(UserError, match=r"Cannot group by 'experimnet'.*experiment"):
            store.stats(["experimnet"])


def test_errors_that_differ_in_numbers_are_one_group(home):
    failures = [
        each
        for n, text in enumerate(["no order 17", "no order 4", "refused"])
        for each in tool(n, n + 0.5, session=str(n), result={"error": text})
    ]
    with explorer(home, failures) as store:
        groups = store.errors()
    assert [(group.error, group.count, group.sessions) for group in groups] == [
        ("no order 4", 2, 2),
        ("refused", 1, 1),
    ]


def test_open_and_answered_waits(home):
    asked = [event(at, "human_wait", input_id=str(at), prompt="Go?") for at in (-40 * DAY, 0, 1)]
    with explorer(
        home, [*asked, event(4, "human_input", input_id="1", response="yes", user_id="kim")]
    ) as store:
        (waiting, expired), (answered,) = store.waiting(), store.waiting(answered=True)
        has(expired, status="expired")
        has(waiting, input_id="0", prompt="Go?", status="waiting")
        has(answered, response="yes", approver="kim", duration_ms=3000)
        assert waiting.age_ms >= NOW * 1000
        assert store.figures.count_waiting() == 1
        assert len(store.events(where="approver=kim")) == 2


def test_quantities_as_people_type_them():
    assert parse_age("1h30m") == parse_age("90m") == parse_age("1.5h") == 5400 * 10**6
    assert parse_time("2026-04-01") == parse_time("2026-04-01 02:00+02:00") == 1775001600 * 10**6
    assert parse_age("90 min") == parse_age("1 hour 30 minutes ago") == parse_age("90m")
    assert parse_time("9:05") == parse_time("today") + parse_age("9h5m")
    assert parse_time("yesterday 14:30") == parse_time("14:30") - parse_age("1 day")
    for text in "1 month", "25:00", "today 9":
        with pytest.raises(UserError, match=text):
            parse_time(text)
    assert parse_time("2d") > START * 10**6
    assert [parse_size(text) for text in ("12", "1.5 GB", "2KiB", "5m")] == [
        12,
        1_500_000_000,
        2048,
        5_000_000,
    ]
    for parse, text in (parse_age, "15"), (parse_time, "01/02/2026"), (parse_size, "big"):
        with pytest.raises(UserError, match=text):
            parse(text)


@pytest.mark.parametrize("escaped", [False, True])
@pytest.mark.parametrize(
    ("search", "count"),
    [("订单", 1), ("ID 订单_", 1), ('"ok"', 1), ("c:\\tmp", 1), ("订_", 0), ("%订单", 0), ("退货", 0)],
)
def test_search_takes_its_text_literally_however_the_line_spells_it(home, escaped, search, count):
    line = json.dumps(event(0, "note", text='id 订单_1 is "OK" in C:\\Tmp'), ensure_ascii=escaped)
    with explorer(home, line.encode()) as store:
        assert len(store.sessions(search=search)) == count


def test_a_category_may_read_like_a_length_of_time(home):
    with explorer(home, [*turn(0, 1), event(2, "score", name="promised", value="2 days")]) as store:
        assert [len(store.sessions(where=f"promised={days} days")) for days in (2, 3)] == [1, 0]


def test_groups_that_are_lumped_add_up(home):
    recorded = tool(1, 2, "x") + tool(3, 5, "y") + tool(6, 9, "z")
    with explorer(home, recorded) as store, store.figures.breakdown(["tool"]).read() as sums:
        sums.lump("tool", ["x"])
        assert [(row.tool, row.total_ms) for row in sums.rows()] == [(b"", 5000), ("x", 1000)]


def test_stats_name_a_lack_of_temporary_room_and_work_again_afterwards(home):
    def overflow():
        with scratch_space(store._store) as scratch:
            scratch.fetch("PRAGMA temp.max_page_count = 2").fetchall()
            scratch.table("SELECT zeroblob(100000)", {})

    with explorer(home, tool(1, 2, "x")) as store:
        with pytest.raises(UserError, match="TMPDIR"):
            overflow()
        assert len(store.stats()) == 1


def test_stats_leave_no_table_behind_even_if_their_rows_are_not_all_read(home):
    with explorer(home, tool(1, 2, "x") + tool(3, 5, "y") + tool(6, 9, "z")) as store:
        with store.figures.breakdown(["tool"]).read() as sums:
            rows = sums.rows()
            next(rows)
        assert store.sql("SELECT * FROM temp.sqlite_master") == []
