import pytest

from tests.instrument.conftest import provider  # noqa: F401
from tests.replay import shop


@pytest.fixture(autouse=True)
def _nothing_has_run():
    shop.ran.clear()


@pytest.fixture
def record(tmp_path, provider):  # noqa: F811
    """Run some work under `instrument()`, and give the file of its session."""

    def record(work, *replies, session="chat-1"):
        provider.will(*replies)
        path = shop.recorded(tmp_path / f"{session}.jsonl", work, session)
        assert not provider.script
        provider.requests.clear()
        shop.ran.clear()
        return path

    return record
