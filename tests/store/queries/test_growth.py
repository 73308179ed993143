"""Everyday queries do about the same work in a store ten times as large, counted in SQLite's own steps."""

from datetime import timedelta

import pytest

from agenteye._explorer import Explorer
from tests.kit import HOUR, NOW, event, model, spool, tool, turn

QUERIES = {
    "sessions": lambda store: store.sessions(limit=20),
    "the last session": lambda store: store.session("last"),
    "recent sessions": lambda store: store.sessions(since="1h"),
    "a tenant's sessions": lambda store: store.sessions(where="tenant=3", limit=5),
    "turns": lambda store: store.turns(limit=20),
    "recent unscored turns": lambda store: store.turns(since=timedelta(hours=1), unscored="tone"),
    "a session's turns": lambda store: store.turns(session="s7", agent="a", where="helpful>0"),
    "events": lambda store: store.events(limit=50),
    "recent failures": lambda store: store.events(since="1h", failed=True),
    "a session's events": lambda store: store.events(session="s7"),
    "recent stats": lambda store: store.stats(since="1h"),
    "recent stats by a field": lambda store: store.stats("tenant", since="1h"),
    "a session's stats": lambda store: store.stats(session="s7"),
    "recent errors": lambda store: store.errors(since="1h"),
    "recent scores": lambda store: store.scores("helpful", since="1h"),
    "waiting": lambda store: (
        store.waiting(),
        store.figures.count_waiting(),
        store.waiting(answered=True, limit=5),
    ),
    "the start of a long session": lambda store: store.tree("long", limit=20),
    "a step of a long session": lambda store: store.step("long", f"{5:016x}"),
    "names": lambda store: (store.names.fields(), store.names.scores(), store.health.is_empty()),
}


def history(home, size):
    """The newest sessions are the same at every size. One more session is as long as all of them."""
    recorded = turn(-size * HOUR, -1, session="long")
    for number in range(size):
        at, own = NOW - 10 - 300 * number, {"session": f"s{number}", "tenant": number % 5}
        recorded += turn(at, at + 5, span_id="a" * 16, **own) + model(at + 1, at + 2, **own)
        recorded += tool(at + 3, at + 4, result={"error": "refused"}, **own)
        recorded += [
            event(at + 4, "human_wait", input_id="1", **own),
            event(at + 5, "human_input", input_id="1", **own),
        ]
        recorded += [event(at + 6, "score", name="helpful", value=1, span_id="a" * 16, **own)]
        recorded += tool(-9 - number, -8.5 - number, session="long", span_id=f"{number:016x}")
    spool(home, recorded)
    store = Explorer(home, live=False)
    store.refresh()
    return store


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    with (
        history(tmp_path_factory.mktemp("small"), 250) as small,
        history(tmp_path_factory.mktemp("large"), 2500) as large,
    ):
        yield small, large


def work(store, query):
    steps = []
    store._store.db.set_progress_handler(lambda: steps.append(1), 10)
    assert query(store)
    return len(steps)


@pytest.mark.parametrize("name", QUERIES)
def test_work_does_not_grow_with_the_store(stores, name):
    small, large = (work(store, QUERIES[name]) for store in stores)
    assert large <= 1.5 * small + 10
