"""`fitline fit`."""

import json
import sys
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from fitline.cli.models import Force, show_model
from fitline.cli.options import IdempotencyKey, Json, ReadFlags, Where, grouped, option, tags_of

_TERMS = "Terms"
_VALIDATION = "Validation"
_ERRORS = "Weights and standard errors"
_SOLVER = "Penalty and solver"
# The client's own arguments, which `--options` must not stand in for.
_NOT_FIELDS = {"self", "data", "dataset", "target", "name", "force", "tags", "idempotency_key", "read", "progress"}


@dataclass(frozen=True)
class FitFlags:
    """The usual fields of a fit, a flag for each."""

    formula: Annotated[str | None, option(_TERMS, "As in R: 'log(price) ~ area * city'. In place of --target.")] = None
    features: Annotated[
        list[str] | None,
        option(_TERMS, "A term: area, 'poly(x, 3)', 'log(lot)', area:city. Repeatable.", "--feature", "-f"),
    ] = None
    exclude: Annotated[
        list[str] | None,
        option(_TERMS, "A column to leave out of the default features. Repeatable.", "--exclude", "-x"),
    ] = None
    absorb: Annotated[
        list[str] | None, option(_TERMS, "A category of any size to give effects to: store, store:week. Repeatable.")
    ] = None
    no_intercept: Annotated[bool, option(_TERMS, "Fit through the origin.", "--no-intercept")] = False
    family: Annotated[
        Literal["gaussian", "binomial", "poisson", "gamma", "huber", "quantile"] | None,
        option(_TERMS, "The kind of target.", show_default="gaussian"),
    ] = None
    quantile: Annotated[float | None, option(_TERMS, "For --family quantile.", show_default="0.5")] = None
    where: Annotated[str | None, option(_TERMS, "Fit only these rows: \"city == 'Oslo' and area > 30\".")] = None
    timezone: Annotated[str | None, option(_TERMS, "Of month(), hour() and the like.", show_default="UTC")] = None
    group_by: Annotated[str | None, option(_TERMS, "A column. Each of its values gets a fit of its own.")] = None
    offset: Annotated[str | None, option(_TERMS, "A term with the coefficient 1: 'log(exposure)'.")] = None
    missing: Annotated[Literal["drop", "error", "impute"] | None, option(_TERMS, "For incomplete rows.")] = None
    unseen: Annotated[Literal["error", "average"] | None, option(_TERMS, "For a level that training lacked.")] = None
    holdout: Annotated[float | None, option(_VALIDATION, "The share of rows to hold out, such as 0.2.")] = None
    folds: Annotated[int | None, option(_VALIDATION, "The number of random folds.")] = None
    fold_column: Annotated[str | None, option(_VALIDATION, "A column that names each row's fold.")] = None
    last: Annotated[float | None, option(_VALIDATION, "The share of rows to hold out as the latest.")] = None
    by: Annotated[str | None, option(_VALIDATION, "For --last: the column that orders the rows.")] = None
    validate_on: Annotated[str | None, option(_VALIDATION, "A second file or dataset.")] = None
    seed: Annotated[int | None, option(_VALIDATION, "For splits and shuffles.", show_default="0")] = None
    weights: Annotated[str | None, option(_ERRORS, "A column of weights.")] = None
    weights_kind: Annotated[Literal["precision", "frequency"] | None, option(_ERRORS, "What a weight is.")] = None
    robust: Annotated[
        Literal["HC0", "HC1", "HC2", "HC3", "HAC"] | None, option(_ERRORS, "Robust standard errors; HAC is Newey-West.")
    ] = None
    lags: Annotated[int | None, option(_ERRORS, "Newey-West's lags. Implies --robust HAC.")] = None
    cluster: Annotated[list[str] | None, option(_ERRORS, "A column of clusters. Give two to cluster two ways.")] = None
    alpha: Annotated[str | None, option(_SOLVER, "The penalty's strength: a number, or cv.")] = None
    l1_ratio: Annotated[float | None, option(_SOLVER, "0 is ridge, and 1 the lasso.", show_default="0")] = None
    solver: Annotated[Literal["closed_form", "gd"] | None, option(_SOLVER, "The next four imply gd.")] = None
    optimizer: Annotated[Literal["auto", "sgd", "adam", "adamw"] | None, option(_SOLVER, "How descent steps.")] = None
    learning_rate: Annotated[float | None, option(_SOLVER, "Chosen from the data unless given.")] = None
    epochs: Annotated[int | None, option(_SOLVER, "The most passes over the rows.")] = None
    batch_size: Annotated[int | None, option(_SOLVER, "All rows unless given.")] = None
    options: Annotated[
        str | None, option(_SOLVER, 'Any other field of a fit, as JSON: \'{"solver": {"momentum": 0.9}}\'.')
    ] = None

    def as_options(self) -> dict[str, Any]:
        """The request's fields. Flags are laid over `--options`, and the service validates the whole."""
        request = _json_object(self.options)
        intercept = False if self.no_intercept else None
        request |= _given(formula=self.formula, features=self.features, exclude=self.exclude, intercept=intercept)
        request |= _given(family=self.family, quantile=self.quantile, offset=self.offset, timezone=self.timezone)
        request |= _given(
            where=self.where, missing=self.missing, unseen=self.unseen, group_by=self.group_by, seed=self.seed
        )
        request |= _given(absorb=self.absorb)
        for name, flags in self._parts().items():
            if flags:
                request[name] = request[name] | flags if isinstance(request.get(name), dict) else flags
        if isinstance(request.get("solver"), dict):
            request["solver"].setdefault("method", "gd")
        return request

    def _parts(self) -> dict[str, dict[str, Any]]:
        validations = _given(
            fraction=self.holdout,
            folds=self.folds,
            fold_column=self.fold_column,
            dataset=self.validate_on,
            last=self.last,
        )
        if len(validations) > 1:
            raise BadParameter("Give only one of --holdout, --folds, --fold-column, --last and --validate-on.")
        descent = {name: getattr(self, name) for name in ("optimizer", "learning_rate", "epochs", "batch_size")}
        return {
            "validation": validations | _given(by=self.by),
            "weights": _given(column=self.weights, kind=self.weights_kind),
            "covariance": self._covariance(),
            "penalty": _given(alpha=_strength(self.alpha), l1_ratio=self.l1_ratio),
            "solver": _given(method=self.solver, **descent),
        }

    def _covariance(self) -> dict[str, Any]:
        if self.robust and self.cluster:
            raise BadParameter("Give --robust or --cluster, not both.")
        if not self.cluster:
            return _given(type=self.robust or (None if self.lags is None else "HAC"), lags=self.lags)
        named = {"columns": self.cluster} if len(self.cluster) > 1 else {"column": self.cluster[0]}
        return _given(type="cluster", lags=self.lags, **named)


