"""NumPy and PyArrow, loaded on first use. They are a third of a command's time, and files and JSON need neither."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["batch", "np", "pa"]


class _DeferredModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> object:
        vars(self)[name] = found = getattr(import_module(self._name), name)
        return found


if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from fitline.tables import batch
else:
    np = _DeferredModule("numpy")
    pa = _DeferredModule("pyarrow")
    batch = _DeferredModule("fitline.tables.batch")
