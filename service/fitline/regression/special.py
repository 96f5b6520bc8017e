"""SciPy's special functions, loaded when they are first used."""

import importlib
from functools import cache
from typing import Any


@cache
def special() -> Any:
    """SciPy costs the server a tenth of a second and tens of megabytes, which most predictions are spared."""
    return importlib.import_module("scipy.special")
