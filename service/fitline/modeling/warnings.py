"""What a user should know about a fit that succeeded."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fitline.errors import Notice, quoted
from fitline.modeling.estimate import Estimate
from fitline.modeling.ledger import caveat
from fitline.modeling.plan import worst_columns
from fitline.modeling.scoring import Scored
from fitline.modeling.study import Study
from fitline.modeling.terms import listed
from fitline.regression.doubled import Flags

# The unexplained share of the target's variance that rounding alone leaves, as of a total to whole cents.
_EXACT_FIT = 1e-10
_MOST_DEPENDENCIES = 10


def fit_warnings(study: Study, fitted: Estimate, scored: Scored) -> Iterator[Notice]:
    if study.rows_dropped:
        message = f"{study.rows_dropped:,} of {study.plan.n_rows:,} rows were dropped: {worst_columns(study.missing)}."
        yield Notice(code="rows_dropped", message=message)
    yield from _imputed(study, fitted)
    yield from _collinear(study, fitted)
    yield from _exact_fit(study, fitted, scored)
    yield from _validation(study, scored)
    if fitted.descended and not fitted.descended.converged:
        message = (
            f"Descent stopped after {fitted.descended.epochs:,} epochs, short of the minimum, so there are no standard "
            'errors. Give it more epochs, or use optimizer "auto" or the closed form.'
        )
        yield Notice(code="not_converged", message=message)
    if fitted.penalty and study.plan.spec.covariance.type != "classical":
        yield Notice(code="covariance_unused", message="A penalised fit has no standard errors, robust or not.")


def _imputed(study: Study, fitted: Estimate) -> Iterator[Notice]:
    if study.plan.spec.missing != "impute":
        return
    counts = {
        name: round(rows[study.levels[name].values.index(None)])
        for name, rows in study.survey.level_counts(fitted.cells).items()
        if None in study.levels[name].values
    }
    counts |= dict(zip(study.survey.numeric, study.survey.imputed.tolist(), strict=True))
    if any(counts.values()):
        yield Notice(code="values_imputed", message=f"Values were imputed in training rows: {worst_columns(counts)}.")


def _collinear(study: Study, fitted: Estimate) -> Iterator[Notice]:
    """Which column of a dependency is dropped is a matter of order, and the others' estimates take up its effect."""
    dropped = [
        each for each, is_kept in zip(fitted.regressors, fitted.kept[fitted.positions], strict=True) if not is_kept
    ]
    by_features = defaultdict[tuple[str, ...], list[str]](list)
    for regressor, factors in zip(dropped, fitted.relations.factors[fitted.positions].T, strict=True):
        by_features[_features(study, fitted, factors != 0)].append(regressor.name)
    sentences = [
        f"No estimate for {listed(names, 5)}: the features {listed(list(features), 100)} are collinear, so their "
        "effects cannot be told apart, and the estimates and tests that remain for them mix those effects."
        if len(features) > 1
        else f"No estimate for {listed(names, 5)}: constant, or determined by the feature's other columns."
        for features, names in by_features.items()
    ]
    if sentences[_MOST_DEPENDENCIES:]:
        others = dict.fromkeys(feature for features in list(by_features)[_MOST_DEPENDENCIES:] for feature in features)
        sentences[_MOST_DEPENDENCIES:] = [f"Further dependencies involve {listed(list(others), 100)}."]
    if sentences:
        yield Notice(code="collinear", message=" ".join(sentences))

    with_columns = {regressor.feature for regressor in fitted.regressors}
    if empty := [term.text for number, term in enumerate(study.plan.terms) if number not in with_columns]:
        yield Notice(code="collinear", message=f"No coefficient for {listed(empty)}: the training rows have one level.")


def _exact_fit(study: Study, fitted: Estimate, scored: Scored) -> Iterator[Notice]:
    if not 1 - scored.train.r2 < _EXACT_FIT:
        return
    if np.count_nonzero(fitted.kept[fitted.positions]) >= study.survey.n_rows(fitted.cells):
        cause = "With as many coefficients as rows, any target would be fitted so. Use fewer features or more rows."
    else:
        sizes = np.abs(fitted.residual.high) * np.sqrt(fitted.moments.products.high.diagonal())
        features = _features(study, fitted, sizes[fitted.positions] ** 2 > _EXACT_FIT * scored.train.variation)
        cause = (
            f"Look for a leak: if {quoted(study.plan.spec.target)} is computed from {listed(list(features))}, or one "
            "of these from it, leave out what will not be known when you predict."
        )
    yield Notice(code="exact_fit", message=f"The fit is exact: no residual is left. {cause}")


def _features(study: Study, fitted: Estimate, chosen: Flags) -> tuple[str, ...]:
    """The features that the chosen regressors come from, in the order of the request."""
    numbers = {fitted.regressors[at].feature for at in np.flatnonzero(chosen)}
    return tuple(study.plan.terms[number].text for number in sorted(numbers) if number >= 0)


def _validation(study: Study, scored: Scored) -> Iterator[Notice]:
    for code, count in scored.doubts.items():
        yield caveat(code, count, scored.validation.rows, "They count in the validation scores.")
    if study.incomplete_validation_rows or (study.plan.spec.validation and not scored.validation.rows):
        message = (
            f"{study.incomplete_validation_rows:,} rows of the validation dataset are incomplete, and "
            f"{scored.validation.rows:,} remain to be scored."
            if study.incomplete_validation_rows
            else "None of the held-out rows can be used, so there are no validation scores."
        )
        yield Notice(code="validation_rows_skipped", message=message)
