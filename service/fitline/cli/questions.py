"""`fitline anova`, `test`, `effects`, `covariance`, `residuals`, `diagnostics` and `history`."""

import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from fitline.cli.options import GroupLabel, Json, ModelArgument, Output, Where, grouped

if TYPE_CHECKING:
    from fitline.schemas.results import Coefficient, Diagnostics


@grouped
def anova(model: ModelArgument, where: Where, group: GroupLabel = None, as_json: Json = False) -> None:
    """Test whether each feature matters."""
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        tests = client.anova(model, group=group)
    if as_json:
        output.say_json(tests)
    else:
        header = ["TERM", "DF", "CHI-SQUARED" if tests.df_denominator is None else "F", "P"]
        output.say_table(header, ([each.term, each.df, each.statistic, each.p_value] for each in tests.terms))


@grouped
def joint_test(
    model: ModelArgument,
    where: Where,
    hypotheses: Annotated[list[str] | None, Argument(help="Equations, such as 'rooms = 10*area'.")] = None,
    terms: Annotated[list[str] | None, Option("--term", help="A feature to test instead. Repeatable.")] = None,
    group: GroupLabel = None,
    as_json: Json = False,
) -> None:
    """Test some hypotheses about a model's coefficients, or some of its features, together."""
    if bool(hypotheses) == bool(terms):
        raise BadParameter("Give either hypotheses or --term.")
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        found = client.test(model, hypotheses or None, terms=terms or None, group=group)
    if as_json:
        output.say_json(found)
        return
    _say_estimates(found.estimates)
    name = f"Chi-squared({found.df})" if found.df_denominator is None else f"F({found.df}, {found.df_denominator})"
    output.say(f"\n{name} = {found.statistic:.6g}, p = {found.p_value:.3g}")


@grouped
def effects(model: ModelArgument, where: Where, group: GroupLabel = None, as_json: Json = False) -> None:
    """Show what each input does to the prediction, on average."""
    from fitline.cli import output
    from fitline.cli.session import session

    with (
        session(where, as_json, preload=["fitline.api.question_tasks", "scipy.special"]) as client,
        output.working("Averaging"),
    ):
        found = client.effects(model, group=group)
    if as_json:
        output.say_json(found)
    else:
        _say_estimates(found.effects)


@grouped
def covariance(model: ModelArgument, where: Where, group: GroupLabel = None, as_json: Json = False) -> None:
    """Show the covariance matrix of a model's coefficients."""
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        found = client.covariance(model, group=group)
    if as_json:
        output.say_json(found)
    else:
        rows = zip(found.terms, found.matrix, strict=True)
        output.say_table(["TERM", *found.terms], ([term, *row] for term, row in rows))


@grouped
def residuals(
    model: ModelArgument,
    where: Where,
    keep: Annotated[
        list[str] | None, Option(help="A column of the dataset to add, or '*' for all. Repeatable.")
    ] = None,
    offset: Annotated[int, Option(min=0, help="How many rows to skip.")] = 0,
    limit: Annotated[int | None, Option(min=0, help="The most rows.", show_default="all; 100 in JSON")] = None,
    group: GroupLabel = None,
    path: Output = None,
    as_json: Json = False,
) -> None:
    """Write each row's residual, leverage and influence, as CSV, or as Arrow to an --output named .arrow."""
    from fitline.cli import output
    from fitline.cli.session import session

    asked: dict[str, Any] = {"offset": offset, "limit": limit, "keep": keep or (), "group": group}
    with session(where, as_json) as client:
        # A terminal needs users' text escaped, so it takes the answer whole.
        if as_json or (path is None and sys.stdout.isatty()):
            with output.working("Reading the rows"):
                answer = client.residuals_as("json" if as_json else "csv", model, **asked)
            output.save(answer + b"\n" * as_json, path)
        else:
            client.residuals_to(path or sys.stdout.buffer, model, **asked)


@grouped
def diagnostics(model: ModelArgument, where: Where, as_json: Json = False) -> None:
    """Check a model's assumptions, and list its most influential rows."""
    from fitline.cli import output
    from fitline.cli.session import TASKS, session

    with (
        session(where, as_json, preload=[*TASKS, "fitline.inference.diagnostics"]) as client,
        output.working("Checking"),
    ):
        found = client.diagnostics(model)
    if as_json:
        output.say_json(found)
    else:
        _say_diagnostics(found)


@grouped
def history(model: ModelArgument, where: Where, as_json: Json = False) -> None:
    """Show the alphas that cross-validation tried, and a fit's loss by epoch."""
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        found = client.history(model)
    if as_json:
        output.say_json(found)
        return
    path = found.path and zip(found.path.alpha, found.path.validation_loss, found.path.n_nonzero, strict=True)
    epochs = zip_longest(found.epoch, found.train_loss, found.validation_loss, found.validation_r2)
    _say_tables(
        (["ALPHA", "VALIDATION LOSS", "NONZERO"], list(path or ())),
        (["EPOCH", "LOSS", "VALIDATION LOSS", "VALIDATION R2"], list(epochs)),
    )
    if not (found.path or found.epoch):
        output.say("This model was fitted in one step, so it has no history.", aside=True)


def _say_estimates(rows: Iterable["Coefficient"]) -> None:
    from fitline.cli import output

    header = ["TERM", "ESTIMATE", "STD ERROR", "STATISTIC", "P", "2.5 %", "97.5 %"]
    output.say_table(header, (list(vars(row).values()) for row in rows))


def _say_diagnostics(found: "Diagnostics") -> None:
    tests = {"Breusch-Pagan": found.breusch_pagan, "Jarque-Bera": found.jarque_bera, "Pearson": found.pearson}
    checks: list[list[object]] = [[name, each.statistic, each.p_value] for name, each in tests.items() if each]
    figures = {
        "Durbin-Watson": found.durbin_watson,
        "Leave-one-out RMSE": found.leave_one_out and found.leave_one_out.rmse,
        "Dispersion": found.pearson and found.pearson.dispersion,
        "Share downweighted": found.share_downweighted,
        "Share below": found.share_below,
    }
    checks += [[name, value, None] for name, value in figures.items() if value is not None]
    bins = [[each.weight, each.predicted, each.observed] for each in found.calibration or ()]
    rows = dict.fromkeys([*(found.cooks_distance or ()), *(found.leverage or ())])
    influence = [[str(each.row), each.residual, each.leverage, each.cooks_distance] for each in rows]
    _say_tables(
        (["CHECK", "STATISTIC", "P"], checks),
        (["WEIGHT", "PREDICTED", "OBSERVED"], bins),
        (["TERM", "VIF"], list((found.vif or {}).items())),
        (["ROW", "RESIDUAL", "LEVERAGE", "COOK'S DISTANCE"], influence),
    )


def _say_tables(*tables: tuple[list[str], Sequence[Sequence[object]]]) -> None:
    """Those that have rows, with an empty line between them."""
    from fitline.cli import output

    for number, (header, lines) in enumerate(table for table in tables if table[1]):
        if number:
            output.say("")
        output.say_table(header, lines)
