"""Each input's average effect on the prediction over the training rows, with errors by the delta method."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats, Integers
from fitline.engine import Threads
from fitline.errors import Notice, listed
from fitline.inference.combinations import Combinations, StoredEstimates
from fitline.inference.effect_sums import DesignRows, EffectPass, EffectSums, Setting, Slope, computed_slope
from fitline.inference.scored_rows import DatasetRows, ScoredRows
from fitline.limits import Limits
from fitline.prediction.groups.models import GroupRows, require_one_fit
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.prediction.validation import InputValidator
from fitline.schemas.questions import Effects
from fitline.schemas.results import Coefficient
from fitline.tables.source import Source
from fitline.terms.levels import Levels
from fitline.terms.variable import Variable

# Where the coefficients are this many times larger than the target, their terms cancel, and sums need double-double.
_CANCELLATION = 1e5
_VALUES_AT_ONCE = 2**21
# A collinearity shows in an effect if it leaves more than this share of its terms uncancelled.
_UNCANCELLED = 1e-8
_CAUSES = {
    "not_estimable": "the features are collinear, or some combination of levels has no rows",
    "undefined_effect": "the slope or the prediction is not finite in some row, as the slope of sqrt at 0 is not",
    "no_slope": "only a condition within an expression reads it. Make that a factor of its own, as in I(age >= 65):x",
}


class _Effect(NamedTuple):
    """A slope, or the change in the mean prediction from one setting to another."""

    name: str
    to: Setting | Slope
    start: Setting | None = None


@dataclass(frozen=True)
class _Subject:
    """What has effects: an input, or a computed column that moves in steps, such as `month(sold)` or `I(age >= 65)`.

    changes: from the reference to each level or, for a number that may turn out to hold only 0 and 1, from 0 to 1.
    sources: the inputs behind a computed column.
    """

    name: str
    changes: list[_Effect]
    slope: _Effect | None
    is_category: bool = False
    sources: tuple[str, ...] = ()


@np.errstate(all="ignore")
def average_effects(
    model: FittedModel,
    details: Details,
    data: Source,
    limits: Limits,
    most_levels: float = math.inf,
    among: GroupRows | None = None,
) -> Effects:
    """From one pass over the dataset that the model was fitted on. Categories over `most_levels` are left out."""
    require_one_fit(model, "Effects")
    stored = StoredEstimates(model, details)
    terms = model.terms()
    computed = {basis.variable.column: basis.variable for basis in terms.input_bases if basis.variable.computation}
    subjects = [each for each in _subjects(model, stored, computed) if len(each.changes) < most_levels]
    # A change in an absorbed column moves its effects too, which have no errors.
    absorbed = terms.absorbed_variables
    subjects = [each for each in subjects if each.name not in absorbed]
    candidates = (effect for each in subjects for effect in (*each.changes, each.slope) if effect)
    questions = dict.fromkeys(question for each in candidates for question in (each.to, each.start) if question)
    work = EffectPass(stored.linear, model.family, computed, list(questions))

    precise = np.linalg.norm(stored.slopes.high) > _CANCELLATION or (
        details.covariance is not None and details.covariance.whitener_low is not None
    )
    unsure = [each.name for each in subjects if each.changes and not each.is_category]
    predictor = Predictor(model, lambda: details, limits)
    rows = DatasetRows(predictor, data, limits, among)
    # Each thread has sums of its own, which for thousands of levels would be too large.
    is_small = len(questions) * work.design.width <= _VALUES_AT_ONCE // 8
    shares = [[partition] for partition in rows.partitions] if is_small else [rows.partitions]
    parts = Threads().map(lambda share: _summed(work, predictor, rows.of(share), unsure, bool(precise)), shares)
    sums = reduce(operator.add, parts)

    effects, without_slope = _chosen(subjects, sums.fractional)
    shown: list[Coefficient] = []
    lacking = {"not_estimable": [], "undefined_effect": [], "no_slope": without_slope}
    step = max(_VALUES_AT_ONCE // work.design.width, 1)
    for start in range(0, len(effects), step):
        shown += _estimated(stored, work, sums, effects[start : start + step], lacking)
    warnings = [
        Notice(code=code, message=f"No effect for {listed(names, 10)}: {_CAUSES[code]}.")
        for code, names in lacking.items()
        if names
    ]
    return Effects(effects=shown, warnings=warnings)


def _subjects(model: FittedModel, stored: StoredEstimates, computed: Mapping[str, Variable]) -> Iterator[_Subject]:
    design = stored.linear.design
    ranges = model.ranges()
    as_numbers = {basis.variable.column for term in design.summands for basis in term.numeric}
    steps = {name: each for name, each in computed.items() if name in design.levels or _is_bounded(each)}
    smooth = [each for name, each in computed.items() if name not in steps]
    sloped = as_numbers | {name for variable in smooth for name in _sloped_sources(model, variable)}
    types = {column.name: column.type for column in model.inputs}
    bases = (basis for term in design.summands for basis in term.factors)
    for name in dict.fromkeys(name for each in bases for name in (*each.variable.sources, each.variable.column)):
        sources = tuple(steps[name].sources) if name in steps else ()
        if name in computed and name not in steps:
            continue
        if name in design.levels:
            yield _Subject(name, _level_changes(name, design.levels[name]), None, True, sources)
            continue
        least, greatest = ranges.get(name, (0.0, 1.0))
        may_be_binary = (least, greatest) == (0, 1) and types.get(name) not in ("category", "date")
        changes = [_Effect(name, Setting(name, 1.0), Setting(name, 0.0))] * may_be_binary
        slope = _Effect(name, Slope(name, min(math.frexp(max(-least, greatest))[1], 1000))) if name in sloped else None
        yield _Subject(name, changes, slope, sources=sources)


def _is_bounded(variable: Variable) -> bool:
    return variable.computation is not None and variable.computation.is_bounded


def _sloped_sources(model: FittedModel, variable: Variable) -> list[str]:
    """The inputs that it does not read only in conditions. That follows from its tree, so any one row shows it."""
    row = {each.name: [None] if each.type == "category" else np.ones(1) for each in model.inputs}
    return [name for name in variable.sources if computed_slope(variable, row, {name: np.ones(1)}) is not None]


def _level_changes(name: str, levels: Levels) -> list[_Effect]:
    reference, *others = (Setting(name, value, code) for code, value in enumerate(levels.values))
    return [_Effect(f"{name}[{label}]", to, reference) for label, to in zip(levels.labels[1:], others, strict=True)]


@np.errstate(all="ignore")
def _summed(
    work: EffectPass, predictor: Predictor, dataset: Iterable[ScoredRows], unsure: list[str], precise: bool
) -> EffectSums:
    """`unsure` names the columns that may hold only 0 and 1."""
    sums = work.empty()
    validator = InputValidator(predictor.model, predictor.linear)
    step = max(_VALUES_AT_ONCE // work.design.n_values, 2048)
    for scored in dataset:
        validated = validator.check(scored.batch, scoring=True)
        trained = np.flatnonzero(scored.trained)
        for start in range(0, len(trained), step):
            rows = trained[start : start + step]
            values = validated.values.among(rows)
            numbers = dict(zip(predictor.linear.numeric, values.numbers.T, strict=True))
            texts = {name: each.take(rows) for name, each in scored.columns.items() if isinstance(each, pa.Array)}
            sums.fractional.update(name for name in unsure if _has_fractions(scored, numbers, name, rows))
            linear = validated.linear.predict(values) if work.family.has_link else np.empty(0)
            weights = np.ones(len(rows)) if scored.weights is None else scored.weights[rows]
            work.add(sums, DesignRows(numbers | texts, values.codes, precise), linear, weights)
    return sums


def _has_fractions(scored: ScoredRows, numbers: Mapping[str, Floats], name: str, rows: Integers) -> bool:
    """An input is judged as it is stored, without what stands in for its missing values."""
    values = scored.columns[name][rows] if name in scored.columns else numbers[name]
    return bool(((values != 0) & (np.abs(values - 1) > 0)).any())


def _chosen(subjects: list[_Subject], fractional: set[str]) -> tuple[list[_Effect], list[str]]:
    """The effects to show, now that the rows have been seen, and the inputs that are left without any."""
    discrete = {each.name for each in subjects if each.is_category or (each.changes and each.name not in fractional)}
    effects: list[_Effect] = []
    covered = set()
    for subject in subjects:
        if subject.sources and discrete.issuperset(subject.sources):
            continue  # It moves with its inputs' own changes.
        if subject.name in discrete or subject.slope:
            effects += [subject.slope] if subject.slope and subject.name not in discrete else subject.changes
            covered |= {subject.name, *subject.sources}
    return effects, [each.name for each in subjects if not each.sources and each.name not in covered]


def _estimated(
    stored: StoredEstimates, work: EffectPass, sums: EffectSums, effects: list[_Effect], lacking: dict[str, list[str]]
) -> list[Coefficient]:
    """Those that have no estimate are also added to `lacking`, under their warning's code."""
    numbers = {question: number for number, question in enumerate(work.questions)}
    ends = np.array([numbers[each.to] for each in effects])
    starts = np.array([numbers[each.start or each.to] for each in effects])
    has_start = (starts != ends) * 1.0
    by_slot = (sums.gradients[ends] - sums.gradients[starts].scaled(has_start[:, None])) / sums.weight
    if work.family.has_link:
        estimates = (sums.values[ends] - sums.values[starts] * has_start) / sums.weight
    else:
        # By slot, since an offset has one of those but no coefficient.
        estimates = (by_slot @ stored.linear.slopes).high
    gradients = Combinations(np.arange(len(stored.slots)), by_slot[:, stored.slots])

    sizes = np.abs(sums.gradients.high[[ends, starts]]).sum(axis=0)[:, stored.slots] / sums.weight
    gaps = gradients.weights.high @ stored.collinearities
    is_undetermined = (np.abs(gaps) > _UNCANCELLED * (sizes @ np.abs(stored.collinearities))).any(axis=1)
    is_undefined = ~np.isfinite(estimates) | ~np.isfinite(sizes).all(axis=1)
    estimates[is_undetermined | is_undefined] = np.nan
    names = [each.name for each in effects]
    lacking["not_estimable"] += compress(names, is_undetermined)
    lacking["undefined_effect"] += compress(names, is_undefined)
    steps = np.array([each.to.exponent if isinstance(each.to, Slope) else 0 for each in effects])
    return stored.as_coefficients(names, estimates, gradients, math.frexp(stored.linear.unit)[1] - 1 - steps)
