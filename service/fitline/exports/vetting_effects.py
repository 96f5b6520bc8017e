"""Checks of the absorbed effects that a model from elsewhere brings with it."""

import numpy as np

from fitline.exports.vetting_tables import UnvettedTables, require
from fitline.prediction.model import FittedModel


def check_effects(model: FittedModel, tables: UnvettedTables) -> None:
    absorption = model.internals.absorption
    terms = model.terms()
    require(bool(absorption) == bool(terms.absorbed), "it tells of absorbed effects only in part")
    if not absorption:
        return
    is_fitted = not (model.is_plain or model.spec.intercept)
    require(is_fitted and len(absorption.n_levels) == len(terms.absorbed), "its effects do not suit its spec")
    null = absorption.null_vector
    require(null is None or len(null) == len(model.coefficients), "its null vector does not suit its coefficients")
    sizes = {
        name: len(tables.take_labels(f"labels.{number}", model.column(name)))
        for number, name in enumerate(terms.absorbed_variables)
    }
    for k, (term, n_levels) in enumerate(zip(terms.absorbed, absorption.n_levels, strict=True)):
        count = sizes[term.categories[0]]
        for step, name in enumerate(term.categories[1:]):
            keys = tables.take(f"keys.{k}.{step}", np.int64, None)
            is_sorted = len(keys) and (keys[1:] > keys[:-1]).all()
            require(is_sorted and keys[0] >= 0 and keys[-1] < count * sizes[name], "its levels are not its labels'")
            count = len(keys)
        require(count == n_levels, "it miscounts its levels")
        tables.take(f"effects.{k}", np.float64, count + 1)
        require((tables.take(f"rows.{k}", np.float64, count) >= 1).all(), "a level has no training rows")
        if null is not None:
            tables.take(f"null.{k}", np.float64, count + 1)
