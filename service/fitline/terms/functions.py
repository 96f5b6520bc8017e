"""The functions that a term or a target can apply to a column. A new one is an entry in FUNCTIONS."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.expressions import Expression, apply


@dataclass(frozen=True)
class Function:
    """An increasing function of one number: in NumPy, and as an expression for the exports.

    Its domain is the numbers above `least`, and that number too if it `takes_least`.
    """

    compute: Callable[[Floats], Floats]
    expression: Callable[[Expression], Expression]
    least: float
    takes_least: bool = False

    @property
    def domain(self) -> str:
        return f"values of {self.least:g} or more" if self.takes_least else f"values above {self.least:g}"

    def outside_domain(self, values: Floats) -> Flags:
        return values < self.least if self.takes_least else values <= self.least

    def guarded(self, x: Expression) -> Expression:
        """The expression, with no value outside the domain, where a database would raise an error."""
        return apply("where", apply(">=" if self.takes_least else ">", x, self.least), self.expression(x))


def _log1p(x: Expression) -> Expression:
    """Neither SQL nor ONNX has it. The ratio undoes the rounding of 1 + x, which would cost a small x its digits."""
    total = x + 1
    return apply("where", apply("=", total, 1), x, apply("ln", total) * (x / (total - 1)))


FUNCTIONS = {
    "log": Function(np.log, lambda x: apply("ln", x), least=0),
    "log1p": Function(np.log1p, _log1p, least=-1),
    "sqrt": Function(np.sqrt, lambda x: apply("sqrt", x), least=0, takes_least=True),
}
