"""What periods, conditions and scores mean, alike for every kind of row."""

from datetime import UTC, datetime

import pytest

import agenteye
from agenteye._store.queries import filters
from agenteye.read import UserError
from tests.kit import DAY, HOUR, NOW, START, event, has, model, spool, tool, turn


@pytest.fixture(params=[200, 0], ids=["by session", "by scan"])
def read(home, request, monkeypatch):
    monkeypatch.setattr(filters, "_FEW_SESSIONS", request.param)

    def read(*recorded):
        spool(home, [each for events in recorded for each in events])
        return agenteye.open()

    return read


def sessions_of(rows):
    return sorted({row.session_id for row in rows})


def everywhere(store, **given):
    """The sessions that hold a match, on which every list must agree."""
    found = [sessions_of(each(**given)) for each in (store.sessions, store.turns, store.spans, store.events)]
    assert found[1:] == found[:-1]
    return found[0]


def score(name, value, session, **fields):
    return [event(NOW, "score", name=name, value=value, session=session, **fields)]


def test_a_period_holds_what_ended_or_is_open_in_it(read, exact_now):
    store = read(
        tool(0, NOW - 60, "long", result={"error": "timeout"}, session="long"),
        [event(0, "agent_start", session="asked"), event(1, "human_wait", input_id="1", session="asked")],
        [event(0, "agent_pause", pause_id="p", session="paused")],
        turn(NOW - 1800, 0, session="quiet")[:1],
        turn(0, 0, session="abandoned")[:1],
        turn(0, 1, "failed", session="old"),
    )
    assert [group.name for group in store.errors(since="10m")] == ["long"]
    assert [row.name for row in store.stats(since="10m")] == ["long"]
    assert sessions_of(store.waiting(since="10m")) == ["asked", "paused"]
    assert sessions_of(store.turns(since="10m")) == ["asked", "quiet"]
    for each in store.sessions, store.spans:
        assert sessions_of(each(since="10m")) == ["asked", "long", "paused", "quiet"]
        assert sessions_of(each(since="2d", until="1d")) == ["asked", "long", "paused"]
    assert sessions_of(store.spans(where="started_at>=1h")) == ["quiet"]


def test_a_field_on_one_event_is_its_steps(read):
    failing = tool(1, 2, result={"error": "boom"})
    failing[0]["tenant_id"] = "acme"
    store = read(turn(0, 9), failing, tool(3, 4, call="other"), turn(0, 1, session="other"))
    assert everywhere(store, where="tenant_id = acme") == everywhere(store, failed=True) == ["s"]
    assert [row.type for row in store.events(where="tenant_id=acme")] == ["tool_use", "tool_result"]
    assert [row.type for row in store.events(where="tenant_id=acme", failed=True)] == ["tool_result"]
    assert store.errors(where="tenant_id=acme")[0].count == 1


def test_both_values_of_a_field_that_changes_are_found(read):
    call = tool(1, 2)
    call[0]["stage"], call[1]["stage"] = "before", "after"
    store = read(turn(0, 3), call)
    assert everywhere(store, where="stage=before") == everywhere(store, where="stage=after") == ["s"]


def test_user_id_is_whose_session_it_is_and_approver_who_answered(read):
    def asked(session, owner):
        return [
            event(0, "agent_start", session=session, user_id=owner),
            event(1, "human_wait", input_id="1", session=session),
        ]

    store = read(
        asked("own", "u-17"),
        asked("other", "u-2"),
        [event(2, "human_input", input_id="1", session="other", user_id="u-17")],
    )
    assert (
        everywhere(store, where="user_id=u-17") == sessions_of(store.waiting(where="user_id=u-17")) == ["own"]
    )
    assert everywhere(store, where="approver=u-17") == everywhere(store, where="user_id!=u-17") == ["other"]
    assert len(store.events(where="user_id=u-2")) == 3
    assert {row.approver for row in store.stats("approver", type="human_wait")} == {"u-17", None}


