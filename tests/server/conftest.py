import pytest

from tests.server.rig import server


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for all the tests of a module. It is a new Python, since some weigh its memory."""
    with server(home=tmp_path_factory.mktemp("served"), new_python=True) as running:
        yield running
