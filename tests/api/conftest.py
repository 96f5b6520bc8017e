import pytest

from tests.api.helpers import fit


@pytest.fixture(scope="session")
def model(client):
    """The id of a model of HOUSES on the shared server."""
    return fit(client)
