"""Linear regression, as a library and as a REST service.

The library's names load on first use, so that the client and the command line start without Numba and SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fitline.client.notices import FitlineWarning
    from fitline.errors import FitlineError
    from fitline.library.comparing import compare
    from fitline.library.fitting import fit
    from fitline.library.model import LinearModel, load

__all__ = ["FitlineError", "FitlineWarning", "LinearModel", "compare", "fit", "load"]

_MODULES = {
    "FitlineError": "fitline.errors",
    "FitlineWarning": "fitline.client.notices",
    "LinearModel": "fitline.library.model",
    "compare": "fitline.library.comparing",
    "fit": "fitline.library.fitting",
    "load": "fitline.library.model",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
