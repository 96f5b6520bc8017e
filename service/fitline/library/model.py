"""A model in this process, and `fitline.load`."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Unpack

import orjson
import pyarrow as pa

from fitline.client import tables
from fitline.client.bodies import Importable, file_chunks, model_document
from fitline.client.names import Names, as_list
from fitline.client.notices import OnWarning, warn
from fitline.client.options import Label, PredictKeywords, Read, as_label
from fitline.client.tables import Table
from fitline.errors import ConflictError, Notice
from fitline.exports.document import from_json
from fitline.exports.formats import ExportOptions, export
from fitline.exports.summary import summarize
from fitline.inference.effects import average_effects
from fitline.inference.hypotheses import anova, covariance_matrix, joint_test
from fitline.inference.influence import residual_tables
from fitline.library import calls
from fitline.library.coefficients import CoefficientRow, CoefficientTable
from fitline.library.tables import in_pieces
from fitline.limits import Limits
from fitline.prediction.absorbed import effects_of
from fitline.prediction.drift import drift_of_batches
from fitline.prediction.groups.models import Asked, group_items, one_group
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.pieces import predicted_table
from fitline.prediction.predictor import Predictor
from fitline.schemas.drift import Drift
from fitline.schemas.fit import FitSpec
from fitline.schemas.groups import Group
from fitline.schemas.levels import LevelEffect
from fitline.schemas.predict import PredictOptions, ScaleName
from fitline.schemas.questions import Anova, CovarianceMatrix, Effects, Hypotheses, JointTest, ResidualOptions
from fitline.schemas.requests import ScoreOptions
from fitline.schemas.results import Diagnostics, Evaluation, History, Input, Metrics, Training
from fitline.tables.source import Source


class LinearModel:
    """A model that `fitline.fit` or `fitline.load` gave. Threads may share it.

    Its attributes are the fields of the service's model, and its methods are the client's, without the model argument.
    """

    def __init__(
        self,
        model: FittedModel,
        details: Details,
        limits: Limits,
        on_warning: OnWarning,
        data: Source | None = None,
        validation: Source | None = None,
    ) -> None:
        self._model = model
        self._details = details
        self._limits = limits
        self._on_warning = on_warning
        self._data = data
        self._validation = validation

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy holds no training rows."""
        return LinearModel, (self._model, self._details, self._limits, self._on_warning)

    def __repr__(self) -> str:
        return f"<LinearModel of {self.spec.target!r}, with {len(self.coefficients):,} coefficients>"

    @property
    def spec(self) -> FitSpec:
        """The fields of its fit, with every default filled in."""
        return self._model.spec

    @property
    def inputs(self) -> list[Input]:
        return self._model.inputs

    @property
    def target_column(self) -> str:
        """The column that the target is computed from: `price` for `log(price)`."""
        return self._model.internals.target.name

    @property
    def n_rows(self) -> int | None:
        return self._model.n_rows

    @property
    def rows_dropped(self) -> int | None:
        return self._model.rows_dropped

    @cached_property
    def coefficients(self) -> CoefficientTable:
        return CoefficientTable(CoefficientRow(**vars(row)) for row in self._model.coefficients)

    @property
    def references(self) -> dict[str, str]:
        """By category, the level that its coefficients are measured from."""
        return self._model.references()

    @property
    def estimates(self) -> dict[str, float | None]:
        """The coefficients by term. A collinear one is None."""
        return {coefficient.term: coefficient.estimate for coefficient in self._model.coefficients}

    @property
    def training(self) -> Training | None:
        return self._model.training

    @property
    def metrics(self) -> Metrics:
        return self._model.metrics

    @property
    def warnings(self) -> list[Notice]:
        return self._model.warnings

    def predict(self, table: Table, *, keep: Names = (), read: Read = None, **options: Unpack[PredictKeywords]) -> Any:
        """One row for each of the table's, as the same kind of table; a file gives Arrow.

        Its columns are `prediction`, `lower` and `upper` with `interval`, and `baseline` and `contribution:FEATURE`
        with `explain`. Before them come the columns to `keep`, or all for `"*"`.
        A NumPy array's columns follow the model's `inputs`.
        """
        with calls.worded_for_python():
            asked = calls.from_query(PredictOptions, options)
            reader = self._predictor.reader(asked)
            take = partial(predicted_table, self._predictor, asked)
            named = tables.with_names(table, self.inputs)
            answer, warnings = in_pieces(named, reader, calls.read_options(read), take, as_list(keep) or ())
        calls.pass_on(warnings, self._on_warning)
        return tables.like(table, answer)

    def evaluate(
        self,
        table: Table,
        target: Iterable[Any] | None = None,
        *,
        read: Read = None,
        scale: Literal["original"] | None = None,
    ) -> Evaluation:
        """Scores on a table. Where that lacks the target's column, `target` gives its values."""
        with calls.worded_for_python():
            if target is not None:
                table = tables.with_target(tables.with_names(table, self.inputs), target, self.target_column)
            take = partial(self._predictor.evaluate, scale=calls.from_query(ScoreOptions, {"scale": scale}).scale)
            scores = in_pieces(table, self._predictor.evaluation_reader, calls.read_options(read), take)
        calls.pass_on(scores.warnings, self._on_warning)
        return scores

    def drift(self, table: Table, *, read: Read = None) -> Drift:
        """How a table's rows differ from the training rows."""
        if (profile := self._model.internals.profile) is None:
            raise ConflictError("no_training_bins", "This model was stored without its training bins. Fit it again.")
        with calls.worded_for_python():
            reader = self._predictor.reader(PredictOptions())
            take = partial(drift_of_batches, profile, self._predictor)
            return in_pieces(tables.with_names(table, self.inputs), reader, calls.read_options(read), take)

    def levels(self, column: str | None = None, *, limit: int | None = None) -> Iterator[LevelEffect]:
        """The effects of one of the sets in `absorb`, in the order of their labels."""
        with calls.worded_for_python():
            return islice(effects_of(self._predictor.linear).levels(column), limit)

    def groups(self, *, group: Label = None, limit: int | None = None) -> Iterator[Group]:
        """The fits of its groups, in the order of their labels. Here and in each question, `group` picks one."""
        return islice(group_items(self._predictor.linear, as_label(group)), limit)

    def summary(self, *, group: Label = None) -> str:
        """The text table of coefficients and scores."""
        fit = self._asked(group)
        return summarize(fit.model, fit.rows, fit.load_details)

    def history(self) -> History:
        """Losses by epoch. Empty for the closed form."""
        return self._details.history()

    def diagnostics(self) -> Diagnostics:
        """Tests of the model's assumptions, and its most influential rows."""
        from fitline.inference.diagnostics import diagnose  # It loads Numba, which predictions do without.

        return diagnose(self._model, self._details, self._rows("Diagnostics"), self._limits)

    def anova(self, *, group: Label = None) -> Anova:
        """Whether each feature matters: one test of type II for all its coefficients."""
        fit = self._asked(group)
        return anova(fit.model, fit.load_details())

    def test(self, hypotheses: Names | None = None, *, terms: Names | None = None, group: Label = None) -> JointTest:
        """One test of some equations, such as `"rooms = 10*area"`, or that some features' coefficients are all 0."""
        asked = calls.from_body(Hypotheses, {"hypotheses": as_list(hypotheses), "terms": as_list(terms)})
        fit = self._asked(group)
        return joint_test(fit.model, fit.load_details(), asked)

    def covariance(self, *, group: Label = None) -> CovarianceMatrix:
        fit = self._asked(group)
        document = orjson.dumps(covariance_matrix(fit.model, fit.load_details()), option=orjson.OPT_SERIALIZE_NUMPY)
        return CovarianceMatrix.model_validate_json(document)

    def effects(self, *, group: Label = None) -> Effects:
        """Each input's average effect on the prediction, over the training rows."""
        fit = self._asked(group)
        with calls.worded_for_python():
            found = average_effects(fit.model, fit.load_details(), self._rows("Effects"), self._limits, among=fit.rows)
        calls.pass_on(found.warnings, self._on_warning)
        return found

    def residuals(
        self, *, offset: int = 0, limit: int | None = None, keep: Names = (), group: Label = None
    ) -> pa.Table:
        """The residual, leverage and influence of each row of the model's dataset, after the columns to `keep`."""
        asked = calls.from_query(ResidualOptions, {"offset": offset, "limit": limit, "keep": as_list(keep)})
        fit = self._asked(group)
        data = self._rows("Residuals")
        with calls.worded_for_python():
            return pa.concat_tables(residual_tables(fit.model, fit.load_details(), data, asked, self._limits, fit.rows))

    def report(self, *, beside: "LinearModel | None" = None) -> str:
        """A page of plots, as HTML. `beside` is another model to compare it with."""
        from fitline.report.compose import check_comparable, compose_report  # Fits and predictions do without it.

        other = beside._model if beside else None
        if other:
            check_comparable(self._model, other)
        data = self._rows("Reports")
        with calls.worded_for_python():
            page = compose_report(
                None, self._predictor, self._details, data, self._validation, other, None, self._limits
            )
        return page.decode()

    def export(
        self,
        format: Literal["json", "onnx", "sql"] = "json",
        *,
        dialect: str | None = None,
        scale: ScaleName | None = None,
    ) -> bytes:
        """The model as JSON for `fitline.load` or a service, as an ONNX graph, or as a SQL expression."""
        options = calls.from_query(ExportOptions, {"format": format, "dialect": dialect, "scale": scale})
        return export(self._model, lambda: self._details, options)

    def save(self, path: str | os.PathLike[str], *, dialect: str | None = None, scale: ScaleName | None = None) -> None:
        """Write the JSON export or, to a file named `.onnx`, `.sql` or `.html`, that export or the report."""
        file = Path(path).expanduser()
        if file.suffix.lower() == ".html":
            if dialect or scale:
                raise TypeError("`dialect` and `scale` are for exports. The report takes neither.")
            file.write_bytes(self.report().encode())
            return
        by_suffix: dict[str, Literal["onnx", "sql"]] = {".onnx": "onnx", ".sql": "sql"}
        file.write_bytes(self.export(by_suffix.get(file.suffix.lower()) or "json", dialect=dialect, scale=scale))

    def _asked(self, group: Label) -> Asked:
        label = as_label(group)
        return Asked(self._model, lambda: self._details) if label is None else one_group(self._predictor.linear, label)

    def _rows(self, needed_for: str) -> Source:
        if self._data is None:
            detail = f"{needed_for} need the training rows, which a loaded or copied model lacks. Fit it again."
            raise ConflictError("dataset_deleted", detail)
        return self._data

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._model, lambda: self._details, self._limits)


def load(source: Importable, *, on_warning: OnWarning = warn) -> LinearModel:
    """A model from its JSON export, or from plain coefficients: `{"intercept": 50, "coefficients": {"area": 2.5}}`.

    `source` is a path, bytes, an open file or a dict. It is checked as the service checks an import, and never run.
    """
    limits = calls.current_limits()
    model, details = from_json(b"".join(file_chunks(model_document(source))), limits)
    return LinearModel(model, details, limits, on_warning)
