"""A natural cubic spline, with the columns of R's `splines::ns`."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Literal, Self

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, quoted
from fitline.expressions import Expression, apply
from fitline.terms.bases.base import NO_KEYWORDS, Arguments, Keywords, RoundedBasis, Seen, bound, count
from fitline.terms.elementwise import Values
from fitline.terms.variable import Variable


@dataclass(frozen=True)
class NaturalSpline(RoundedBasis):
    """`df` columns that are cubic between the knots, and linear beyond them.

    knots: df + 1 quantiles of the training values, from the least to the greatest. Empty until they are learned.
    """

    df: int
    knots: tuple[float, ...] = ()
    kind: Literal["natural_spline"] = "natural_spline"
    keyword: ClassVar[str] = "ns"
    example: ClassVar[str] = "ns(x, 4)"

    def __post_init__(self) -> None:
        count(self.df, "ns needs df,")
        knots = self.knots
        if knots and not (len(knots) == self.df + 1 and list(knots) == sorted(knots) and _has_room(knots)):
            raise ValueError("the knots of ns must rise, and be one more than df")

    @classmethod
    def from_call(cls, variable: Variable, arguments: Arguments, keywords: Keywords = NO_KEYWORDS) -> Self:
        return cls(variable, count(bound(cls, ["df"], arguments, keywords).get("df"), "ns needs df,"))

    @property
    def needs_sample(self) -> bool:
        return not self.knots

    def learned(self, seen: Seen) -> Self:
        if self.knots or seen.sample is None:
            return self
        least, greatest = self.variable.values(np.array([seen.least, seen.greatest]))
        inner = seen.sample.quantiles(np.arange(1, self.df) / self.df, self.variable.values)
        # As in R, knots that fall on an end move an eighth of the way to the next knot.
        for end, nearest in ((least, np.min), (greatest, np.max)):
            if (inner != end).any():
                inner[inner == end] = end + (nearest(inner[inner != end]) - end) / 8
        knots = (float(least), *inner.tolist(), float(greatest))
        if not _has_room(knots):
            cause = f"{quoted(self.variable.label)} has too few distinct values for ns with df {self.df}"
            raise InvalidError("invalid_term", f"{cause}: its knots fall together. Use it as it is, or as a category.")
        return replace(self, knots=knots)

    @property
    def width(self) -> int:
        return self.df

    def name(self, index: int) -> str:
        return f"ns({self.variable.label}, {self.df})[{index + 1}]"

    def columns(self, x: Values) -> list[Values]:
        pieces = self._pieces
        if isinstance(x, float):
            at = bisect.bisect_right(pieces.breaks, x)
            t = (x - pieces.origins.item(at)) / pieces.widths.item(at)
            cubics = pieces.cubics[:, :, at].tolist()
        else:
            # Counting the breaks that a value has passed is quicker than searching among so few.
            at = np.less_equal.outer(pieces.breaks, x).sum(axis=0, dtype=np.int16).astype(np.intp)
            t = (x - pieces.origins.take(at)) / pieces.widths.take(at)
            cubics = (cubic.take(at, axis=1) for cubic in pieces.cubics)
        return [((d * t + c) * t + b) * t + a for a, b, c, d in cubics]

    def expression(self, index: int, column: Expression) -> Expression:
        """A sum over the pieces, because databases take few nested conditions."""
        x = self.variable.expression(column)
        pieces = self._pieces
        # The first summand leaves a row without x without a value.
        summands = [x * 0]
        for at, (start, end) in enumerate(pairwise([None, *pieces.breaks, None])):
            t = (x - pieces.origins[at]) / pieces.widths[at]
            constant, *factors = pieces.cubics[index, :, at].tolist()
            powers = [t**power * factor for power, factor in enumerate(factors, 1) if factor]
            if constant or powers:
                value = apply("+", constant, *powers)
                value = value if end is None else apply("where", apply(">", end, x), value, 0)
                summands.append(value if start is None else apply("where", apply(">=", x, start), value, 0))
        return apply("+", *summands)

    @cached_property
    def _pieces(self) -> "_Pieces":
        return _natural_pieces(self.knots)


def _has_room(knots: Sequence[float]) -> bool:
    """Whether the inner knots lie strictly between the ends, which float64 can subtract."""
    return knots[0] < knots[1] and knots[-2] < knots[-1] and math.isfinite(knots[-1] - knots[0])


@dataclass(frozen=True)
class _Pieces:
    """Cubics in (x - origin) / width: one below the first break, one between each two, and one from the last on.

    origins, widths: (pieces,). cubics: (columns, 4, pieces), the factors of the powers 0 to 3.
    """

    breaks: list[float]
    origins: Floats
    widths: Floats
    cubics: Floats


def _natural_pieces(knots: Sequence[float]) -> _Pieces:
    """The B-splines but the first, combined by R's rotation into those without curvature at either end."""
    breaks = sorted(set(knots))
    padded = np.array([knots[0]] * 3 + [*knots] + [knots[-1]] * 3)
    splines = np.stack([_b_splines(padded, start, end)[1:] for start, end in pairwise(breaks)], axis=-1)
    curvatures = np.column_stack([splines[:, 2, 0], splines[:, :, -1] @ [0, 0, 1, 3]])
    rotation = np.linalg.qr(curvatures, mode="complete").Q[:, 2:]
    inner = np.tensordot(rotation, splines, axes=(0, 0))
    below = inner[:, :, 0] * [1, 1, 0, 0]
    above = inner[:, :, -1] @ [[1, 0, 0, 0], [1, 1, 0, 0], [1, 2, 0, 0], [1, 3, 0, 0]]
    cubics = np.dstack([below, inner, above])
    return _Pieces(breaks, np.array([breaks[0], *breaks]), np.pad(np.diff(breaks), 1, mode="edge"), cubics)


def _b_splines(knots: Floats, start: float, end: float) -> Floats:
    """(knots - 4, 4): each cubic B-spline between two neighbouring knots, by Cox and de Boor's recursion."""
    splines = np.zeros((len(knots) - 1, 4))
    splines[np.searchsorted(knots, start, side="right") - 1, 0] = 1
    for degree in (1, 2, 3):
        first = knots[:-degree, None]
        span = knots[degree:, None] - first
        # Each spline times the line that rises from 0 to 1 over its span. Rolling multiplies by the variable.
        rising = splines * (start - first) + np.roll(splines, 1, axis=1) * (end - start)
        np.divide(rising, span, out=rising, where=span > 0)
        splines = rising[:-1] + (splines - rising)[1:]
    return splines
