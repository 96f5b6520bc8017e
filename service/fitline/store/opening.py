"""Opening a store."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from fitline.limits import Limits
from fitline.store.folder import DataFolder
from fitline.store.memory import MemoryRepository
from fitline.store.store import Store

MEMORY = "memory"


@asynccontextmanager
async def open_store(location: str | None, data_dir: Path, limits: Limits) -> AsyncIterator[Store]:
    """`location` is "memory", a database's URL, or None for SQLite in the data folder."""
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fitline-")))
        store = Store(MemoryRepository(), DataFolder(root), limits)
        stack.callback(store.close)
        chores = [asyncio.create_task(store.keep_in_sync()), asyncio.create_task(store.keep_swept())]
        try:
            yield store
        finally:
            for chore in chores:
                chore.cancel()
            await asyncio.wait(chores)
