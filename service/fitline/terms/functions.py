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


FUNCTIONS = {
    "log": Function(np.log, lambda x: apply("ln", x), least=0),
    "sqrt": Function(np.sqrt, lambda x: apply("sqrt", x), least=0, takes_least=True),
}
