from contextlib import closing

import pytest

from tests.conftest import Server


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lake").resolve() / "data"


@pytest.fixture
def folder(root, request):
    """A folder of the test's own, under the root."""
    (path := root / f"{request.node.originalname[-40:]}-{id(request.node)}").mkdir(parents=True)
    return path


@pytest.fixture(scope="session")
def service(root, tmp_path_factory):
    """A service without a cluster that may read under the root."""
    with closing(Server(tmp_path_factory.mktemp("server"), "--store", "memory", data_roots=root)) as server:
        yield server.start().client
