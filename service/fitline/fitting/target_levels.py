"""Finds the two levels of a binomial fit's target, where that is a category."""

from dataclasses import replace
from functools import partial

from fitline.engine import Engine
from fitline.errors import InvalidError, Notice, listed, quoted
from fitline.fitting.computed import ComputedColumns
from fitline.fitting.markers import Markers
from fitline.fitting.plan import Plan
from fitline.fitting.stats import distinct_values
from fitline.tables.source import Source
from fitline.terms.bases import Category
from fitline.terms.computations import YesOrNo
from fitline.terms.levels import Levels
from fitline.terms.variable import Variable


def with_target_levels(plan: Plan, data: Source, engine: Engine) -> Plan:
    """The later level is the yes, unless the request names the other as its reference."""
    coding = plan.target.computation
    if not isinstance(coding, YesOrNo) or len(coding.levels) == 2:
        return plan
    name = coding.column
    task = partial(distinct_values, {name: Levels(coding.column_type, [])}, Markers(), ComputedColumns())
    found: set[str | float | None] = set()
    for values in engine.map(task, data.partitions):
        found |= values[name] - {None}
        if len(found) > 2:
            break
    levels = Levels.sorted(coding.column_type, found, False, coding.format)
    if len(levels) != 2:
        has = f"only {listed(levels.labels)}" if len(levels) < 2 else f"more: {listed(levels.labels, 5)}"
        way_out = "Fit rows of both kinds." if len(levels) < 2 else "Say which is the yes, as in I(column == 'level')."
        detail = f"Family binomial needs two levels, and the target {quoted(name)} has {has}. {way_out}"
        raise InvalidError("invalid_target", detail)
    category = Category(Variable(name), coding.levels[0] if coding.levels else None)
    levels = category.ordered(levels)
    category.check_reference(levels)

    coding = replace(coding, levels=tuple(value for value in levels.values if value is not None))
    target = replace(plan.terms.target, variable=replace(plan.target, computation=coding))
    no, yes = map(quoted, levels.labels)
    notice = Notice(code="target_levels", message=f"Predictions are the chance that {quoted(name)} is {yes}, not {no}.")
    return replace(plan, terms=replace(plan.terms, target=target), warnings=[*plan.warnings, notice])
