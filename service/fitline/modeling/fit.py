"""The fit pipeline: survey the rows, form their moments, solve, score, and describe the model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitline.modeling.describe import describe
from fitline.modeling.engine import Engine, Threads
from fitline.modeling.estimate import Estimate, estimate
from fitline.modeling.model import Details, Model, Progress
from fitline.modeling.plan import Plan
from fitline.modeling.scoring import Group, Scored, score
from fitline.modeling.study import Meter, Study
from fitline.tables.source import Source


def fit(
    plan: Plan,
    data: Source,
    validation: Source | None = None,
    report: Callable[[Progress], None] = lambda _: None,
    engine: Engine | None = None,
) -> tuple[Model, Details]:
    """Fit a model. `report` is called often; an exception from it stops the fit."""
    # Results that overflow or are undefined become null, or a refusal, where the model is described.
    with np.errstate(all="ignore"):
        return Study(plan, data, validation, engine or Threads(), Meter(report)).with_enough_digits(_fit)


def _fit(study: Study) -> tuple[Model, Details]:
    descends = study.plan.spec.solver.method == "gd"
    study.meter.stage(0.15 if descends else 0.6)
    fitted = estimate(study, study.split.training)
    scored = _score_folds(study, fitted) if study.split.has_folds else _score(study, fitted)
    if fitted.solution and not (descends or study.precise):
        fitted = replace(fitted, residual=fitted.solution.refined(scored.gradient[fitted.slots]))
    study.meter.stage(1.0)
    return describe(study, fitted, scored)


def _score(study: Study, fitted: Estimate) -> Scored:
    study.meter.stage(0.97)
    judge, held_out = fitted.judge(study), study.split.held_out
    return score(study, [Group(fitted.cells, trained=judge), Group(held_out, blind=judge)], fitted.fills)


def _score_folds(study: Study, fitted: Estimate) -> Scored:
    """Each fold's rows are scored by the model, and by one fitted without them."""
    judge, folds = fitted.judge(study), study.split.folds(fitted.cells)
    groups, apart = [], []
    for done, (training, held_out) in enumerate(folds, 1):
        if study.survey.n_rows(held_out):
            study.meter.stage(0.6 + 0.3 * done / len(folds))
            blind = estimate(study, training)
            if study.refills:
                apart.append(score(study, [Group(held_out, blind=blind.judge(study))], blind.fills))
            groups.append(Group(held_out, judge, None if study.refills else blind.judge(study)))
            study.meter.advance(1.0)
    study.meter.stage(0.97)
    return sum(apart, score(study, groups, fitted.fills))