@pytest.mark.parametrize(
    ("condition", "found"),
    [
        ("retries>3", ["big"]),
        ("retries<=3", ["small"]),
        ("retries!=3", ["big"]),
        ("retries=12.0", ["big"]),
        ("tier!=gold", ["small"]),
        ("tier='gold'", ["big"]),
        ("cost_usd>0.1", ["big"]),
        ("cost<$0.1", ["bare", "small"]),
        ("tokens>=20k", ["big"]),
        ("output_tokens=100", ["small"]),
        ("duration>1m", ["big"]),
        ("duration_ms > 60000", ["big"]),
        ("time_to_first_chunk_ms>0.5s", ["big"]),
        ("stop_reason!=end_turn", ["big"]),
        ("model=gpt-4o", ["big", "small"]),
        ("model=gpt-4o-2024-08-06", ["big"]),
        ("model=openai/gpt-4o-latest", ["big", "small"]),
        ("model!=gpt-4o", ["bare"]),
        ("helpful<0.4", ["small"]),
        ("helpful!=0.25", ["big"]),
        ("thumbs=true", ["big"]),
        ("tone=curt", ["small"]),
        ("tone!=curt", ["big"]),
        ("nothing>0", []),
    ],
)
def test_conditions(read, condition, found):
    small = {"session": "small", "retries": 3, "tier": "free"}
    big = {"session": "big", "retries": 12, "tier": "gold"}
    slow = {
        "input_tokens": 90_000,
        "output_tokens": 5,
        "stop_reason": "max_tokens",
        "time_to_first_chunk_ms": 900,
    }
    quick = {
        "input_tokens": 1000,
        "output_tokens": 100,
        "stop_reason": "end_turn",
        "time_to_first_chunk_ms": 90,
    }
    store = read(
        turn(0, 3, span_id="a" * 16, **small),
        model(1, 2, usage=quick, session="small"),
        turn(0, 99, span_id="b" * 16, **big),
        model(1, 90, "gpt-4o-2024-08-06", slow, session="big"),
        turn(0, 1, session="bare"),
        model(0.1, 0.2, "gpt-4o-mini", {"input_tokens": 1}, session="bare"),
        score("helpful", 0.25, "small", span_id="a" * 16) + score("tone", "curt", "small", span_id="a" * 16),
        score("helpful", 0.75, "big", span_id="b" * 16) + score("tone", "warm", "big", span_id="b" * 16),
        score("thumbs", True, "big", span_id="b" * 16),
    )
    assert everywhere(store, where=condition) == found
    assert sorted(row.session for row in store.stats("session", where=condition)) == found


def test_a_condition_that_makes_no_sense_is_refused(read):
    store = read(turn(0, 1, tier="gold"))
    for condition, cause in (
        ("tier>gold", "not a number"),
        ("tokens>2s", "length of time"),
        ("cost>5%", "percentage"),
        ("duration>30", "give the time a unit"),
    ):
        with pytest.raises(UserError, match=cause):
            store.sessions(where=condition)


def test_an_id_with_a_comma_is_one_id(read):
    store = read(turn(0, 1, agent="Research, then write"), turn(0, 1, agent="Research", session="other"))
    assert everywhere(store, agent="Research, then write") == ["s"]
    assert everywhere(store, agent="Research, Review") == ["other"]


def test_an_open_wait_sorts_by_how_long_it_has_waited(read):
    brief = [event(NOW - 9, "human_wait", input_id="1"), event(NOW - 4, "human_input", input_id="1")]
    store = read(brief, [event(NOW - 5 * HOUR, "human_wait", input_id="1", session="open")])
    assert [row.session_id for row in store.sessions(sort="waiting")] == ["open", "s"]


def test_a_wait_shows_every_question_and_answer(read):
    ask = [
        event(at, "human_wait", input_id="1", prompt=prompt) for at, prompt in enumerate(["10?", "9,000?"])
    ]
    store = read(ask)
    has(store.waiting()[0], prompt="9,000?", prompts=["10?", "9,000?"], answers=[])
    read(
        [
            event(at, "human_input", input_id="1", response=word, user_id=who)
            for at, word, who in [(5, "yes", "kim"), (6, "no", "lee")]
        ]
    )
    (wait,) = store.waiting(answered=True, where="approver=lee")
    assert wait.answers == [{"response": "yes", "approver": "kim"}, {"response": "no", "approver": "lee"}]


@pytest.mark.parametrize(
    ("tz", "day", "hour"),
    [
        (None, "2026-03-28", "2026-03-28T23:00:00Z"),
        ("europe/berlin", "2026-03-29", "2026-03-29T00:00:00+01:00"),
        ("Asia/Kathmandu", "2026-03-29", "2026-03-29T05:00:00+05:45"),
        ("-08:00", "2026-03-28", "2026-03-28T15:00:00-08:00"),
    ],
)
def test_days_hours_and_typed_times_are_in_the_zone(read, tz, day, hour):
    at = datetime(2026, 3, 28, 23, 30, tzinfo=UTC).timestamp() - START
    store = read(tool(at, at + 1), tool(at + 2 * DAY, at + 2 * DAY + 1))
    first, _ = store.stats(["day", "hour"], tz=tz)
    assert (first.day, first.hour) == (day, hour)
    assert len(store.spans(group=first.group, tz=tz)) == 1
    assert len(store.spans(until="2026-03-29", tz=tz)) == (day == "2026-03-28")


