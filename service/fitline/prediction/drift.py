"""Drift: how far a model's histograms are from its training profile, and whether chance could explain that."""

from collections.abc import Iterable

import numpy as np

from fitline.arrays import Floats
from fitline.prediction.histograms import FIRST_BIN, MISSING, OUT_OF_RANGE, SUM, UNSEEN, Histogrammer
from fitline.prediction.model import FittedModel
from fitline.prediction.predictor import Predictor
from fitline.prediction.profile import Bins, Profile
from fitline.schemas.drift import ColumnDrift, Drift, DriftBins
from fitline.schemas.results import finite
from fitline.tables.batch import InputBatch

_LARGE_INDEX = 0.2
# An unchanged column's index exceeds that of all these simulated ones once in as many times.
_SIMULATIONS = 1000


def drift_of_batches(profile: Profile, predictor: Predictor, batches: Iterable[InputBatch]) -> Drift:
    histogrammer = Histogrammer(predictor, profile)
    histograms = (histogrammer.count(histogrammer.read(batch)) for batch in batches if len(batch.numbers))
    return drift(predictor.model, profile, sum(histograms, empty_histogram(profile)))


def empty_histogram(profile: Profile) -> Floats:
    return np.zeros((len(profile.columns), FIRST_BIN + max(each.n_bins for each in profile.columns)))


def drift(model: FittedModel, profile: Profile, histogram: Floats) -> Drift:
    inputs = [
        _column(column.name, bins, counts, levels=column.levels)
        for column, bins, counts in zip(model.inputs, profile.columns, histogram, strict=False)
    ]
    # Rows without a prediction show in the inputs that are to blame.
    prediction = _column(model.spec.target, profile.columns[-1], histogram[-1], first=FIRST_BIN)
    return Drift(
        n_rows=round(histogram[-1, UNSEEN:].sum()),
        drifted=any(column.drifted for column in (*inputs, prediction)),
        inputs=inputs,
        prediction=prediction,
    )


def _column(name: str, bins: Bins, counts: Floats, first: int = UNSEEN, levels: list[str] | None = None) -> ColumnDrift:
    """`first` is the first of the histogram's columns that the index compares."""
    n_values = counts[UNSEEN] + counts[FIRST_BIN:].sum()
    live = counts[first : FIRST_BIN + bins.n_bins]
    trained = np.array([0, *bins.counts], np.float64)[first - UNSEEN :]
    is_used = live + trained > 0
    live = live[is_used]
    trained = trained[is_used]
    index = float(stability_index(live, trained)) if live.any() and trained.any() else None
    return ColumnDrift(
        name=name,
        drifted=index is not None and index > _LARGE_INDEX and index > _by_chance(live, trained),
        psi=index,
        mean=finite(counts[SUM] / n_values) if n_values and bins.mean is not None else None,
        training_mean=bins.mean,
        missing=round(counts[MISSING]),
        unseen=round(counts[UNSEEN]),
        out_of_range=round(counts[OUT_OF_RANGE]),
        bins=DriftBins(
            edges=list(bins.edges),
            levels=levels if len(levels or ()) == bins.n_bins else None,
            rows=counts[FIRST_BIN : FIRST_BIN + bins.n_bins].round().tolist(),
            training_rows=list(bins.counts[1:]),
            training_missing=bins.counts[0],
        ),
    )


def stability_index(first: Floats, second: Floats) -> Floats:
    """Σ (p - q) ln(p / q) over the shares p and q of two sets of counts, each (..., bins).

    So that an empty bin leaves it finite, both gain half a row for each bin, spread as their mean shares are.
    """
    sizes = [counts.sum(axis=-1, keepdims=True) for counts in (first, second)]
    n_added = first.shape[-1] / 2
    added = n_added * np.maximum(first / sizes[0] + second / sizes[1], np.finfo(float).tiny) / 2
    p = (first + added) / (sizes[0] + n_added)
    q = (second + added) / (sizes[1] + n_added)
    index: Floats = ((p - q) * (np.log(p) - np.log(q))).sum(axis=-1)
    return index


def _by_chance(live: Floats, trained: Floats) -> float:
    """The greatest index among simulated pairs of samples of these sizes, drawn from one population."""
    shares = (live + trained) / (live + trained).sum()
    generator = np.random.default_rng(0)
    first, second = (generator.multinomial(max(round(n.sum()), 1), shares, _SIMULATIONS) for n in (live, trained))
    return float(stability_index(first.astype(np.float64), second.astype(np.float64)).max())
