"""A grouped model's coefficients as a table that an export can look up in."""

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.prediction.groups.predictor import GroupedPredictor
from fitline.terms.levels import Levels


def group_levels(linear: GroupedPredictor, most_entries: int) -> Levels:
    """Each group takes an entry for each slot of the design."""
    labels = linear.table.labels
    if (n_entries := len(labels) * (linear.design.width - 1)) > most_entries:
        detail = f"Its {len(labels):,} groups take {n_entries:,} entries, and this format holds up to {most_entries:,}"
        raise InvalidError("not_exportable", f"{detail}. Export the model as JSON, or join its groups as a table.")
    return labels.as_levels()


def coefficients_by_group(linear: GroupedPredictor) -> Floats:
    """(groups + 1, width) in the data's units, the pooled fit last. A level that is refused in a group has NaN."""
    design = linear.design
    coefficients = linear.group_estimates()
    for product in design.derived if linear.model.spec.unseen == "error" else ():
        for axis, name in enumerate(product.categories):
            slots = np.moveaxis(design.slots_of(product), axis, 0)
            for code, value in enumerate(design.levels[name].values):
                # A missing value is imputed, and so taken at the average.
                if value is not None:
                    groups = np.flatnonzero(linear.table.level_counts[name][:, code] == 0)
                    coefficients[np.ix_(groups, np.ravel(slots[code]))] = np.nan
    return coefficients
