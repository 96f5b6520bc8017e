"""The families, a file for each. A model stores its family's name."""

from typing import Literal

from fitline.regression.families.base import Family, FittedRows
from fitline.regression.families.gaussian import Gaussian

__all__ = ["FAMILIES", "Family", "FamilyName", "FittedRows"]

FamilyName = Literal["gaussian"]
FAMILIES: dict[FamilyName, Family] = {"gaussian": Gaussian()}
