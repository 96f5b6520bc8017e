"""A model's absorbed effects, or its groups' coefficients, as tables that an export can look up in."""

import math

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.prediction.effect_tables import EffectSet, EffectTables
from fitline.prediction.groups.predictor import GroupedPredictor
from fitline.terms.levels import Levels


def absorbed_levels(tables: EffectTables, most_entries: int) -> dict[str, Levels]:
    """By column. A product takes an entry for each combination of its labels, whether or not that has an effect."""
    _check_size("absorbed levels", sum(math.prod(each.crossing.sizes) for each in tables.sets), most_entries)
    return {name: index.as_levels() for name, index in tables.indexes.items()}


def group_levels(linear: GroupedPredictor, most_entries: int) -> Levels:
    """Each group takes an entry for each slot of the design."""
    labels = linear.table.labels
    _check_size(f"{len(labels):,} groups", len(labels) * (linear.design.width - 1), most_entries)
    return labels.as_levels()


def _check_size(what: str, n_entries: int, most_entries: int) -> None:
    if n_entries > most_entries:
        detail = f"Its {what} take {n_entries:,} entries, and this format holds up to {most_entries:,}"
        raise InvalidError("not_exportable", f"{detail}. Export the model as JSON, or join a table of them.")


def effects_by_label(effects: EffectSet, averages_unseen: bool) -> Floats:
    """With an axis for each column, and after its labels a place for the average.

    A combination that training never had is at the average too if the model `averages_unseen`, and otherwise NaN.
    """
    crossing = effects.crossing
    average = effects.effects[-1]
    table = np.full(crossing.sizes, average if averages_unseen else np.nan)
    table[tuple(crossing.decode(np.arange(len(crossing))))] = effects.effects[:-1]
    return np.pad(table, (0, 1), constant_values=average)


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
