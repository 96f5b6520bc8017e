"""Everything that the page shows, as data. report.js draws it."""

from typing import Any

import numpy as np

from fitline.limits import Limits
from fitline.prediction.model import Details
from fitline.prediction.predictor import Predictor
from fitline.report.curve import fitted_curve, has_curve
from fitline.report.effects import leading_effects
from fitline.report.part_checks import PartChecks
from fitline.report.points import read_points
from fitline.report.quantiles import Quantiles
from fitline.report.sample import EXTREMES, Sample
from fitline.schemas.results import Description
from fitline.tables.source import Source
from fitline.terms.weights import are_frequencies


@np.errstate(all="ignore")
def contents(
    predictor: Predictor, details: Details, data: Source, validation: Source | None, limits: Limits
) -> dict[str, Any]:
    """A pass over the rows, and one for any effects. `validation` is any second dataset that still exists."""
    model = predictor.model
    sample = Sample(model.spec.seed)
    weights = model.spec.weights
    # Deviance residuals have a precision weight in them already.
    scaling = None if model.family.has_link and not are_frequencies(weights) else weights
    parts = [(Quantiles(scaling), PartChecks(model.family, predictor.linear.unit)) for _ in range(2)]
    for points in read_points(predictor, data, validation, limits):
        sample.add(points)
        for held_out, part in enumerate(parts):
            for summary in part:
                summary.add(points, points["held_out"] == held_out)
    return {
        "model": model.model_dump(mode="json", include=set(Description.model_fields)),
        "metrics": model.metrics.model_dump(),
        "history": details.history().model_dump(),
        "effects": leading_effects(model, details, data, limits),
        "points": sample.points,
        "extremes": EXTREMES,
        "parts": [{"n_rows": each.n_rows, "quantiles": each.plot(), **checks.found()} for each, checks in parts],
        "curve": fitted_curve(predictor, sample.points["x"]) if has_curve(model) else None,
    }
