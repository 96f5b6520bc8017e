from tests.store.conftest import anyio_backend  # noqa: F401
