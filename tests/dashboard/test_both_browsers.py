"""Signing in and rating, in Chromium and in Firefox."""

import uuid

import pytest

import agenteye
from agenteye._keys import Keys
from tests.backends import free_port, wait_for
from tests.dashboard.awkward import Script
from tests.dashboard.running import dashboard
from tests.dashboard.tabs import ChromiumTab, firefox
from tests.server.rig import server

# Requests whose address holds a text wait until `release()`, as on a slow network.
HOLD = """(() => {
  const [plain, held] = [fetch, new Promise(resolve => { window.release = resolve })];
  window.fetch = async (url, options) => (String(url).includes("%s") && await held, plain(url, options));
})()"""
MESSAGE = "#panel:not([aria-busy]) .payload .text"
NOTE = "#panel [name=note]"


@pytest.fixture(scope="module")
def stock_firefox():
    with firefox() as running:
        yield running


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    if request.param == "firefox":
        with request.getfixturevalue("stock_firefox").tab() as opened:
            yield opened
    else:
        with request.getfixturevalue("browser").new_context() as context:
            yield ChromiumTab(context.new_page())


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A browser keeps its key in storage on 127.0.0.1, and in a cookie on eye.test."""
    port = free_port()
    with server(
        "--port", port, "--public-url", f"http://eye.test:{port}", home=tmp_path_factory.mktemp("team")
    ) as running:
        yield running


class Review:
    """The unrated turns of a new session, Q0 first, of which the first is open."""

    def __init__(self, tab, team, turns):
        self._home, self._session = team.home, uuid.uuid4().hex
        script = Script(self._session)
        for number in reversed(range(turns)):
            script.add("agent_start", goal=f"Q{number}").add("agent_end", summary="Done")
        script.publish(team.home)
        path = f"/turns?session={self._session}&unscored=rating"
        wait_for(lambda: b"Q0" in team.get(path).data, "the turns")
        tab.goto(f"http://127.0.0.1:{team.port}{path}&token={team.read_key}")
        tab.shows("#liveness", "Live")
        tab.type("j")
        tab.shows(MESSAGE, "Q0")

    def ratings(self):
        with agenteye.open(self._home) as store:
            inputs = {turn.id: turn.input for turn in store.turns(session=self._session)}
            return {
                inputs[row.turn_id]: (row.value, row.comment) for row in store.scores(session=self._session)
            }

    def comes_to(self, **ratings):
        wait_for(lambda: self.ratings() == ratings, f"the ratings {ratings}", 30)


@pytest.mark.parametrize("slow", ["/rate", "part=panel"])
def test_quick_keys_act_in_order_each_on_its_own_turn(tab, team, slow):
    review = Review(tab, team, 6)
    tab.run(HOLD % slow)
    tab.type("gbcbug: big jumpp\b\nb")
    tab.run("release()")
    tab.shows(MESSAGE, "Q3")
    tab.shows(".rated", "good", "bad", "bad", "", "", "")
    review.comes_to(Q0=(1, None), Q1=(0, None), Q2=(0, "bug: big jump"))


def test_a_note_is_kept_and_ratings_can_be_taken_back(tab, team):
    review = Review(tab, team, 3)
    tab.type("cunsure\x1bj")
    tab.shows(MESSAGE, "Q1")
    tab.shows(NOTE, "")
    tab.type("k")
    tab.shows(NOTE, "unsure")
    tab.type("gb")
    review.comes_to(Q0=(1, "unsure"), Q1=(0, None))
    tab.shows(MESSAGE, "Q2")
    tab.shows("#rated-count", "2")
    tab.type("u")
    tab.shows(MESSAGE, "Q1")
    review.comes_to(Q0=(1, "unsure"))
    tab.type("kb")
    review.comes_to(Q0=(0, "unsure"))
    tab.type("u")
    review.comes_to(Q0=(1, "unsure"))
    tab.shows("#panel:not([aria-busy]) [aria-pressed=true]", "Good")
    tab.click("#panel [aria-pressed=true]")
    review.comes_to()
    tab.shows("#rated-count", "0")


def test_the_next_page_of_unrated_turns_skips_none(tab, team):
    Review(tab, team, 103)
    tab.type("ggbg")
    tab.shows(MESSAGE, "Q4")
    tab.click("[data-shrinks]")
    tab.shows(".cover", "Q100", "Q101", "Q102")


def test_a_rating_that_fails_after_the_page_moved_on_is_reported(tab, team):
    review = Review(tab, team, 2)
    tab.run("(plain => { fetch = (url, how) => plain(url, how?.body ? {...how, body: '['} : how) })(fetch)")
    tab.type("g")
    tab.shows(".rated", "not saved", "")
    assert tab.texts("#unsaved")[0].startswith("Ratings that were not saved: 1. A rating is JSON")
    assert review.ratings() == {}


@pytest.mark.parametrize("host", ["127.0.0.1", "eye.test"])
def test_signing_in_leads_on_and_a_revoked_key_says_so(tab, team, host):
    name, site = uuid.uuid4().hex, f"http://{host}:{team.port}"
    key, unknown = Keys(team.home).add(name, "read"), "That key is not known here. It may have been revoked"
    tab.goto(f"{site}/sign-in?next=%2Ferrors")
    tab.shows("[role=alert]", "")
    tab.click("#key")
    tab.type("wrong\n")
    tab.shows("[role=alert]", f"{unknown}, or have come from an old link.")
    tab.run(f"document.getElementById('key').value = '{key}'")
    tab.click("#sign-in button")
    tab.shows("#top [aria-current]", "Errors")

    tab.run("(document.body.id = 'left', history.back())")
    tab.shows("body:not(#left) #top [aria-current]", "Errors")  # With no form to resend.
    tab.goto(f"{site}/sign-in?next=%2Ffindings")
    tab.shows("#top [aria-current]", "Findings")
    tab.shows("#liveness", "Live")
    Keys(team.home).revoke(name)
    tab.shows("[role=alert]", f"{unknown}, or have come from an old link.")


def test_a_restarted_dashboard_says_why_it_asks_for_a_key(tab):
    with dashboard("ui") as first:
        tab.goto(first.link)
        tab.shows("#liveness", "Live")
    with dashboard("ui", "--port", first.port):
        tab.shows(
            "[role=alert]", "That key is not known here. agenteye makes a new one each time it is restarted."
        )
