"""A model's training profile, from a seeded sample of its training rows."""

from collections.abc import Callable, Iterator

import numpy as np

from fitline.arrays import Integers
from fitline.engine import Engine, Threads
from fitline.fitting.stored import training_data_of
from fitline.fitting.training_data import TrainingData
from fitline.limits import Limits
from fitline.prediction.histograms import Histogrammer
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.prediction.profile import Profile
from fitline.tables.batch import InputBatch, spread_sample, stored_batch
from fitline.tables.selection import take_rows
from fitline.tables.source import Source
from fitline.terms.weights import are_frequencies

# Sampling adds about 9 / rows to a stability index, where 0.2 is drift. A wide table gives fewer rows, to save time.
_SAMPLED_ROWS = range(500, 2500)
_SAMPLED_VALUES = 20_000


def with_profile(predictor: Predictor, data: TrainingData, sample: InputBatch) -> FittedModel:
    model = predictor.model
    profile = _training_profile(predictor, data, sample)
    return model.model_copy(update={"internals": model.internals.model_copy(update={"profile": profile})})


def profile_from_dataset(
    model: FittedModel, load_details: Callable[[], Details], source: Source, limits: Limits
) -> Profile:
    """For a model that was stored without one."""
    with np.errstate(all="ignore"):
        data = training_data_of(model, source, limits, Threads())
        return _training_profile(Predictor(model, load_details, limits), data, training_sample(data, data.engine))


def training_sample(data: TrainingData, engine: Engine) -> InputBatch:
    """The inputs of some training rows. It needs no model, so it can be drawn while that is fitted."""
    plan = data.plan
    n_rows = data.count(data.split.training)
    size = min(max(_SAMPLED_VALUES // max(len(plan.inputs), 1), _SAMPLED_ROWS.start), _SAMPLED_ROWS.stop)
    ranks = np.arange(n_rows) if n_rows <= size else spread_sample(n_rows, size, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        rows = ranks if _uses_each_row_once(data) else np.concatenate(list(_training_rows(data, ranks)))
    sample = take_rows(data.scans[0].partitions, plan.inputs, rows, engine)
    return stored_batch(sample, {name: plan.column(name).type for name in plan.inputs}, len(rows))


def _uses_each_row_once(data: TrainingData) -> bool:
    return data.stats.n_rows(data.split.training) == data.plan.n_rows and not are_frequencies(data.plan.spec.weights)


def _training_profile(predictor: Predictor, data: TrainingData, sample: InputBatch) -> Profile:
    plan = data.plan
    uses_all = _uses_each_row_once(data)
    means = {name: column.mean for name, column in plan.columns.items() if uses_all and column.mean is not None}
    dropped = {name: count / (plan.n_rows - count) for name, count in data.missing.items()}
    return Histogrammer(predictor, None).profile_of(sample, means, dropped)


def _training_rows(data: TrainingData, ranks: Integers) -> Iterator[Integers]:
    """The rows of the dataset that have these ranks among the training rows. A frequency weight repeats its row."""
    dataset = data.scans[0]
    repeats_rows = are_frequencies(data.plan.spec.weights)
    n_before = 0.0
    for partition in dataset.partitions:
        for block in dataset.scan.blocks(partition):
            rows = np.flatnonzero(data.split.trains(block.fold_ids))
            repeats = block.weights_of(rows) if repeats_rows else None
            n_after = n_before + (len(rows) if repeats is None else repeats.sum())
            first, last = ranks.searchsorted([n_before, n_after])
            own = ranks[first:last] - int(n_before)
            yield block.offset + rows[own if repeats is None else repeats.cumsum().searchsorted(own, "right")]
            n_before = n_after