def test_stats_count_each_score_once_in_each_group(read):
    calls = tool(1, 2, call="1") + tool(3, 4, call="2", span_id="c" * 16) + model(5, 6)
    store = read(
        turn(0, 9, release="A", span_id="a" * 16) + calls,
        turn(10, 11, release="A", span_id="b" * 16),
        turn(0, 1, release="B", session="idle"),
        score("helpful", 1, "s", span_id="a" * 16) + score("helpful", 0, "s", span_id="b" * 16),
        score("relevant", True, "s", span_id="c" * 16),
        score("tone", "warm", "s")
        + score("tone", "curt", "s", source="user")
        + score("helpful", 0.2, "idle"),
        score("helpful", 1, "not yet here"),
    )
    a, b = store.stats("release")
    has(a, calls=3, scores={"helpful": 0.5, "relevant": 1}, categories={"tone": {"curt": 1, "warm": 1}})
    has(b, release="B", calls=0, scores={"helpful": 0.2}, score_counts={"helpful": 1})
    has(store.stats("model")[0], scores={"helpful": 1})
    has(store.stats([])[0], score_counts={"helpful": 3, "relevant": 1, "tone": 2})
    assert sessions_of(store.sessions()) == ["idle", "s"]
    assert sessions_of(store.sessions(unscored="tone")) == ["idle"]
    assert sessions_of(store.scores("helpful")) == ["idle", "not yet here", "s"]
    assert len(store.scores(where="release=A")) == 5
    assert [row.category for row in store.scores(source="user")] == ["curt"]


def test_a_sessions_score_is_in_one_group_at_most(read):
    store = read(
        turn(0, 3, release="A") + model(1, 2) + tool(2, 3),
        turn(86400, 86403, release="B") + model(86401, 86402) + tool(86402, 86403, name="pay"),
        score("solved", 1, "s"),
    )

    def counts(by):
        return [row.score_counts.get("solved", 0) for row in store.stats(by)]

    assert counts("kind,name") == [0, 0, 0]
    assert counts("model") == counts([]) == [1]
    assert counts("day") == counts("release") == [1, 0]


def test_stats_by_week_and_month_follow_the_zone(read):
    sunday_night = [each | {"timestamp": "2026-05-31T23:30:00Z"} for each in tool(0, 0)]
    store = read(sunday_night)
    has(store.stats("week,month")[0], week="2026-05-25", month="2026-05")
    has(store.stats("week,month", tz="Europe/Berlin")[0], week="2026-06-01", month="2026-06")


def test_a_turn_has_its_reviewers_notes_and_is_found_by_them(read):
    store = read(
        turn(0, 1, span_id="a" * 16) + turn(2, 3, span_id="b" * 16),
        score("rating", 0, "s", span_id="a" * 16, source="ada", comment="Old words"),
        [event(NOW + 1, "score", name="rating", value=0, span_id="a" * 16, source="ada", comment="Too curt")],
    )
    (found,) = store.turns(search="too CURT")
    assert found.comments == [{"name": "rating", "source": "ada", "comment": "Too curt"}]
    assert store.turns(search="old words") == store.turns()[0].comments == []


def test_a_field_or_score_may_have_the_name_of_a_figure(read):
    store = read(
        turn(0, 1, cost="high", approver="kim"),
        turn(0, 1, session="x"),
        score("errors", 3, "s", span_id=None),
    )
    assert everywhere(store, where="cost=high") == everywhere(store, where="approver=kim") == ["s"]
    assert everywhere(store, where="errors>2") == []
    assert sessions_of(store.sessions(where="score:errors>2")) == ["s"]
    assert store.sessions(sort="score:errors")[0].session_id == "s"


def test_a_pause_by_a_person_is_listed_until_something_follows_it(read):
    store = read([event(0, "agent_start"), event(1, "human_pause", reason="audit", user_id="kim")])
    (pause,) = store.waiting(since="1h")
    has(pause, kind="pause", status="waiting", reason="audit", duration_ms=None)
    read(tool(2, 3))
    assert store.waiting() == []


def test_a_boolean_may_be_written_as_python_prints_it(read):
    assert everywhere(read(turn(0, 1, beta=True)), where="beta=True") == ["s"]
