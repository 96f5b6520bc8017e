"""A model as plain text: what was fitted, the table of coefficients, the scores and the warnings."""

import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from fitline.exports.folding import Folded, folded_features
from fitline.prediction.groups.models import GroupRows
from fitline.prediction.model import Details, FittedModel
from fitline.schemas.fit import GradientDescent
from fitline.schemas.results import Coefficient, Scores, Training

_WIDTH = 100
_LONGEST_NAME = 200
_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
_LEGEND = "Significance: " + ", ".join(f"{stars} p < {level}" for level, stars in _STARS.items())
_METHODS = {
    "newton": "maximum likelihood by Newton's method",
    "irls": "Huber's loss, by reweighted least squares",
    "interior_point": "pinball loss, by an interior point method",
}


def summarize(model: FittedModel, group: GroupRows | None = None, load_details: Callable[[], Details] = Details) -> str:
    """`group` is given for a model that stands for one group of another. Details give a folded feature its test."""
    sections = [
        [f"{model.family.title} of {_shown(model.spec.target)}"],
        _labelled([*_groups(model, group), *_fit_settings(model)]),
        _coefficients(model, folded_features(model, load_details)),
        _scores(model),
        _labelled(list(_statistics(model))),
        [line for notice in model.warnings for line in _wrapped(f"Warning ({notice.code}): {notice.message}")],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _groups(model: FittedModel, group: GroupRows | None) -> Iterator[tuple[str, str]]:
    if group:
        yield "Group", f"{_shown(group.column)} = {_shown(group.levels.labels[0])}"
    elif model.spec.group_by is not None:
        yield "Groups", f"a fit for each {_shown(model.spec.group_by)}, by which the rows are scored"
        yield "Shown here", "the coefficients and statistics of one fit to all groups together"


def _fit_settings(model: FittedModel) -> Iterator[tuple[str, str]]:
    spec = model.spec
    training = model.training
    if training is None:
        yield "Method", "imported as plain coefficients, so there are no scores or standard errors"
        return
    dropped = f" ({model.rows_dropped:,} dropped)" if model.rows_dropped else ""
    yield "Observations", f"{model.n_rows:,}{dropped}"
    if spec.where:
        yield "Where", _shown(spec.where)
    if absorption := model.internals.absorption:
        sets = zip(spec.absorb, absorption.n_levels, strict=True)
        yield "Absorbed", ", ".join(f"{_shown(term)} ({n_levels:,} levels)" for term, n_levels in sets)
    if spec.offset:
        yield "Offset", _shown(spec.offset)
    if spec.quantile is not None:
        yield "Quantile", _number(spec.quantile)
    if isinstance(spec.solver, GradientDescent):
        ending = "converged" if training.converged else "NOT converged"
        yield "Method", f"gradient descent ({spec.solver.optimizer}), {ending} after {training.epochs or 0:,} epochs"
    elif method := _METHODS.get(training.method):
        yield "Method", f"{'penalised ' * bool(training.alpha)}{method}, {training.epochs or 0:,} iterations"
    else:
        yield "Method", f"{'penalised ' * bool(training.alpha)}least squares, closed form"
    if spec.penalty and training.alpha:
        kind = {0.0: "ridge", 1.0: "lasso"}.get(
            spec.penalty.l1_ratio, f"elastic net (l1_ratio {spec.penalty.l1_ratio})"
        )
        chosen = " by cross-validation" * (spec.penalty.alpha == "cv")
        scaled = ", on standardised columns" * spec.penalty.standardize
        yield "Penalty", f"{kind}, alpha {training.alpha:.6g}{chosen}{scaled}"
    if spec.weights:
        yield "Weights", f"{_shown(spec.weights.column)} ({spec.weights.kind})"
    if spec.missing == "impute":
        yield "Missing values", "imputed"
    yield "Standard errors", _standard_errors(model, training)


def _standard_errors(model: FittedModel, training: Training) -> str:
    covariance = model.spec.covariance
    df = model.internals.df
    if df is None:
        if training.alpha:
            return "none, since the fit is penalised"
        if any(notice.code == "zero_scale" for notice in model.warnings):
            return "none, since the residuals have a scale of 0"
        return "none, since " + (
            "no rows are left to measure the noise" if training.converged else "descent stopped short"
        )
    if covariance.clusters:
        fewer = " in the smaller" * (len(covariance.clusters) > 1)
        return f"clustered by {' and '.join(map(_shown, covariance.clusters))} ({df + 1:,} clusters{fewer})"
    if covariance.type == "HAC":
        return f"Newey-West (HAC), lags {'by the number of rows' if covariance.lags is None else covariance.lags}"
    if covariance.type != "classical":
        return f"robust ({covariance.type})"
    return "Powell's kernel estimate" if model.spec.family == "quantile" else "classical"


def _coefficients(model: FittedModel, folded: Sequence[Folded]) -> list[str]:
    test = "z" if model.family.has_z_tests else "t"
    header = ["Term", "Estimate", "Std. Error", f"{test} value", f"Pr(>|{test}|)", "", "2.5 %", "97.5 %"]
    hidden = {at for feature in folded for at in feature.positions}
    rows = [header, *(_coefficient(row) for at, row in enumerate(model.coefficients) if at not in hidden)]
    has_tests = model.internals.df is not None
    lines = _table(rows if has_tests else [row[:2] for row in rows], left=(0, 5))
    lines += (line for feature in folded for line in _wrapped(_folded(model, feature)))
    notes = [_LEGEND] if has_tests else []
    if dropped := sum(row.estimate is None for row in model.coefficients):
        notes.append(f"NA: {dropped:,} not estimated, because of collinearity")
    references = [f"{name}[{level}]" for name, level in model.references().items()]
    return [*lines, *notes, *(_wrapped(f"Reference levels: {', '.join(references)}") if references else ())]


def _folded(model: FittedModel, feature: Folded) -> str:
    line = f"{_shown(feature.term)}: {len(feature.positions):,} coefficients, not listed"
    test = feature.test
    if test is None or test.statistic is None:
        return line
    name, df = ("Chi-squared", test.df) if model.family.has_z_tests else ("F", f"{test.df} and {model.internals.df}")
    return f"{line}. {name} {_number(test.statistic)} on {df} degrees of freedom, p-value {_probability(test.p_value)}"


def _coefficient(row: Coefficient) -> list[str]:
    stars = next((stars for level, stars in _STARS.items() if row.p_value is not None and row.p_value < level), "")
    return [
        _shown(row.term),
        *map(_number, (row.estimate, row.std_error)),
        _number(row.t_value, 4),
        _probability(row.p_value),
        stars,
        *map(_number, (row.ci_lower, row.ci_upper)),
    ]


def _scores(model: FittedModel) -> list[str]:
    def row(label: str, scores: Scores) -> list[str]:
        return [label, f"{scores.n:,}", *(_number(getattr(scores, field)) for field in shown.values())]

    if model.metrics.train is None:
        return []
    shown = {"RMSE": "rmse", "MAE": "mae", "R-squared": "r2"}
    if model.metrics.train.accuracy is not None:
        shown = {"Log loss": "loss", "AUC": "auc", "Accuracy": "accuracy"}
    elif not model.family.is_least_squares:
        shown = {"Mean deviance" if model.family.has_link else "Loss": "loss", **shown}
    rows = [["Scores", "n", *shown], row("Training", model.metrics.train)]
    if model.metrics.validation:
        rows.append(row(f"Validation ({_validation(model)})", model.metrics.validation))
    return _table(rows, left=(0,))


def _validation(model: FittedModel) -> str:
    validation = model.spec.validation
    if validation and validation.fraction:
        return f"{100 * validation.fraction:.4g}% held out"
    if validation and validation.last and validation.by:
        return f"last {100 * validation.last:.4g}% by {_shown(validation.by)}"
    if validation and validation.folds:
        return f"{validation.folds} folds"
    return f"folds by {_shown(validation.fold_column)}" if validation and validation.fold_column else "second dataset"


def _statistics(model: FittedModel) -> Iterator[tuple[str, str]]:
    found = model.metrics.statistics
    if found.residual_std_error is not None:
        yield (
            "Residual standard error",
            f"{_number(found.residual_std_error)} on {found.df_residual} degrees of freedom",
        )
    if found.f_statistic is not None:
        tested = sum(row.estimate is not None for row in model.coefficients) - model.spec.intercept
        test = f"{_number(found.f_statistic)} on {tested} and {model.internals.df} degrees of freedom"
        label = "F-statistic" if model.spec.covariance.type == "classical" else "F-statistic (Wald)"
        yield label, f"{test}, p-value {_probability(found.f_p_value)}"
    others = {
        "Adjusted R-squared": found.adjusted_r2,
        "Within R-squared": found.r2_within,
        "Uncentred R-squared": found.r2_uncentered,
        "Deviance": found.deviance,
        "Null deviance": found.null_deviance,
        "Dispersion": found.dispersion,
        "Log-likelihood": found.log_likelihood,
        "AIC": found.aic,
        "BIC": found.bic,
        "Durbin-Watson": found.durbin_watson,
        "Condition number": found.condition_number,
    }
    yield from ((label, _number(value)) for label, value in others.items() if value is not None)


def _number(value: float | None, digits: int = 6) -> str:
    return "NA" if value is None else f"{value + 0.0:.{digits}g}"


def _probability(value: float | None) -> str:
    return "<2e-16" if value is not None and value < 2e-16 else _number(value, 3)


def _labelled(pairs: Sequence[tuple[str, str]]) -> list[str]:
    return _table([[f"{label}:", value] for label, value in pairs], left=(0, 1))


def _table(rows: Sequence[Sequence[str]], left: Sequence[int]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(at: int, cell: str) -> str:
        padding = " " * (widths[at] - _width(cell))
        return cell + padding if at in left else padding + cell

    return ["  ".join(padded(at, cell) for at, cell in enumerate(row)).rstrip() for row in rows]


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me"))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(_shown(text, 20 * _WIDTH), _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _shown(text: str, longest: int = _LONGEST_NAME) -> str:
    """With escapes for whatever would move the cursor, change colours or turn the direction of writing."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-longest // 2 :]}"
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
