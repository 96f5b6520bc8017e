"""What the solvers that iterate over rows have in common."""

from collections.abc import Callable

# Is told the mean loss after each iteration, and may raise to stop the solver.
OnIteration = Callable[[float], None]


class NotConvergedError(ArithmeticError):
    """A solver ran out of iterations."""
