from tests.store.conftest import location  # noqa: F401
from tests.store.postgres import postgres  # noqa: F401
