"""A model's report, from its data to the finished page."""

from collections.abc import Mapping

from fitline.errors import InvalidError, quoted
from fitline.limits import Limits
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.report import page
from fitline.report.beside import beside
from fitline.report.contents import contents
from fitline.tables.source import Source


def check_comparable(model: FittedModel, other: FittedModel) -> None:
    if other.spec.target != model.spec.target:
        targets = f"{quoted(model.spec.target)} and {quoted(other.spec.target)}"
        raise InvalidError("invalid_request", f"The models predict {targets}. Give `beside` one of the same target.")


def compose_report(
    model_id: str | None,
    predictor: Predictor,
    details: Details,
    data: Source,
    validation: Source | None,
    other: FittedModel | None,
    truth: Mapping[str, float] | None,
    limits: Limits,
) -> bytes:
    """The page as HTML. The coefficients of `other` and the `truth` of synthetic data are shown beside the model's."""
    shown = contents(predictor, details, data, validation, limits)
    return page.render(model_id, shown | {"beside": beside(predictor.model, other, truth)})
