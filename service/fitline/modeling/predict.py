"""Predictions and scores from a Model. Nothing here is compiled or reads storage, so it runs in the server."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from fitline.errors import InvalidError, Notice, quoted
from fitline.limits import Limits
from fitline.modeling.design import transformed
from fitline.modeling.formula import Formula
from fitline.modeling.ledger import Caveats, Ledger
from fitline.modeling.model import Details, Evaluation, Model
from fitline.modeling.screen import Fault, Screen, Screened, all_true, domain_faults, faulty_rows, missing_fault
from fitline.modeling.weights import are_frequencies, check_weights
from fitline.regression.doubled import Flags, Floats
from fitline.tables.frame import Frame, as_arrow
from fitline.tables.reader import FrameReader
from fitline.tables.schema import ColumnType


class PredictOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    interval: Literal["confidence", "prediction"] | None = Field(
        None, description="Add `lower` and `upper`: limits for the mean (`confidence`) or for a new row (`prediction`)."
    )
    level: float = Field(0.95, gt=0, lt=1, description="The interval's coverage.")
    explain: bool = Field(False, description="Add `baseline` and each feature's `contributions`.")
    invalid: Literal["error", "null"] = Field("error", description="`null` answers a bad row with null, not a 422.")


@dataclass(slots=True)
class Predictions:
    """One value per input row, NaN for a bad one. `columns` holds `predictions`, and `lower` and `upper` if asked."""

    target: str
    columns: dict[str, Floats]
    warnings: list[Notice]
    baseline: float | None = None
    contributions: Mapping[str, Floats] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        """For orjson, which writes NumPy arrays, and NaN as null."""
        warnings = list(map(vars, self.warnings))
        answer: dict[str, Any] = {"target": self.target, **self.columns, "warnings": warnings}
        if self.baseline is not None:
            answer |= {"baseline": self.baseline, "contributions": self.contributions}
        return answer

    def as_table(self, metadata: Mapping[str, str | bytes] | None = None) -> pa.Table:
        columns = {"prediction" if name == "predictions" else name: values for name, values in self.columns.items()}
        if self.baseline is not None:
            columns["baseline"] = np.full(len(columns["prediction"]), self.baseline)
            columns |= {f"contribution:{feature}": values for feature, values in self.contributions.items()}
        return pa.Table.from_arrays([as_arrow(values) for values in columns.values()], list(columns), metadata=metadata)


class Predictor:
    """Built once for a model, and shared between requests and threads."""

    def __init__(self, model: Model, load_details: Callable[[], Details], limits: Limits) -> None:
        self.model, self._limits = model, limits
        self.formula = Formula(model, load_details)
        self._screen = Screen(model, self.formula)
        self._types = {column.name: column.type for column in model.inputs}
        columns = (*model.inputs, model.internals.target, model.internals.weights)
        self._formats = {column.name: column.format for column in columns if column and column.format}
        self._readers: dict[bool, FrameReader] = {}
        self._weights = [model.spec.weights.column] if model.spec.weights else []

    def reader(self, options: PredictOptions) -> FrameReader:
        """Reads the columns that predictions with these options need."""
        if options.interval and self.model.internals.df is None:
            raise InvalidError("no_intervals", f"This model has no intervals, because {self._why_no_intervals()}.")
        weighted = self._needs_weights(options)
        if weighted not in self._readers:
            types = self._with_weights(self._types) if weighted else self._types
            self._readers[weighted] = FrameReader(types, self._limits, formats=self._formats)
        return self._readers[weighted]

    @cached_property
    def scoring_reader(self) -> FrameReader:
        """Reads the inputs, the target, and the weights where a table has them."""
        optional = [name for name in self._weights if name not in self._types]
        return FrameReader(self._with_weights(self._scoring_types), self._limits, optional, self._formats)

    @np.errstate(all="ignore")
    def predict(self, frame: Frame, options: PredictOptions, *, scoring: bool = False) -> Predictions:
        """With `scoring`, rows are predicted as scores take them: an unseen level at the average."""
        screened = self._screen.check(frame, scoring=scoring)
        formula = self._formula_for(screened)
        predictions = formula.predict(screened.values)
        answer = Predictions(self.model.spec.target, {"predictions": predictions}, [*frame.warnings])
        if options.interval:
            margins = self._margins(frame, screened, options)
            answer.columns |= {"lower": predictions - margins, "upper": predictions + margins}
        if options.explain:
            features = (term.text for term in formula.design.terms)
            answer.baseline = formula.baseline
            answer.contributions = dict(zip(features, formula.contributions(screened.values), strict=True))

        outputs = (*answer.columns.values(), *answer.contributions.values())
        screened.faults += _overflows(outputs, frame)
        bad = _settle(screened.faults, outputs, options, answer.warnings) if screened.faults else None
        if screened.outside is not None:
            answer.warnings += self._screen.extrapolation(screened.outside, bad, frame)
        if screened.averaged or self.model.internals.collinearities:
            caveats = Caveats()
            caveats.add(self._caveats(screened, frame), np.ones(len(predictions), np.bool_) if bad is None else ~bad)
            answer.warnings += caveats.warnings(len(predictions))
        return answer

    @np.errstate(all="ignore")
    def evaluate(self, frames: Iterable[Frame]) -> Evaluation:
        """Scores on rows read by `scoring_reader`: weighted if any row has a weight."""
        weighted, unweighted, has_weights = Ledger(), Ledger(), False
        warnings: list[Notice] = []
        for frame in frames:
            warnings += frame.warnings
            screened = self._screen.check(frame, scoring=True)
            faults, target, residuals = self._residuals(screened, frame)
            caveats = self._caveats(screened, frame)
            if (weights := self.model.spec.weights) is not None:
                values = frame.numbers[:, self._weight_position(self._scoring_types)]
                check_weights(weights, values, frame.place)
                has_weights |= not np.isnan(values).all()
                lacks_weight = missing_fault(weights.column, np.isnan(values), frame)
                weighted.add([*faults, lacks_weight], caveats, target, residuals, values)
            if not has_weights:
                unweighted.add(faults, caveats, target, residuals, None)
        if has_weights:
            return weighted.evaluation(self.formula.unit, self.model.spec.weights, warnings)
        return unweighted.evaluation(self.formula.unit, None, warnings)

    def _formula_for(self, screened: Screened) -> Formula:
        return self.formula.with_average if screened.averaged else self.formula

    def _residuals(self, screened: Screened, frame: Frame) -> tuple[list[Fault], Floats, Floats]:
        """What is wrong with the rows, then their targets and residuals in working units."""
        variable, unit = self.formula.design.target, self.formula.unit
        predictions = self._formula_for(screened).predict(screened.values)
        raw = frame.numbers[:, len(self.formula.numeric)]
        faults = [*screened.faults, missing_fault(variable.column, np.isnan(raw), frame)]
        faults += domain_faults(variable, raw, frame) + _overflows([predictions], frame)
        target = transformed(variable, raw) / unit
        return faults, target, target - predictions / unit

    def _caveats(self, screened: Screened, frame: Frame) -> list[Fault]:
        """What is doubtful about rows that are predicted all the same."""
        if not self.model.internals.collinearities:
            return screened.averaged
        cause = "The training data cannot determine {}, which breaks a relation that held among their columns"
        broken = self._formula_for(screened).breaks_collinearity(screened.values)
        return [*screened.averaged, Fault("not_estimable", broken, lambda row: cause.format(frame.place(row)))]

    def _margins(self, frame: Frame, screened: Screened, options: PredictOptions) -> Floats:
        formula = self._formula_for(screened)
        uncertainty, errors = formula.uncertainty, formula.errors(screened.values)
        if options.interval == "prediction":
            noise: float | Floats = uncertainty.noise**0.5 * self.formula.unit
            if self._needs_weights(options):
                weights, name = frame.numbers[:, self._weight_position(self._types)], quoted(self._weights[0])
                noise = noise / np.sqrt(weights)
                if (wrong := ~(weights > 0)).any():
                    cause = f"A prediction interval needs a weight above 0 in column {name}, and there is none in "
                    screened.faults.append(Fault("invalid_weights", wrong, lambda row: cause + frame.place(row)))
            errors = np.hypot(errors, noise)
        return errors * uncertainty.quantile(options.level)

    def _needs_weights(self, options: PredictOptions) -> bool:
        return options.interval == "prediction" and bool(self._weights) and not are_frequencies(self.model.spec.weights)

    @property
    def _scoring_types(self) -> dict[str, ColumnType]:
        return self._types | {self.model.internals.target.name: self.model.internals.target.type}

    def _with_weights(self, types: dict[str, ColumnType]) -> dict[str, ColumnType]:
        return types | {name: "number" for name in self._weights if name not in types}

    def _weight_position(self, types: dict[str, ColumnType]) -> int:
        numeric = [name for name, kind in self._with_weights(types).items() if kind != "category"]
        return numeric.index(self._weights[0])

    def _why_no_intervals(self) -> str:
        if self.model.training.alpha:
            return "it is penalised. Fit it without a penalty"
        if not self.model.training.converged:
            return "its descent did not converge. Fit it with more epochs, or in closed form"
        return "it has no rows to spare for measuring the noise. Fit it on more rows"


def _overflows(outputs: Iterable[Floats], frame: Frame) -> list[Fault]:
    cause = "The values in {} are so large that its prediction is beyond the range of float64"
    faults = []
    for values in outputs:
        finite = np.isfinite(values)
        if not all_true(finite):
            faults.append(Fault("overflow", ~finite, lambda row: cause.format(frame.place(row))))
    return faults


def _settle(faults: list[Fault], outputs: Iterable[Floats], options: PredictOptions, warnings: list[Notice]) -> Flags:
    """Refuse the request for its first bad row, or blank the bad rows out."""
    first = min(faults, key=lambda fault: int(fault.rows.argmax()))
    if options.invalid == "error":
        raise first.error(" Ask with invalid=null to get null for such rows.")
    bad = faulty_rows(faults, len(first.rows))
    for values in outputs:
        values[bad] = np.nan
    message = f"{np.count_nonzero(bad):,} of {len(bad):,} rows have no prediction. The first: {first.error()}"
    warnings.append(Notice(code="invalid_rows", message=message))
    return bad