@grouped
def fit(
    data: Annotated[str, Argument(help="A file (- for standard input), or a stored dataset's id or name.")],
    flags: FitFlags,
    reading: ReadFlags,
    where: Where,
    target: Annotated[str, Option("--target", "-t", help="The column to predict, an expression, or a formula.")] = "",
    name: Annotated[str | None, Option(help="A name for the model.")] = None,
    force: Force = False,
    tag: Annotated[list[str] | None, Option(help="A note on the model, as in git:4f2a. Repeatable.")] = None,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Fit a linear model, store it, and print its summary. Ctrl-C cancels the fit."""
    options = flags.as_options()
    if not target and "formula" not in options:
        raise BadParameter("give a column to predict, or --formula.", param_hint="--target")
    from fitline.cli import output
    from fitline.cli.session import file_or_input, session
    from fitline.errors import Notice

    notices: list[Notice] = []
    with session(where, as_json, notices.append, preload=["fitline.jobs.fitting", "fitline.pipeline.fit"]) as client:
        try:
            model = client.fit(
                file_or_input(data),
                target,
                name=name,
                force=force,
                tags={key: value or "" for key, value in tags_of(tag).items()},
                idempotency_key=idempotency_key,
                read=reading.as_options(),
                **options,
            )
            show_model(client, model, as_json)
            if sys.stdout.isatty() and not as_json:  # The summary has just shown these.
                notices = [notice for notice in notices if notice not in model.warnings]
        finally:
            for notice in notices:
                output.warn(notice, as_json)
        if not as_json and where.store != "memory":
            reference = (model.names or [model.id])[0]
            hint = f" Next: fitline predict {reference} FILE" if where == Where() else ""
            output.say(f"\nStored as {model.id}.{hint}", aside=True)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _strength(alpha: str | None) -> float | str | None:
    try:
        return alpha if alpha is None or alpha == "cv" else float(alpha)
    except ValueError:
        raise BadParameter("give a number, or cv.", param_hint="--alpha") from None


def _json_object(text: str | None) -> dict[str, Any]:
    try:
        fields = json.loads(text or "{}")
    except ValueError as error:
        raise BadParameter(f"it is not JSON: {error}.", param_hint="--options") from None
    if not isinstance(fields, dict) or _NOT_FIELDS & fields.keys():
        raise BadParameter(
            "give an object of a fit's fields, but for dataset, target and name.", param_hint="--options"
        )
    return fields
