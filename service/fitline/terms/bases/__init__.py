"""The kinds of basis, a file for each. A new one joins the union below, from which the parser and the store know it."""

from typing import Annotated, get_args

from pydantic import Field

from fitline.terms.bases.base import Basis, NumericBasis
from fitline.terms.bases.category import Category
from fitline.terms.bases.fourier import Fourier
from fitline.terms.bases.polynomial import Polynomial
from fitline.terms.bases.spline import NaturalSpline

__all__ = ["BY_KEYWORD", "AnyBasis", "Basis", "Category", "NumericBasis", "Polynomial"]

_Bases = Polynomial | Category | NaturalSpline | Fourier

AnyBasis = Annotated[_Bases, Field(discriminator="kind")]
BY_KEYWORD: dict[str, type[_Bases]] = {basis.keyword: basis for basis in get_args(_Bases)}
