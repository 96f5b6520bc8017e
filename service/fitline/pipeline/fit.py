"""The fit pipeline: take the rows' statistics, form their moments, solve, score, and describe the model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.engine import Engine, Threads
from fitline.fitting.estimators import Estimate, Estimator, estimator_for
from fitline.fitting.estimators.absorbing import AbsorbedEstimate
from fitline.fitting.passes import PassRunner, with_enough_digits
from fitline.fitting.plan import Plan
from fitline.fitting.progress import ProgressTracker
from fitline.fitting.scoring import FitScores, ScoringGroup, score
from fitline.fitting.training_data import TrainingData
from fitline.pipeline.absorbed import describe_absorbed
from fitline.pipeline.autocorrelation import autocorrelation_warnings
from fitline.pipeline.describe import describe
from fitline.pipeline.groups import POOLED_SHARE, with_groups
from fitline.pipeline.profile import training_sample, with_profile
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.schemas.results import Progress
from fitline.tables.source import Source


def fit(
    plan: Plan,
    data: Source,
    validation: Source | None = None,
    report: Callable[[Progress], None] = lambda _: None,
    engine: Engine | None = None,
    profile: bool = True,
) -> tuple[FittedModel, Details]:
    """Fit a model. `report` is called often; an exception from it stops the fit. `profile` adds the bins for drift."""
    estimator = estimator_for(plan)
    # Counting the cores reads several files, which would be a tenth of a small fit's time.
    engine = engine or Threads(None if len(data.partitions) > 1 or validation else 1)
    # Results that overflow or are undefined become null, or a refusal, where the model is described.
    with np.errstate(all="ignore"), ThreadPoolExecutor(1) as aside:
        training = TrainingData(plan, data, validation, engine, ProgressTracker(report))
        # Drawn meanwhile, the sample takes up the time for which a core would wait.
        sample = partial(training_sample, training, Threads(1))
        draw = aside.submit(sample).result if profile and len(data.partitions) > 1 else sample
        model, details = with_enough_digits(training, estimator.bytes_per_pair, partial(_fit, estimator))
        if not (profile or training.dates):
            return model, details
        # What remains is learned from the model's own predictions.
        predictor = Predictor(model, lambda: details, plan.limits)
        model = with_profile(predictor, training, draw()) if profile else model
        warnings = [*model.warnings, *autocorrelation_warnings(predictor, training)]
        return model.model_copy(update={"warnings": warnings}), details


def _fit(estimator: Estimator, passes: PassRunner) -> tuple[FittedModel, Details]:
    data = passes.data
    if data.plan.grouped_by:
        data.progress.span = POOLED_SHARE
    data.progress.stage(estimator.share_of_moments)
    fitted = estimator.fit(passes, data.split.training)
    scored = _score_folds(passes, estimator, fitted) if data.split.has_folds else _score(passes, fitted)
    data.progress.stage(1.0)
    if isinstance(fitted, AbsorbedEstimate):
        return describe_absorbed(fitted, scored)
    fitted = estimator.refined(fitted, scored.gradient)
    model, details = describe(passes, fitted, scored)
    return with_groups(passes, estimator, fitted, model, details) if data.plan.grouped_by else (model, details)


def _score(passes: PassRunner, fitted: Estimate) -> FitScores:
    data = passes.data
    data.progress.stage(0.97)
    scorer = fitted.scorer(data)
    groups = [ScoringGroup(fitted.part.fold_ids, trained=scorer), ScoringGroup(data.split.held_out, out_of_fold=scorer)]
    return score(passes, groups, fitted.part.fills)


def _score_folds(passes: PassRunner, estimator: Estimator, fitted: Estimate) -> FitScores:
    """Each fold's rows are scored by the model, and by one fitted without them."""
    data = passes.data
    scorer = fitted.scorer(data)
    folds = data.split.folds(fitted.part.fold_ids)
    groups = []
    scored_apart = []
    for done, (training, held_out) in enumerate(folds, 1):
        if not data.stats.n_rows(held_out):
            continue
        data.progress.stage(0.6 + 0.3 * done / len(folds))
        without = estimator.fit(passes, training)
        # One loss for all folds, so that their scores add up.
        out_of_fold = replace(without.scorer(data), family=scorer.family)
        # A pass fills missing values one way, so a fold with fills of its own needs a pass of its own.
        if data.imputes_training_rows:
            scored_apart.append(score(passes, [ScoringGroup(held_out, out_of_fold=out_of_fold)], without.part.fills))
        groups.append(ScoringGroup(held_out, scorer, None if data.imputes_training_rows else out_of_fold))
        data.progress.advance(1.0)
    data.progress.stage(0.97)
    return sum(scored_apart, score(passes, groups, fitted.part.fills))
