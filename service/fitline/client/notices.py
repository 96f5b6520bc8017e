"""The service's warnings, as Python's."""

import sys
import warnings
from collections.abc import Callable

from fitline.errors import Notice

OnWarning = Callable[[Notice], object]


class FitlineWarning(UserWarning):
    """The result stands, and there is something to know about it. Its text starts with its `code`, for filters."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def warn(notice: Notice) -> None:
    """Warn at the line that called fitline."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fitline."):
        frame = frame.f_back
    # `warnings.warn` would remember every text to show it only once, and these quote the values of each request.
    warning = FitlineWarning(notice.code, notice.message)
    module = frame.f_globals.get("__name__", "<unknown>")
    warnings.warn_explicit(warning, FitlineWarning, frame.f_code.co_filename, frame.f_lineno, module)
