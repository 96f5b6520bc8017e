"""Adds a model's computed columns, such as `I(price / area)`, to the rows that it predicts from or is scored on."""

from collections.abc import Mapping, Sequence

import numpy as np

from fitline.arrays import Floats
from fitline.prediction.model import FittedModel
from fitline.prediction.row_errors import RowError, missing_error
from fitline.tables.batch import InputBatch
from fitline.terms.bases import NumericBasis
from fitline.terms.computations import NamedColumns, Texts
from fitline.terms.levels import MISSING, Levels
from fitline.terms.term import ModelTerms
from fitline.terms.undefined import undefined_cause, undefined_rows
from fitline.terms.variable import Variable


class ComputedInputs:
    """As in a fit, a number is computed after missing inputs are filled in, and a category before."""

    def __init__(self, model: FittedModel, terms: ModelTerms) -> None:
        variables = terms.computed
        computed = model.internals.computed
        self._numeric = [variables[column.name] for column in computed if column.min is not None]
        self._categories = [
            variables[column.name]
            for column in computed
            if column.levels is not None or column.name in terms.absorbed_variables
        ]
        sources = {name for variable in (*self._numeric, *self._categories) for name in variable.sources}
        numbers = [column for column in model.inputs if column.type != "category"]
        texts = [column.name for column in model.inputs if column.type == "category"]
        self._numbers = [(column.name, at) for at, column in enumerate(numbers) if column.name in sources]
        self._texts = [(name, at) for at, name in enumerate(texts) if name in sources]
        self._fills = [(name, at, fill) for name, at in self._numbers if (fill := numbers[at].fill) is not None]
        self._n_numbers = len(numbers)
        self._n_texts = len(texts)
        needed = (each for each in model.inputs if each.name in sources and model.spec.missing != "impute")
        self._needed_texts = {each.name: model.text_reader(each) for each in needed if each.type == "category"}
        # By name, each computed category's place among an extended batch's texts.
        self.places = {variable.column: at for at, variable in enumerate(self._categories, len(texts))}

    def extended(self, batch: InputBatch, errors: list[RowError]) -> InputBatch:
        """With the computed numbers after the inputs' numbers, and the computed categories after their texts."""
        numbers = batch.numbers
        sources: dict[str, Floats | Texts] = {name: numbers[:, at] for name, at in self._numbers}
        for name, at in self._texts:
            sources[name] = batch.texts[at]
        if self._needed_texts:
            errors += _missing_texts(self._needed_texts, sources, batch)
        texts = [*batch.texts[: self._n_texts]]
        for variable in self._categories:
            texts.append(_computed(variable, sources, batch, errors))
        if self._numeric:
            if self._fills:
                filled = {
                    name: np.where(np.isnan(numbers[:, at]), fill, numbers[:, at]) for name, at, fill in self._fills
                }
                sources = sources | filled
            columns = (_computed(variable, sources, batch, errors) for variable in self._numeric)
            numbers = np.concatenate([numbers[:, : self._n_numbers], *(each[:, None] for each in columns)], axis=1)
        return InputBatch(numbers, texts, batch.unreadable, batch.lines, batch.first_row, batch.warnings)


def target_column(
    model: FittedModel, variable: Variable, numeric: Sequence[str], batch: InputBatch
) -> tuple[Floats, list[RowError]]:
    """The target's column in a batch for scoring, and the rows that have none. `numeric` names the batch's numbers."""
    texts = dict.fromkeys(each.name for each in (*model.inputs, *model.target_columns) if each.type == "category")
    numbers = {name: batch.numbers[:, numeric.index(name)] for name in variable.sources if name not in texts}
    errors = [missing_error(name, np.isnan(column), batch) for name, column in numbers.items()]
    sources = numbers | dict(zip(texts, batch.texts, strict=False))
    readers = {each.name: model.text_reader(each) for each in model.target_columns if each.type == "category"}
    errors += _missing_texts(readers, sources, batch)
    return _computed(variable, sources, batch, errors), errors


def _missing_texts(readers: Mapping[str, Levels], sources: NamedColumns, batch: InputBatch) -> list[RowError]:
    gaps = ((name, reader.encode(sources[name]) == MISSING) for name, reader in readers.items())
    return [missing_error(name, rows, batch) for name, rows in gaps if np.count_nonzero(rows)]


def _computed(variable: Variable, sources: NamedColumns, batch: InputBatch, errors: list[RowError]) -> Floats:
    """Adds to `errors`, but not for missing sources, which are found as any input's are."""
    values = variable.column_from(sources)
    if (rows := undefined_rows(variable, values, sources)) is not None:
        errors.append(
            RowError("outside_domain", rows, lambda row: undefined_cause(variable, sources, row, batch.place(row)))
        )
    return values


def unranged_inputs(terms: ModelTerms) -> set[str]:
    """The columns whose training range does not matter, such as a date of which only the month or a season is used."""
    unranged: set[str] = set()
    ranged: set[str] = set()
    for basis in terms.input_bases:
        variable = basis.variable
        # A function's domain is looked at only outside the range.
        has_range = isinstance(basis, NumericBasis) and not (basis.is_periodic and not variable.function)
        if isinstance(basis, NumericBasis):
            (ranged if has_range else unranged).add(variable.column)
        if variable.computation:
            unranged.update(variable.sources)
            ranged.update(variable.computation.ranged_sources if has_range else ())
    return unranged - ranged
