"""A model's absorbed effects as tables that an export can look up in."""

import math

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.prediction.effect_tables import EffectSet, EffectTables
from fitline.terms.levels import Levels


def absorbed_levels(tables: EffectTables, most_entries: int) -> dict[str, Levels]:
    """By column. A product takes an entry for each combination of its labels, whether or not that has an effect."""
    n_entries = sum(math.prod(each.crossing.sizes) for each in tables.sets)
    if n_entries > most_entries:
        detail = f"Its absorbed effects take {n_entries:,} entries, and this format holds up to {most_entries:,}"
        raise InvalidError("not_exportable", f"{detail}. Export the model as JSON, or join its levels as a table.")
    return {name: index.as_levels() for name, index in tables.indexes.items()}


def effects_by_label(effects: EffectSet, averages_unseen: bool) -> Floats:
    """With an axis for each column, and after its labels a place for the average.

    A combination that training never had is at the average too if the model `averages_unseen`, and otherwise NaN.
    """
    crossing = effects.crossing
    average = effects.effects[-1]
    table = np.full(crossing.sizes, average if averages_unseen else np.nan)
    table[tuple(crossing.decode(np.arange(len(crossing))))] = effects.effects[:-1]
    return np.pad(table, (0, 1), constant_values=average)
