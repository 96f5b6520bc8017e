import pytest

from tests.store.postgres import postgres  # noqa: F401


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["sqlite", "postgres"])
def location(request):
    """Where a new SQL store is, as `open_store` takes it."""
    return None if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
