"""A request's formula, as the fields that it stands for."""

from typing import Any

from fitline.errors import InvalidError, Notice
from fitline.fitting.columns import scope_of
from fitline.fitting.default_features import default_features
from fitline.limits import Limits
from fitline.schemas.faults import validated
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import Summary
from fitline.terms.formula import Formula
from fitline.terms.language.scanner import Scope
from fitline.terms.parser import parse_target


def expand_formula(spec: FitSpec, summary: Summary, limits: Limits) -> tuple[FitSpec, list[Notice]]:
    """The same request without a formula, so that sending it again gives the same model."""
    if spec.formula is None and "~" not in spec.target:
        return spec, []
    scope = scope_of(summary)
    if spec.formula is None:
        if _is_target(spec.target, scope):
            return spec, []
        spec = _with(spec, formula=spec.target, target="")
    formula = Formula(spec.formula or "", scope)
    parts = {name: value for name, value in (("offset", formula.offset), ("absorb", formula.absorbed)) if value}
    for name in parts:
        if getattr(spec, name):
            raise InvalidError("invalid_request", f"The formula gives {name} already. Give it in one place.")
    spec = _with(spec, formula=None, target=formula.target.text, intercept=formula.intercept, **parts)

    defaults: list[str] = []
    skipped: list[Notice] = []
    if formula.has_dot:
        narrowed = spec.model_copy(update={"exclude": [*spec.exclude, *formula.left_out_of_dot]})
        defaults, skipped = default_features(narrowed, summary, formula.target.factors[0].variable, limits)
    features, warnings = formula.features(defaults, limits)
    return spec.model_copy(update={"features": features}), [*skipped, *warnings]


def _is_target(text: str, scope: Scope) -> bool:
    """A column's name may hold a ~."""
    try:
        parse_target(text, scope)
    except InvalidError:
        return False
    return True


def _with(spec: FitSpec, **fields: Any) -> FitSpec:
    """Checked again, since a formula may give options that others do not combine with."""
    return validated(FitSpec, spec.model_dump(exclude_unset=True) | fields)
