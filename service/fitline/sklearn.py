"""fitline as scikit-learn estimators. They need the extra `sklearn`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError("fitline.sklearn needs scikit-learn 1.6 or later: pip install '.[sklearn]'.") from error

from fitline.arrays import Floats
from fitline.client.notices import warn
from fitline.client.tables import to_arrow
from fitline.errors import InvalidError, Notice
from fitline.library.fitting import fit
from fitline.schemas.fit import FamilyName
from fitline.tables.parsing.labels import label
from fitline.terms.design import INTERCEPT

Fields = Mapping[str, Any]


class InvalidValueError(InvalidError, ValueError):
    """A refusal of fitline's, as the ValueError that scikit-learn expects."""


@dataclass(kw_only=True, repr=False, eq=False)
class _LinearEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose parameters are the fields of a fit.

    `X` is an array of numbers, whose columns terms call `x1`, `x2` and so on, or a data frame, which may have
    categories and dates. Incomplete rows are refused unless `missing` says otherwise, as by other estimators.
    `weights={"kind": "frequency"}` says what `sample_weight` is.
    """

    features: Iterable[str] | None = None
    exclude: Iterable[str] = ()
    intercept: bool = True
    offset: str | None = None
    absorb: Iterable[str] = ()
    where: str | None = None
    solver: Fields | None = None
    validation: Fields | None = None
    missing: Literal["drop", "error", "impute"] = "error"
    unseen: Literal["error", "average"] = "error"
    timezone: str | None = None
    group_by: str | None = None
    seed: int = 0
    weights: Fields | None = None
    covariance: Fields | None = None
    penalty: Fields | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _fit(self, X: Any, y: Any, name: object, sample_weight: Any, **fields: Any) -> tuple[float, Floats]:  # noqa: N803
        """The intercept, and the estimates of `terms_`. `name` is the target's, if it has one."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        options = {key: value for key, value in self.get_params(deep=False).items() if value is not None} | fields
        table = self._table(X, reset=True)
        table, target = self._with_column(table, y, name, "y")
        if sample_weight is not None:
            weights = dict(self.weights or {})
            if "column" in weights:
                raise ValueError("Give sample_weight, or a column in weights, but not both.")
            if np.isscalar(sample_weight):
                sample_weight = np.full(table.num_rows, sample_weight)
            table, column = self._with_column(table, sample_weight, None, "sample_weight")
            if not table[column].to_numpy().any():
                raise ValueError("Every sample weight is zero, which leaves no row to fit.")
            options["weights"] = {**weights, "column": column}
            options["exclude"] = [*self.exclude, column]
        elif self.weights and "column" not in dict(self.weights):
            del options["weights"]
        try:
            self.model_ = fit(table, target, progress=False, on_warning=_warn, **options)
        except InvalidError as error:
            raise InvalidValueError(error.code, error.detail, *error.remedies) from None

        estimates = self.model_.estimates
        intercept = estimates.pop(INTERCEPT, None) or 0.0
        columns = list(map(label, table.column_names[: self.n_features_in_]))
        self.terms_ = columns if estimates.keys() <= set(columns) else list(estimates)
        return intercept, np.array([estimates.get(term) or 0.0 for term in self.terms_])

    def _predict(self, X: Any, **options: Any) -> Floats:  # noqa: N803
        check_is_fitted(self)
        try:
            return np.array(self.model_.predict(self._table(X, reset=False), **options)["prediction"])
        except InvalidError as error:
            raise InvalidValueError(error.code, error.detail, *error.remedies) from None

    @property
    def _finiteness(self) -> bool | str:
        """What scikit-learn's checks are to require of an array's values."""
        return self.missing == "error" or "allow-nan"

    def _table(self, X: Any, *, reset: bool) -> pa.Table:  # noqa: N803
        """The columns by position, under the names that they had in `fit`."""
        is_frame = hasattr(X, "columns")
        checks = {"ensure_all_finite": self._finiteness, "ensure_min_samples": 2 if reset else 1}
        table = to_arrow(validate_data(self, X, reset=reset, skip_check_array=is_frame, **checks))
        names = getattr(self, "feature_names_in_", [f"x{at + 1}" for at in range(self.n_features_in_)])
        # Any further columns are a named index's, which the metadata marks.
        renamed = table.rename_columns([*names, *table.column_names[len(names) :]])
        return renamed.replace_schema_metadata(table.schema.metadata)

    def _with_column(self, table: pa.Table, values: Any, name: object, role: str) -> tuple[pa.Table, str]:
        """The table with one more column, and that column's name, which no other has."""
        numbers = check_array(
            values, ensure_2d=False, dtype=np.float64, ensure_all_finite=self._finiteness, input_name=role
        )
        check_consistent_length(range(table.num_rows), numbers)
        free = (label(name) if isinstance(name, str) else "") or role
        while free in map(label, table.column_names):
            free += "_"
        return table.append_column(free, pa.array(column_or_1d(numbers, warn=True), from_pandas=True)), free


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, _LinearEstimator):  # type: ignore[misc]
    """Linear regression of any `family`, whose parameters are the fields of a fit.

    After `fit`, `model_` is the `fitline.LinearModel`, with its tests, intervals and exports. `coef_` (terms,) has the
    estimates of `terms_`. Where every term is a plain column, those are all the columns of `X`, with 0 for unused ones.
    """

    family: FamilyName = "gaussian"
    quantile: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family in ("poisson", "gamma")
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        """`X` is (rows, columns); `y` and `sample_weight` are (rows,)."""
        self.intercept_, self.coef_ = self._fit(X, y, getattr(y, "name", None), sample_weight)
        return self

    def predict(self, X: Any) -> Floats:  # noqa: N803
        """One prediction for each row, on the target's scale: (rows,)."""
        return self._predict(X)


class Classifier(ClassifierMixin, _LinearEstimator):  # type: ignore[misc]
    """Logistic regression of two classes, whose parameters are the fields of a fit.

    It has no penalty unless it is given one, and so refuses classes that the features separate. After `fit`, `model_`
    is the `fitline.LinearModel` of the chance of `classes_[1]`. `coef_` (1, terms) has the estimates of `terms_`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        """`X` is (rows, columns); `y`, which holds any two labels, and `sample_weight` are (rows,)."""
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes):,} classes"
            raise ValueError(f"Only binary classification is supported. The target has {found}.")
        weights = np.asarray(sample_weight)
        if weights.shape == codes.shape and len(np.unique(codes[weights != 0])) == 1:
            raise ValueError("Only one class has a sample weight above 0, and two are needed.")
        intercept, slopes = self._fit(X, codes, getattr(y, "name", None), sample_weight, family="binomial")
        self.classes_ = classes
        self.intercept_ = np.array([intercept])
        self.coef_ = slopes[None]
        return self

    def decision_function(self, X: Any) -> Floats:  # noqa: N803
        """The log odds of `classes_[1]`: (rows,)."""
        return self._predict(X, scale="link")

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """The chance of each of the `classes_`: (rows, 2)."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Floats:  # noqa: N803
        """The logarithms of `predict_proba`, which keep their digits where a chance is all but 0."""
        log_odds = self.decision_function(X)
        return -np.logaddexp(0, np.column_stack([log_odds, -log_odds]))

    def predict(self, X: Any) -> Any:  # noqa: N803
        """The likelier class of each row: (rows,)."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]


def _warn(notice: Notice) -> None:
    """Nearly every fold of a cross-validation has a row outside the range of the others, so that is no news."""
    if notice.code != "extrapolation":
        warn(notice)
