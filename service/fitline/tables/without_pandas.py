"""PyArrow as it is where pandas is not installed."""

import sys

import pyarrow as pa


class _PandasIsAbsent:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def keep_arrow_from_pandas() -> None:
    """For a process that never sees a data frame. Its first `pa.array` would load pandas, which takes 75 ms.

    PyArrow looks for pandas only once. Other libraries, such as Dask, may still import it.
    """
    sys.meta_path.insert(0, finder := _PandasIsAbsent())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
