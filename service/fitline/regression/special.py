"""SciPy's special functions, loaded when they are first used."""

import importlib
from typing import Any


def special() -> Any:
    """SciPy costs the server a tenth of a second and tens of megabytes, which most predictions are spared."""
    return importlib.import_module("scipy.special")
