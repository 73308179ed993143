"""The graph, the axis and the forms of values, for any session."""

import random
from itertools import pairwise

import pytest

from agenteye._analysis.images import image_of
from agenteye._base.quantities import now
from agenteye._dashboard.axis import Axis, Lengths
from agenteye._dashboard.captions import round_text
from agenteye._dashboard.graph import Graph
from agenteye._dashboard.payloads import raw_json, shape_of
from agenteye._model.vocabulary import FIELDS
from agenteye._store.database import Store
from agenteye._store.ingest.indexing import Indexer
from agenteye._store.queries.spans import session_tree
from tests.dashboard.awkward import Script, swarm

TYPES = [*FIELDS, "agent_start", "agent_start"]


def laid_out(script, home):
    script.publish(home)
    with Store(home) as store:
        Indexer(store, lazy_prices=True).refresh()
        tree = list(session_tree(store, script.session_id))
    axis = Axis(tree, now())
    return tree, axis, Graph(tree, axis)


@pytest.mark.parametrize("seed", range(40))
def test_any_events_give_unbroken_lanes_and_bars_that_fit(home, seed):
    dice = random.Random(seed)
    script = Script("s", dice.choice([0, 1000, 10**6]))
    for _ in range(dice.randint(1, 60)):
        ids = dict.fromkeys(["tool_call_id", "input_id"], dice.choice("12"))
        extra = dice.choice([{}, {"parent_id": dice.choice("abc")}, {"duration_ms": dice.randrange(10**6)}])
        script.add(dice.choice(TYPES), dice.choice("abc"), dice.choice([0, 0.1, 40, -3]), **ids, **extra)
    tree, axis, graph = laid_out(script, home)

    assert sorted(line.span.id for line in graph.lines if line.role == "step") == sorted(s.id for s in tree)

    def lanes_at_edge(line, role):
        own = [line.lane] if line.role == role and line.span.kind == "agent" else []
        return sorted([*line.passing, *own])

    for upper, lower in pairwise(graph.lines):
        assert lanes_at_edge(upper, "step") == lanes_at_edge(lower, "end")
    assert all(line.parent_lane in (None, *line.passing) for line in graph.lines)

    positions = [axis.position(start) for start in sorted(span.start for span in tree)]
    assert positions == sorted(positions)
    for scale in axis, Lengths(tree, axis):
        assert all(0 <= x <= 100 for x, _ in scale.ticks())
        for span in tree:
            left, width = scale.extent(span.start, axis.ends[span.id])
            assert 0 <= left < left + width <= 100.02


def test_an_agent_branches_from_its_parent_and_merges_back(home):
    script = Script("s").add("agent_start", "a").add("agent_start", "b", parent_id="a")
    script.add("agent_start", "c", parent_id="b").add("agent_end", "c").add("agent_end", "b")
    script.add("agent_start", "d", parent_id="a").add("agent_end", "d").add("agent_end", "a")
    assert [(line.span.name, line.lane, line.parent_lane) for line in laid_out(script, home)[2].lines] == [
        *(("a", 0, None), ("b", 1, 0), ("c", 2, 1), ("c", 2, 1), ("b", 1, 0)),
        *(("d", 1, 0), ("d", 1, 0), ("a", 0, None)),
    ]


def test_a_thousand_agents_at_once_keep_the_graph_narrow(home):
    assert laid_out(swarm(1000), home)[2].width < 220


def test_only_time_in_which_nothing_works_is_folded(home):
    script = Script("s", 10**5).add("agent_start").tool("slow", seconds=500)
    script.add("human_wait", input_id="1").tool("meanwhile", seconds=100).add(
        "human_input", after=3600, input_id="1"
    )
    script.add("agent_end").add("agent_start", after=7200).add("agent_end", after=60)
    folds = laid_out(script, home)[1].folds
    assert [(fold.reason, round((fold.end - fold.start) / 1e6)) for fold in folds] == [
        ("waiting", 3600),
        ("idle", 7200),
    ]


@pytest.mark.parametrize(
    "value",
    [
        "data:image/svg+xml;base64,AAAA",
        "data:text/html;base64,AAAA",
        "data:image/png;base64,AA…[cut: 9000000 bytes in all]",
        {"source": {"media_type": 'image/png" onload="', "data": "AAAA"}},
        {"image_url": {"url": "https://host.invalid/a.png"}},
        {"source": {"media_type": "image/png", "file_id": "1"}},
        {"source": ["AAAA"]},
    ],
)
def test_only_whole_inline_bitmaps_are_images(value):
    assert image_of(value) is None


def test_a_huge_or_deep_value_is_shown_as_json():
    deep = {}
    for _ in range(200):
        deep = {"in": deep}
    assert [shape_of(value) for value in ({"a": [{}]}, deep, [{"a": 1}] * 1000)] == ["fields", "json", "json"]


def test_raw_json_keeps_every_digit():
    assert str(2**70) in raw_json(f'{{"n": {2**70}}}')


def test_raw_json_shows_both_ends_of_a_huge_line():
    shown = raw_json(f'{{"first": "{"x" * 2_000_000}", "last": 1}}')
    assert len(shown) < 600_000
    assert all(text in shown for text in ('"first"', "characters are left out", '"last"'))


def test_scales_drop_only_needless_zeros():
    texts = ["5.0s", "2m00s", "100.0k", "$0.2000", "$0.0150", "$100.00", "1,000", "1.5s", "100ms", "1h40m"]
    rounded = ["5s", "2m", "100k", "$0.20", "$0.015", "$100.00", "1,000", "1.5s", "100ms", "1h40m"]
    assert list(map(round_text, texts)) == rounded
