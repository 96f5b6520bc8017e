"""`pyarrow.compute`, loaded on first use. It takes 8 MiB and 20 ms, and plain predictions never need it."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # The import system asks for these.
        raise AttributeError(name)
    globals()[name] = found = getattr(importlib.import_module("pyarrow.compute"), name)
    return found
