"""Checks of a model's assumptions. They read its dataset again, because a model holds no rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.engine import Engine, Threads
from fitline.errors import InvalidError
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.estimators import TrainingPart
from fitline.fitting.passes import PassRunner, with_enough_digits
from fitline.fitting.stored import training_data_of
from fitline.inference.family_diagnostics import diagnose_family
from fitline.inference.inflation import variance_inflation
from fitline.inference.influential import InfluentialRows
from fitline.inference.robust import check_leverage
from fitline.limits import Limits
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.regression.covariance import FULL_LEVERAGE
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import GramAccumulator, Moments
from fitline.regression.linalg.tile import ONES, TARGET, by_slot
from fitline.regression.residuals import ResidualMoments, chi_squared_tail
from fitline.regression.scores import ErrorSums
from fitline.regression.solvers.least_squares import solve
from fitline.schemas.results import ChiSquared, Diagnostics, JarqueBera, finite
from fitline.tables.source import Source
from fitline.terms.weights import are_frequencies, scores

# As `Estimator.bytes_per_pair`: least squares, and then a second regression for the Breusch-Pagan test.
_BYTES_PER_PAIR = 160


@dataclass(frozen=True)
class _Factors:
    """What the pass needs of the model. Factors are by slot, for shifted tiles; without a `whitener`, no leverages."""

    residual: DoubleDouble
    whitener: DoubleDouble | None
    repeats: bool
    explained_noise: float  # coefficients × noise variance, which Cook's distance is measured in
    unit: float


@dataclass
class _DiagnosticSums:
    """What the pass sums.

    variance: the cross-products for the regression of squared residuals on the design.
    left_out: the leave-one-out errors.
    """

    variance: GramAccumulator
    shape: ResidualMoments
    left_out: ErrorSums
    influential: InfluentialRows

    def __iadd__(self, later: "_DiagnosticSums") -> "_DiagnosticSums":
        self.variance += later.variance
        self.add(later.shape, later.left_out, later.influential)
        return self

    def add(self, shape: ResidualMoments, left_out: ErrorSums, influential: InfluentialRows) -> None:
        self.shape += shape
        self.left_out += left_out
        self.influential += influential


def diagnose(
    model: FittedModel, details: Details, data: Source, limits: Limits, engine: Engine | None = None
) -> Diagnostics:
    """From a few passes over the rows of `data` that trained the model."""
    if model.spec.absorb:
        cause = "A model with absorb has no diagnostics"
        raise InvalidError("no_diagnostics", f"{cause}. Look at its residuals, or at its report.")
    if model.spec.group_by is not None:
        cause = "Diagnostics are those of a single fit, and group_by gave this model one for each group"
        raise InvalidError("no_diagnostics", f"{cause}. Look at a group's residuals, or fit it alone, using `where`.")
    with np.errstate(all="ignore"):
        training = training_data_of(model, data, limits, engine or Threads())
        work = partial(_diagnose, model, LinearPredictor(model, lambda: details))
        return with_enough_digits(training, _BYTES_PER_PAIR, work)


def _diagnose(model: FittedModel, linear: LinearPredictor, passes: PassRunner) -> Diagnostics:
    spec = model.spec
    width = passes.data.design.width
    part = TrainingPart.of(passes, passes.data.split.training)
    slots = part.slots
    moments = part.moments
    residual = -linear.slopes[[ONES, *(regressor.slot for regressor in linear.regressors[spec.intercept :]), TARGET]]
    residual.high[-1] = 1
    if not model.family.is_least_squares:
        return diagnose_family(model, passes, part, by_slot(moments.shifted(residual), slots, width))

    solution = solve(moments, spec.intercept, rounded_columns=passes.data.design.rounds_values)
    if model.metrics.statistics.log_likelihood is None:
        # The fit is exact, and its rounding is not to be taken for a pattern.
        residual = residual * 0.0
    # Leverages describe only estimates that solve the normal equations, and just those have degrees of freedom.
    is_least_squares = model.metrics.statistics.df_residual is not None
    noise = ((model.metrics.statistics.residual_std_error or 0.0) / linear.unit) ** 2
    factors = _Factors(
        by_slot(moments.shifted(residual), slots, width),
        by_slot(solution.whitener.transpose(), slots, width) if is_least_squares else None,
        are_frequencies(spec.weights),
        len(solution.effects) * noise,
        linear.unit,
    )
    sums = passes.run(partial(_sum_diagnostics, factors), [part.fold_ids], part.fills)
    statistic, skewness, kurtosis = sums.shape.jarque_bera()
    return Diagnostics(
        vif=variance_inflation(part, solution, spec.intercept),
        breusch_pagan=_breusch_pagan(passes.select(sums.variance, slots)),
        durbin_watson=finite(sums.shape.durbin_watson),
        jarque_bera=JarqueBera(**vars(_test(statistic, 2)), skewness=finite(skewness), kurtosis=finite(kurtosis)),
        leave_one_out=scores(sums.left_out, linear.unit, spec.weights, model.family) if sums.left_out.rows else None,
        leverage=sums.influential.greatest("leverage") if is_least_squares else None,
        cooks_distance=sums.influential.greatest("cooks_distance") if is_least_squares else None,
    )


def _test(statistic: float, df: int) -> ChiSquared:
    return ChiSquared(statistic=finite(statistic), p_value=finite(chi_squared_tail(statistic, df)), df=df)


def _breusch_pagan(moments: Moments) -> ChiSquared:
    """Koenker's form: n·R² of the squared residuals on the design, always with an intercept."""
    effects = solve(moments, intercept=True).effects
    variation = moments.products.high[-1, -1] - effects[0] ** 2
    is_constant = variation <= 1e-12 * effects[0] ** 2
    return _test(np.nan if is_constant else moments.weight * (effects[1:] @ effects[1:]) / variation, len(effects) - 1)


def _sum_diagnostics(factors: _Factors, tiler: Tiler, blocks: Iterable[RowBlock]) -> _DiagnosticSums:
    variance = GramAccumulator(1, tiler.design.width)
    sums = _DiagnosticSums(variance, ResidualMoments(np.zeros(5)), ErrorSums(), InfluentialRows())
    for block in blocks:
        weights = block.weights
        ones = np.ones(len(block))
        repeats, precisions = (
            (ones, ones) if weights is None else (weights, ones) if factors.repeats else (ones, weights)
        )
        residuals, leverage = np.full((2, len(block)), np.nan)
        for _, rows, tile in tiler.tiles(block):
            residuals[rows] = tile.times(factors.residual)
            if factors.whitener is not None:
                leverage[rows] = precisions[rows] * tile.squared_norms(factors.whitener)
            tile.values[TARGET] = precisions[rows] * residuals[rows] ** 2
            if tile.low is not None:
                tile.low[TARGET] = 0
            sums.variance.add(0, tile, repeats[rows] if factors.repeats else None)

        check_leverage(leverage, tiler.precise)
        rows = np.flatnonzero(~np.isnan(residuals))
        # A row of leverage 1 cannot be predicted without itself.
        left_out = np.where(leverage < FULL_LEVERAGE, residuals / (1 - leverage), np.nan)
        distances = precisions * left_out**2 * leverage / factors.explained_noise
        scored = np.flatnonzero(~np.isnan(left_out))
        sums.add(
            ResidualMoments.of((residuals * np.sqrt(precisions))[rows], repeats[rows]),
            ErrorSums.of(tiler.target(block)[scored] / factors.unit, left_out[scored], block.weights_of(scored)),
            InfluentialRows.of(block, residuals * factors.unit, leverage, distances),
        )
    return sums
