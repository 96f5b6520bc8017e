"""A basis or a family that the rest of the code has never seen reaches fits, predictions and every export."""

from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm

from fitline.expressions import apply
from fitline.fitting.planning import plan_fit
from fitline.limits import Limits
from fitline.pipeline.fit import fit
from fitline.prediction.model import Internals
from fitline.prediction.predictor import Predictor
from fitline.regression.families import FAMILIES
from fitline.regression.families.gaussian import Gaussian
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.schemas.fit import FitSpec
from fitline.terms.bases import Category, NumericBasis, Polynomial
from fitline.terms.term import ModelTerms, Term
from fitline.terms.variable import Variable
from tests.fitting.helpers import Fitted, sample, source_of


@dataclass(frozen=True, slots=True)
class Hinge(NumericBasis):
    """A line with a bend in the middle of the training range."""

    knot: float = 0.0
    width = 2

    @classmethod
    def from_call(cls, variable, arguments):
        return cls(variable)

    def learned(self, seen):
        return Hinge(self.variable, (seen.least + seen.greatest) / 2)

    def name(self, index):
        return f"hinge({self.variable.label})[{index}]"

    def unit_exponent(self, index):
        return 0

    def values(self, column, ones):
        columns = [column, np.maximum(column - self.knot, 0)]
        return list(map(DoubleDouble.of, columns)) if isinstance(ones, DoubleDouble) else columns

    def expression(self, index, column):
        return apply("where", apply(">", column, self.knot), column - self.knot, 0) if index else column


def test_a_new_basis_is_fitted_predicted_and_exported(engine, monkeypatch):
    # A real basis joins the union that stored terms are checked against.
    monkeypatch.setattr("fitline.pipeline.describe.Internals", Internals.model_construct)
    data, hinge = sample(), Hinge(Variable("x"))
    source = source_of(data)
    features = Term("hinge(x)", (hinge,)), Term("hinge(x):h", (hinge, Category(Variable("h"))))
    terms = ModelTerms(Polynomial(Variable("y")), features)
    ours = object.__new__(Fitted)
    model, details = fit(plan_fit(FitSpec(dataset="", target="y"), source.summary, None, Limits(), terms), source)
    ours.predictor = Predictor(model, lambda: details, Limits())

    x, is_v = data["x"], data["h"] == "v"
    bent = np.maximum(x - (x.min() + x.max()) / 2, 0)
    truth = sm.OLS(data["y"], np.column_stack([np.ones(200), x, bent, x * is_v, bent * is_v])).fit()
    assert model.coefficients[-1].term == "hinge(x)[1]:h[v]"
    assert [row.std_error for row in model.coefficients] == pytest.approx(truth.bse)
    rows = {name: data[name].tolist() for name in "xh"}
    assert ours.predict(rows)["predictions"] == pytest.approx(truth.fittedvalues)
    assert engine.predict(model, rows) == pytest.approx(truth.fittedvalues)


class SquaredLink(Gaussian):
    def mean(self, linear):
        return linear**2

    def mean_expression(self, linear):
        return linear**2

    def dispersion(self, sums, df):
        return 4 * super().dispersion(sums, df)


def test_a_familys_link_and_dispersion_reach_errors_predictions_and_exports(engine, monkeypatch):
    rows, usual = {"x": [4.0, 6.0]}, Fitted(sample(), features=["x"])
    linear = usual.predict(rows)["predictions"]
    monkeypatch.setitem(FAMILIES, "gaussian", SquaredLink())
    ours = Fitted(sample(), features=["x"])
    assert ours["std_error"] == pytest.approx(2 * usual["std_error"])
    assert ours.predict(rows)["predictions"] == pytest.approx(np.square(linear))
    assert engine.predict(ours.model, rows) == pytest.approx(np.square(linear))
