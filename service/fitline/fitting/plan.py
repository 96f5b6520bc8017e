"""A fit's plan: its request with the defaults filled in, its terms, the columns that it reads, and its limits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType

from fitline.errors import InvalidError, Notice, quoted
from fitline.fitting.columns import ordered_by, roles
from fitline.limits import Limits
from fitline.regression.families import FAMILIES, Family
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import Column, Summary
from fitline.terms.bases import Category, NumericBasis
from fitline.terms.sample import ValueSample
from fitline.terms.term import ModelTerms, Ranges, Term
from fitline.terms.variable import Variable
from fitline.terms.weights import are_frequencies


@dataclass(frozen=True)
class Plan:
    """A request that suits its dataset, as far as the summary tells. `columns` holds those that the fit reads.

    Until the rows of its `where` are found it is a draft, and `for_rows` makes the plan from their summary.
    """

    spec: FitSpec
    terms: ModelTerms
    columns: dict[str, Column]
    n_rows: int
    warnings: list[Notice]
    limits: Limits
    for_rows: "Callable[[Summary], Plan] | None" = None

    @cached_property
    def family(self) -> Family:
        return FAMILIES[self.spec.family].configured(self.spec.quantile, None, are_frequencies(self.spec.weights))

    def learned_terms(self, ranges: Ranges, samples: Mapping[str, ValueSample] = MappingProxyType({})) -> ModelTerms:
        """With working units from the training ranges. A link needs the target in its own."""
        terms = self.terms.learned(ranges, samples)
        return replace(terms, target=replace(terms.target, exponent=0)) if self.family.has_link else terms

    @property
    def target(self) -> Variable:
        return self.terms.target.variable

    @property
    def features(self) -> tuple[Term, ...]:
        return self.terms.features

    @cached_property
    def variables(self) -> list[Variable]:
        """What is used as a number, the target first."""
        return list(dict.fromkeys(basis.variable for basis in self.terms.bases if isinstance(basis, NumericBasis)))

    @cached_property
    def computed(self) -> dict[str, Variable]:
        return self.terms.computed

    def column(self, name: str) -> Column:
        """One of `columns`, or as much as is known of a computed one."""
        if name not in self.computed or not (computation := self.computed[name].computation):
            return self.columns[name]
        missing = max(self.columns[source].missing for source in computation.sources)
        return Column(name=name, type=computation.type, missing=missing)

    @cached_property
    def numeric(self) -> list[str]:
        """The columns behind `variables`, the target's first, and then the numbers that any column is computed from."""
        own = (basis.variable.column for basis in self.terms.bases if isinstance(basis, NumericBasis))
        return list(dict.fromkeys([*own, *self._numeric_sources(self.computed.values())]))

    @cached_property
    def filled(self) -> list[str]:
        """The inputs in which a mean stands in for a missing number."""
        if self.spec.missing != "impute":
            return []
        return self._numeric_sources(each.variable for each in self.terms.input_bases if isinstance(each, NumericBasis))

    def _numeric_sources(self, variables: Iterable[Variable]) -> list[str]:
        sources = dict.fromkeys(name for variable in variables for name in variable.sources)
        return [name for name in sources if self.columns[name].type != "category"]

    @cached_property
    def categories(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.features for name in term.categories))

    @cached_property
    def inputs(self) -> list[str]:
        sources = (name for basis in self.terms.input_bases for name in basis.variable.sources)
        return list(dict.fromkeys([*sources, *self.grouped_by]))

    @property
    def grouped_by(self) -> list[str]:
        """The column of the groups, if any."""
        return [] if self.spec.group_by is None else [self.spec.group_by]

    @cached_property
    def pooled(self) -> dict[str, Category]:
        """The categories whose levels are known only once their rows have been counted."""
        return {name: category for name, category in self.terms.categories.items() if category.least_rows}

    @property
    def known_levels(self) -> dict[str, int]:
        """Each category's number of levels, or 1 where the summary does not tell."""
        return {name: (name not in self.pooled and self.column(name).distinct) or 1 for name in self.categories}

    @cached_property
    def required(self) -> list[str]:
        """The columns that a row is dropped for lacking."""
        always = [*self.target.sources, *roles(self.spec), *ordered_by(self.spec)]
        return always if self.spec.missing == "impute" else list(self.columns)

    @property
    def uses_every_row(self) -> bool:
        return not self.spec.weights and not any(self.columns[name].missing for name in self.required)

    @property
    def is_penalized(self) -> bool:
        return self.spec.penalty is not None and self.spec.penalty.alpha != 0

    def check_dropped(self, missing: Mapping[str, int], dropped: int, total: int) -> None:
        """Refuse to drop rows that the request does not allow to be dropped."""
        rule = self.spec.missing
        if dropped and (rule == "error" or dropped == total or (rule is None and 2 * dropped > total)):
            others = '"impute"' if dropped == total else '"impute" or "drop"'
            cause = f"At least {dropped:,} of {total:,} rows lack a value: {worst_columns(missing)}."
            if rule == "impute":
                raise InvalidError("missing_values", cause)
            advice = f"Or set missing to {others}."
            raise InvalidError("missing_values", f"{cause} Leave such columns out.", advice=advice)

    def check_width(self, n_levels: Mapping[str, int]) -> None:
        """Refuse a design with too many coefficients, given what is known of the categories' levels."""
        widths = {term.text: term.width(n_levels) for term in self.features}
        if sum(widths.values()) > self.limits.max_coefficients:
            widest = max(widths, key=widths.__getitem__)
            raise InvalidError(
                "too_many_coefficients",
                f"The features expand to more columns than {self.limits.describe('max_coefficients')}. "
                f"The widest is {quoted(widest)}, with {min(widths[widest], 10**18):,}. Leave some features out, "
                "or list a category of many levels in absorb.",
            )

    def check_folds(self, folds: int) -> None:
        if folds > self.limits.max_folds:
            raise InvalidError("too_many_folds", f"{folds:,} folds are over {self.limits.describe('max_folds')}.")

    def check_memory(self, size: int, what: str, way_out: str) -> None:
        if size > self.limits.max_fit_bytes:
            detail = f"{what} would take {size:,} bytes, over {self.limits.describe('max_fit_bytes')}. {way_out}"
            raise InvalidError("fit_too_large", detail)

    def check_mini_batches(self, n_rows: int, n_columns: int) -> None:
        way_out = "Leave batch_size out, or use the closed form: neither holds the rows in memory."
        self.check_memory(8 * n_rows * n_columns, "Mini-batch descent", way_out)


def worst_columns(missing: Mapping[str, int]) -> str:
    worst = sorted((name for name in missing if missing[name]), key=missing.__getitem__, reverse=True)
    more = f", and {len(worst) - 8} more columns" if len(worst) > 8 else ""
    return ", ".join(f"{quoted(name)} is missing in {missing[name]:,}" for name in worst[:8]) + more
