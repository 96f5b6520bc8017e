"""The rows that trained a stored model, found again in its dataset."""

from fitline.engine import Engine
from fitline.fitting.planning import plan_fit
from fitline.fitting.progress import ProgressTracker
from fitline.fitting.training_data import TrainingData
from fitline.limits import Limits
from fitline.prediction.model import FittedModel
from fitline.schemas.fit import ClosedForm
from fitline.tables.source import Source


def training_data_of(model: FittedModel, data: Source, limits: Limits, engine: Engine) -> TrainingData:
    """Options that have no say in which rows trained are left out, since they would cost passes for nothing."""
    validation = model.spec.validation
    changes = {"solver": ClosedForm(method="closed_form"), "penalty": None}
    if validation and not (validation.fraction or validation.last or validation.fold_column):
        changes["validation"] = None
    plan = plan_fit(model.spec.model_copy(update=changes), data.summary, None, limits, model.terms())
    return TrainingData(plan, data, None, engine, ProgressTracker(lambda _: None))
