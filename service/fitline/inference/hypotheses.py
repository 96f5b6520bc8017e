"""Tests of features and of linear hypotheses, from the stored model alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.errors import InvalidError, listed, quoted
from fitline.inference.combinations import Combinations, StoredEstimates
from fitline.inference.hypothesis_parser import CONSTANT, Hypothesis, HypothesisParser, spelling
from fitline.prediction.model import Details, FittedModel
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.restrictions import eliminated
from fitline.schemas.questions import Anova, Hypotheses, JointTest, TermTest, WaldTest
from fitline.schemas.results import Coefficient
from fitline.terms.term import Term


@np.errstate(all="ignore")
def covariance_matrix(model: FittedModel, details: Details) -> dict[str, Any]:
    """The fields of `CovarianceMatrix`. Its rows are arrays, since it may hold millions of numbers."""
    matrix = StoredEstimates(model, details).matrix()
    return {"terms": [row.term for row in model.coefficients], "matrix": list(matrix)}


@np.errstate(all="ignore")
def anova(model: FittedModel, details: Details, features: Iterable[int] | None = None) -> Anova:
    """As `car::Anova`, for the features with these numbers or else for all."""
    stored = StoredEstimates(model, details)
    stored.check_covariance("tests")
    tester = _FeatureTester(stored)
    terms = stored.linear.design.terms
    factors = [frozenset(term.factors) for term in terms]
    interactions = [number for number, each in enumerate(factors) if len(each) > 1]
    tests = []
    for feature in range(len(terms)) if features is None else features:
        containing = [number for number in interactions if factors[feature] < factors[number]]
        tests.append(TermTest(term=terms[feature].text, **vars(tester.test([feature], given=containing))))
    return Anova(terms=tests, df_denominator=stored.df_denominator)


@np.errstate(all="ignore")
def joint_test(model: FittedModel, details: Details, asked: Hypotheses) -> JointTest:
    stored = StoredEstimates(model, details)
    stored.check_covariance("tests")
    test, estimates = (
        _test_terms(stored, asked.terms) if asked.terms else _test_equations(stored, asked.hypotheses or ())
    )
    if test.statistic is None:
        raise InvalidError("untestable_hypothesis", f"This cannot be tested, because {_why_no_variance(stored)}.")
    return JointTest(**vars(test), df_denominator=stored.df_denominator, estimates=estimates)


class _FeatureTester:
    """Tests whether features add anything to the others. Among collinear columns, that is not all their coefficients.

    positions: by feature, those of its coefficients.
    """

    def __init__(self, stored: StoredEstimates) -> None:
        self._stored = stored
        self.positions: dict[int, list[int]] = {number: [] for number in range(len(stored.linear.design.terms))}
        for position, regressor in enumerate(stored.linear.regressors):
            if regressor.parts:
                self.positions[regressor.feature].append(position)

    def determined(self, features: Sequence[int]) -> Combinations:
        """The combinations of their coefficients in which every collinearity cancels, in the order of the features."""
        positions = np.array([at for feature in features for at in self.positions[feature]], dtype=np.int64)
        remainders, weights = eliminated(self._stored.collinearities[positions])
        return Combinations(positions, DoubleDouble.of(weights[~remainders.any(axis=1)]))

    def test(self, features: Sequence[int], given: Sequence[int] = ()) -> WaldTest:
        """The test of `features` in the model without those `given`."""
        combinations = self.determined([*given, *features])
        n_given = len(self.determined(given).weights.high) if given else 0
        return self._stored.wald_test(combinations, self._stored.values(combinations), n_given)


def _test_terms(stored: StoredEstimates, names: Sequence[str]) -> tuple[WaldTest, list[Coefficient]]:
    tester = _FeatureTester(stored)
    terms = stored.linear.design.terms
    numbers = _feature_numbers(terms)
    features: list[int] = []
    for name in names:
        feature = numbers.get(name, numbers.get(spelling(name)))
        if feature is None:
            known = listed([term.text for term in terms])
            raise InvalidError("unknown_term", f"The model has no feature {quoted(name)}. It has {known or 'none'}.")
        if feature in features:
            raise InvalidError("redundant_hypothesis", f"The feature {quoted(name)} is given twice. Leave one out.")
        features.append(feature)
    positions, weights = tester.determined(features)
    tested = set(positions[weights.high.any(axis=0)].tolist())
    if untested := [terms[feature].text for feature in features if tested.isdisjoint(tester.positions[feature])]:
        raise _undetermined(listed(untested))
    return tester.test(features), [stored.model.coefficients[at] for at in positions]


def _feature_numbers(terms: Sequence[Term]) -> dict[str | tuple[str, ...], int]:
    """By each feature's text, by its `spelling`, and by that of its variables alone, such as `wt:cyl` for `wt:C(cyl)`.

    A spelling that would fit several features names none.
    """
    by_variables = [spelling(":".join(factor.variable.label for factor in term.factors)) for term in terms]
    numbers: dict[str | tuple[str, ...], int] = {}
    for names in (by_variables, [spelling(term.text) for term in terms]):
        counts = Counter(names)
        numbers.update((name, number) for number, name in enumerate(names) if counts[name] == 1)
    return numbers | {term.text: number for number, term in enumerate(terms)}


def _test_equations(stored: StoredEstimates, texts: Sequence[str]) -> tuple[WaldTest, list[Coefficient]]:
    names = [row.term for row in stored.model.coefficients]
    # One more than there are coefficients is sure to hold a redundant one, and bounds the work.
    hypotheses = list(islice(chain.from_iterable(map(HypothesisParser(names).parse, texts)), len(names) + 1))
    positions = np.array(sorted({at for each in hypotheses for at in each.weights} - {CONSTANT}))
    if undetermined := [names[at] for at in positions if not stored.is_estimated[at]]:
        raise _undetermined(listed(undetermined))
    table = np.zeros((len(hypotheses), len(names) + 1))
    for row, hypothesis in zip(table, hypotheses, strict=True):
        row[list(hypothesis.weights)] = list(hypothesis.weights.values())
    weights, constants, units = _normalised(table[:, positions], table[:, CONSTANT], stored.exponents[positions])
    # Equations in coefficients of very different sizes are all but parallel, until the largest is eliminated.
    reduced, sums = eliminated(weights)
    if (is_dependent := ~reduced.any(axis=1)).any():
        raise _dependent(hypotheses, sums[is_dependent.argmax()], constants)
    reduced, reduced_constants, _ = _normalised(reduced, sums @ constants)

    stated, restated = (Combinations(positions, DoubleDouble.of(each)) for each in (weights, reduced))
    differences = (stored.values(stated) + constants).high
    estimates = stored.as_coefficients([each.text for each in hypotheses], differences, stated, units)
    return stored.wald_test(restated, stored.values(restated) + reduced_constants), estimates


def _normalised(weights: Floats, constants: Floats, exponents: Integers | int = 0) -> tuple[Floats, Floats, Integers]:
    """Equations whose columns are multiplied by 2^exponents, and each then divided by 2^unit so that it lies near 1."""
    units = np.max(np.frexp(weights)[1] + exponents, axis=1, where=weights != 0, initial=-(2**30))
    return np.ldexp(weights, exponents - units[:, None]), np.ldexp(constants, -units), units


def _dependent(hypotheses: Sequence[Hypothesis], shares: Floats, constants: Floats) -> InvalidError:
    """`shares` sum the hypotheses to one without any coefficient."""
    *earlier, last = (hypotheses[at].text for at in np.flatnonzero(shares).tolist())
    if abs(shares @ constants) > 1e-10 * (np.abs(shares) @ np.abs(constants)):
        detail = f"The hypothesis {quoted(last)} contradicts {listed(earlier, 5)}. They cannot all be true."
        return InvalidError("contradictory_hypotheses", detail)
    detail = f"The hypothesis {quoted(last)} is redundant: it follows from {listed(earlier, 5)}. Leave it out."
    return InvalidError("redundant_hypothesis", detail)


def _undetermined(names: str) -> InvalidError:
    return InvalidError(
        "undetermined_coefficient",
        f"The data do not determine the effect of {names}: it is constant, or collinear with other features. "
        "Test those features together, or fit without one of them.",
    )


def _why_no_variance(stored: StoredEstimates) -> str:
    if not stored.covariance.noise:
        return "the fit is exact, and leaves no noise to measure by"
    if stored.covariance.root is None:
        return "its statistic is beyond the range of float64"
    return (
        "the robust covariance gives some part of it no variance, as when there are fewer clusters than hypotheses. "
        "Test fewer at once, or fit with other standard errors"
    )
