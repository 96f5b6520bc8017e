"""The families, a file for each. A model stores its family's name."""

from fitline.regression.families.base import Family, FittedRows
from fitline.regression.families.binomial import Binomial
from fitline.regression.families.gamma import Gamma
from fitline.regression.families.gaussian import Gaussian
from fitline.regression.families.huber import Huber
from fitline.regression.families.poisson import Poisson
from fitline.regression.families.quantile import Quantile

__all__ = ["FAMILIES", "Family", "FittedRows"]

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "binomial": Binomial(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "huber": Huber(),
    "quantile": Quantile(),
}
