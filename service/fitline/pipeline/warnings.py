"""What a user should know about a fit that succeeded."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fitline.arrays import Flags
from fitline.errors import Notice, listed, quoted
from fitline.fitting.estimators import Estimate
from fitline.fitting.estimators.absorbing import AbsorbedEstimate
from fitline.fitting.plan import worst_columns
from fitline.fitting.scoring import FitScores
from fitline.fitting.training_data import TrainingData
from fitline.pipeline.family_warnings import family_warnings
from fitline.prediction.caveats import caveat
from fitline.regression.restrictions import without_rounding

# The unexplained share of the target's variance that rounding alone leaves, as of a total to whole cents.
EXACT_FIT = 1e-10
_MOST_DEPENDENCIES = 10


def fit_warnings(data: TrainingData, fitted: Estimate, scored: FitScores) -> Iterator[Notice]:
    if data.rows_dropped:
        message = f"{data.rows_dropped:,} of {data.plan.n_rows:,} rows were dropped: {worst_columns(data.missing)}."
        yield Notice(code="rows_dropped", message=message)
    yield from _imputed(data, fitted)
    yield from _collinear(data, fitted)
    yield from _exact_fit(data, fitted, scored)
    yield from family_warnings(data, fitted, scored.train)
    yield from _validation(data, scored)


def _imputed(data: TrainingData, fitted: Estimate) -> Iterator[Notice]:
    if data.plan.spec.missing != "impute":
        return
    counts = {
        name: round(rows[data.levels[name].values.index(None)])
        for name, rows in data.stats.level_counts(fitted.part.fold_ids).items()
        if None in data.levels[name].values
    }
    if data.absorbed and isinstance(fitted, AbsorbedEstimate):
        counts |= data.absorbed.rows_without_label(fitted.rows)
    gaps = dict(zip(data.stats.numeric, data.stats.imputed.tolist(), strict=True))
    counts |= {name: gaps[name] for name in data.plan.filled}
    if any(counts.values()):
        yield Notice(code="values_imputed", message=f"Values were imputed in training rows: {worst_columns(counts)}.")


def _collinear(data: TrainingData, fitted: Estimate) -> Iterator[Notice]:
    """Which column of a dependency is dropped is a matter of order, and the others' estimates take up its effect."""
    dropped = [
        each
        for each, is_kept in zip(fitted.part.regressors, fitted.kept[fitted.part.positions], strict=True)
        if not is_kept
    ]
    by_features = defaultdict[tuple[str, ...], list[str]](list)
    relations = fitted.relations.factors
    if dropped and fitted.factorisation and fitted.rank:
        relations = without_rounding(relations, fitted.relations.sizes, fitted.factorisation.whitener.high.T)
    for regressor, factors in zip(dropped, relations[fitted.part.positions].T, strict=True):
        by_features[_features(data, fitted, factors != 0)].append(regressor.name)
    absorbed = "the absorbed effects and " if data.absorbed else ""
    sentences = [
        f"No estimate for {listed(names, 5)}: the features {listed(list(features), 100)} are collinear, so their "
        "effects cannot be told apart, and the estimates and tests that remain for them mix those effects."
        if len(features) > 1
        else f"No estimate for {listed(names, 5)}: constant, or determined by {absorbed}the feature's other columns."
        for features, names in by_features.items()
    ]
    if sentences[_MOST_DEPENDENCIES:]:
        others = dict.fromkeys(feature for features in list(by_features)[_MOST_DEPENDENCIES:] for feature in features)
        sentences[_MOST_DEPENDENCIES:] = [f"Further dependencies involve {listed(list(others), 100)}."]
    if sentences:
        yield Notice(code="collinear", message=" ".join(sentences))

    with_columns = {regressor.feature for regressor in fitted.part.regressors}
    if empty := [term.text for number, term in enumerate(data.plan.features) if number not in with_columns]:
        yield Notice(code="collinear", message=f"No coefficient for {listed(empty)}: the training rows have one level.")


def _exact_fit(data: TrainingData, fitted: Estimate, scored: FitScores) -> Iterator[Notice]:
    if not 1 - scored.train.r2 < EXACT_FIT:
        return
    n_coefficients = np.count_nonzero(fitted.kept[fitted.part.positions]) + fitted.n_absorbed
    if n_coefficients >= data.stats.n_rows(fitted.part.fold_ids):
        cause = "With as many coefficients as rows, any target would be fitted so. Use fewer features or more rows."
    else:
        sizes = np.abs(fitted.residual.high) * np.sqrt(fitted.part.moments.products.high.diagonal())
        variation = fitted.part.moments.weight if data.family.has_link else scored.train.variation
        features = _features(data, fitted, sizes[fitted.part.positions] ** 2 > EXACT_FIT * variation)
        sources = listed([*features, *data.plan.spec.absorb])
        cause = (
            f"Look for a leak: if {quoted(data.plan.spec.target)} is computed from {sources}, or one "
            "of these from it, leave out what will not be known when you predict."
        )
    yield Notice(code="exact_fit", message=f"The fit is exact: no residual is left. {cause}")


def _features(data: TrainingData, fitted: Estimate, chosen: Flags) -> tuple[str, ...]:
    """The features that the chosen regressors come from, in the order of the request."""
    numbers = {fitted.part.regressors[at].feature for at in np.flatnonzero(chosen)}
    return tuple(data.plan.features[number].text for number in sorted(numbers) if number >= 0)


def _validation(data: TrainingData, scored: FitScores) -> Iterator[Notice]:
    for code, count in scored.caveats.items():
        yield caveat(code, count, scored.validation.rows, "They count in the validation scores.")
    if data.incomplete_validation_rows or (data.plan.spec.validation and not scored.validation.rows):
        message = (
            f"{data.incomplete_validation_rows:,} rows of the validation dataset are incomplete, and "
            f"{scored.validation.rows:,} remain to be scored."
            if data.incomplete_validation_rows
            else "None of the held-out rows can be used, so there are no validation scores."
        )
        yield Notice(code="validation_rows_skipped", message=message)
