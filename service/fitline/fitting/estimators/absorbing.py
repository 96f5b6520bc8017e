"""Least squares, penalised or not, with an effect for each level of the absorbed sets."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.fitting.absorbing.within import WithinPasses
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.estimators.base import Estimate, Estimator
from fitline.fitting.passes import PassRunner
from fitline.fitting.scoring import FoldScorer
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import TrainingData
from fitline.regression.families import FittedRows
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import Relations, Tile, by_slot
from fitline.regression.null_vector import breaks_null_vector, null_terms
from fitline.terms.average import averaged_factor
from fitline.terms.weights import are_frequencies


@dataclass(frozen=True)
class NullVector:
    """See regression/null_vector.py. factors: by slot, for shifted tiles. effects: by level."""

    factors: Floats
    effects: Floats


@dataclass(frozen=True, kw_only=True)
class AbsorbedScorer(FoldScorer):
    """effects, is_unseen: by level. One without training rows has its set's average."""

    effects: Floats
    is_unseen: Flags
    null: NullVector | None

    def fitted_rows(self, tiler: Tiler, block: RowBlock, rows: Integers, tile: Tile) -> FittedRows:
        fitted = super().fitted_rows(tiler, block, rows, tile)
        for levels in block.levels_of(rows):
            np.subtract(fitted.residuals, self.effects.take(levels), out=fitted.residuals)
        return fitted

    def caveats(self, block: RowBlock, rows: Integers, tile: Tile) -> Counter[str]:
        levels = block.levels_of(rows)
        is_unseen = self.unseen_rows(block, rows) | self.is_unseen[levels].any(axis=0)
        counts = Counter(unseen_levels=int(np.count_nonzero(is_unseen)))
        if self.null:
            is_broken = breaks_null_vector(list(self.null.effects[levels]), null_terms(self.null.factors, tile))
            counts["not_estimable"] = int(np.count_nonzero(is_broken))
        return counts


@dataclass(frozen=True, kw_only=True)
class AbsorbedEstimate(Estimate):
    """effects: by level, for the shifted columns and in working units. rows: by level, counting repeats."""

    passes: WithinPasses
    effects: Floats
    rows: Floats
    null: NullVector | None

    def scorer(self, data: TrainingData) -> FoldScorer:
        assert data.absorbed
        sets = data.absorbed.sets

        def with_averages(effects: Floats) -> Floats:
            averages = [np.average(effects[each], weights=self.rows[each]) for each in sets]
            return np.where(self.rows > 0, effects, np.repeat(averages, [each.stop - each.start for each in sets]))

        null = None
        if self.null:
            counts = data.stats.level_counts(self.part.fold_ids)
            factors = averaged_factor(data.design, DoubleDouble.of(self.null.factors), counts).high
            null = NullVector(factors, with_averages(self.null.effects))
        plain = super().scorer(data)
        return AbsorbedScorer(**vars(plain), effects=with_averages(self.effects), is_unseen=self.rows == 0, null=null)


class Absorbing(Estimator):
    """Runs another estimator on the design within the levels, and then finds the effects that go with its slopes."""

    share_of_moments = 0.5

    def __init__(self, within: Estimator) -> None:
        self._within = within
        self.bytes_per_pair = within.bytes_per_pair

    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate:
        data = passes.data
        assert data.absorbed
        within = WithinPasses(passes, fold_ids)
        fitted = _with_collinearities(self._within.fit(within, fold_ids), within)
        slots = fitted.part.slots
        # As in fixest, every set after the first loses one level to the constant, and no more.
        n_free = [int(np.count_nonzero(within.counts[each])) - 1 for each in data.absorbed.sets]
        fitted = replace(
            fitted,
            means=DoubleDouble.of(within.means[slots]) + within.shift[slots],
            n_absorbed=1 + sum(n_free),
            n_nested=sum(compress(n_free, within.is_nested)),
        )
        return AbsorbedEstimate(
            **vars(fitted),
            passes=within,
            effects=within.effects_of(by_slot(fitted.residual, slots, data.design.width).high),
            rows=within.totals if are_frequencies(data.plan.spec.weights) else within.counts,
            null=_null_vector(fitted, within),
        )


def _with_collinearities(fitted: Estimate, within: WithinPasses) -> Estimate:
    """Relations lose the terms that are only the solver's error. A penalised fit reports determined columns too."""
    slots = fitted.part.slots
    if fitted.rank is None:
        is_determined = within.is_determined[slots]
        factors = np.eye(len(slots))[:, is_determined]
        return replace(fitted, kept=~is_determined, relations=Relations(factors, np.ones(factors.shape[1])))
    factors = fitted.relations.factors
    terms = np.abs(factors) * np.sqrt(fitted.part.moments.products.high.diagonal())[:, None]
    factors = np.where(terms < within.tolerance * terms.sum(axis=0), 0, factors)
    return replace(fitted, relations=replace(fitted.relations, factors=factors))


def _null_vector(fitted: Estimate, within: WithinPasses) -> NullVector | None:
    relations = fitted.relations.factors
    if within.free is None and not relations.shape[1]:
        return None
    # In working units, so 1 is the size of a column that never varies.
    sizes = within.deviations[fitted.part.slots] @ np.abs(relations)
    mix = np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1)
    factors = np.zeros(len(within.shift))
    factors[fitted.part.slots] = relations @ mix
    return NullVector(factors, (0 if within.free is None else within.free) - within.effects_of(factors))
