"""Sines and cosines of a period and its harmonics, for seasons."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from fitline.expressions import Expression, apply
from fitline.terms.bases.base import NO_KEYWORDS, Arguments, Keywords, RoundedBasis, bound, count
from fitline.terms.elementwise import Values, modulo
from fitline.terms.variable import Variable

# Where a wave crosses 0 at every row, as the sixth sine of 12 months does, what is left is rounding and no column.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Fourier(RoundedBasis):
    """The sine and then the cosine of 2πkx / period, for k from 1 to `harmonics`."""

    period: float
    harmonics: int
    kind: Literal["fourier"] = "fourier"
    keyword: ClassVar[str] = "fourier"
    example: ClassVar[str] = "fourier(x, 365.25, 3)"
    is_periodic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not 0 < self.period < math.inf:
            raise ValueError(f"fourier needs a period above 0, as in {self.example}")
        count(self.harmonics, "fourier needs its harmonics,")

    @classmethod
    def from_call(cls, variable: Variable, arguments: Arguments, keywords: Keywords = NO_KEYWORDS) -> Self:
        given = bound(cls, ["period", "k"], arguments, keywords)
        period = given.get("period")
        harmonics = count(given.get("k"), "fourier needs a period, and then its harmonics,")
        return cls(variable, period if isinstance(period, float) else 0.0, harmonics)

    @property
    def width(self) -> int:
        return 2 * self.harmonics

    def name(self, index: int) -> str:
        wave = "cos" if index % 2 else "sin"
        return f"fourier({self.variable.label}, {self.period:.15g})[{wave}{index // 2 + 1}]"

    def columns(self, x: Values) -> list[Values]:
        angle = modulo(x, self.period) * (math.tau / self.period)
        sine, cosine = np.sin(angle), np.cos(angle)
        waves = [float(sine), float(cosine)] if isinstance(x, float) else [sine, cosine]
        # Adding angles is several times as fast as taking each sine anew.
        while len(waves) < self.width:
            waves += [waves[-2] * waves[1] + waves[-1] * waves[0], waves[-1] * waves[1] - waves[-2] * waves[0]]
        return [wave * (abs(wave) > _NEGLIGIBLE) for wave in waves]

    def expression(self, index: int, column: Expression) -> Expression:
        angle = modulo(self.variable.expression(column), self.period) * (math.tau * (index // 2 + 1) / self.period)
        # ONNX Runtime has long had a sine in float64, but no cosine.
        return apply("sin", angle + math.pi / 2 if index % 2 else angle)
