import pytest

from tests.server.rig import server


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for all the tests of a module."""
    with server(home=tmp_path_factory.mktemp("served")) as running:
        yield running
