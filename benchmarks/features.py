"""Every kind of fit through HTTP, on a small and a large table, beside statsmodels or scikit-learn in this process.

A peer has its rows in a DataFrame. Predictions and evaluations are in `batches`.
"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import PredefinedSplit, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from statsmodels.stats import diagnostic, outliers_influence, stattools

from benchmarks.data import as_table, coefficients, linear, metrics, synthetic, with_fresh_seeds
from benchmarks.harness import (
    Server,
    interleaved,
    options,
    picked,
    print_table,
    rested_seconds,
    scaled,
    seconds,
    serve,
    spread,
)
from benchmarks.ratios import Ratio, check_same, print_ratios

X = [f"x{number}" for number in range(1, 11)]
STATSMODELS, SKLEARN = "statsmodels", "scikit-learn"
LARGE = 1_000_000


class Feature(NamedTuple):
    """`read` turns what `ours` returns into what `theirs` returns, outside the timing."""

    label: str
    ours: Callable[[], Any]
    read: Callable[[Any], Any]
    peer: str
    theirs: Callable[[], Any]
    tolerance: float = 1e-7


def make_frame(n_rows: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    frame = as_table(*linear(n_rows, len(X))).to_pandas()
    return frame.assign(
        price=np.exp(frame.y / 10),
        lot=random.uniform(1, 9, n_rows),
        count=random.integers(1, 5, n_rows),
        gappy=frame.x10.mask(random.random(n_rows) < 0.1),
        city=pd.Categorical(random.integers(0, 20, n_rows)).rename_categories("city {:02}".format),
        shop=pd.Categorical(random.integers(0, min(1000, n_rows // 10), n_rows)).rename_categories("{:03}s".format),
        sold=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 2000, n_rows), "D"),
        fold=random.integers(0, 5, n_rows),
    )


def least_squares() -> linear_model.Ridge:
    """The fastest of scikit-learn's ways to it."""
    return linear_model.Ridge(alpha=0, solver="cholesky")


class Bench:
    """One table, stored in fitline and at hand for the peers, and the features that can be timed on it."""

    def __init__(self, server: Server, n_rows: int) -> None:
        self.server, self.frame = server, make_frame(n_rows)
        self.dataset = server.upload(self.frame)

    def fit(self, features: list[str] = X, target: str = "y", **request: Any) -> Callable[[], str]:
        fit = partial(self.server.fit, dataset=self.dataset, target=target, features=features, **request)
        return with_fresh_seeds(fit)

    def mse(self, model: str) -> float:
        scores = metrics(self.server, model)
        return (scores["validation"] or scores["train"])["mse"]

    def ols(self, **settings: Any) -> Any:
        return sm.OLS(self.frame.y, sm.add_constant(self.frame[X])).fit(**settings)

    def trained_mse(self, *steps: Any, columns: list[str] = X) -> float:
        features, target = self.frame[columns], self.frame.y
        return mean_squared_error(target, make_pipeline(*steps).fit(features, target).predict(features))

    def inference(self) -> Iterator[Feature]:
        frame = self.frame

        def feature(label: str, theirs: Callable[[], Any], **request: Any) -> Feature:
            errors = partial(coefficients, self.server, field="std_error")
            return Feature(label, self.fit(**request), errors, STATSMODELS, lambda: theirs().bse)

        yield feature("standard errors", self.ols)
        for kind in ("HC0", "HC1", "HC2", "HC3"):
            yield feature(f"{kind} errors", partial(self.ols, cov_type=kind), covariance={"type": kind})
        clustered = partial(self.ols, cov_type="cluster", cov_kwds={"groups": frame.shop.cat.codes})
        yield feature("clustered errors", clustered, covariance={"type": "cluster", "column": "shop"})
        yield feature(
            "precision weights",
            lambda: sm.WLS(frame.y, sm.add_constant(frame[X]), frame.lot).fit(),
            weights={"column": "lot"},
        )
        yield feature(
            "frequency weights",
            lambda: sm.GLM(frame.y, sm.add_constant(frame[X]), freq_weights=frame["count"]).fit(),
            weights={"column": "count", "kind": "frequency"},
        )

    def terms(self) -> Iterator[Feature]:
        def formula(label: str, terms: list[str], right: str, target: str = "y", left: str = "y") -> Feature:
            def theirs() -> float:
                result = smf.ols(f"{left} ~ {' + '.join(X)} + {right}", self.frame).fit()
                return result.ssr / result.nobs

            return Feature(label, self.fit([*X, *terms], target), self.mse, STATSMODELS, theirs)

        yield formula("log and sqrt terms", ["log(lot)", "sqrt(count)"], "np.log(lot) + np.sqrt(count)")
        yield formula("product terms", ["x1:x2", "lot:city"], "x1:x2 + lot:city")
        yield formula("a date", ["sold"], "I((sold - sold.min()).dt.days)")
        yield formula("a transformed target", ["lot"], "lot", "log(price)", "np.log(price)")
        yield formula("a category of 20 levels", ["city"], "city")

        one_hot = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
        theirs = partial(self.trained_mse, one_hot, linear_model.LinearRegression(), columns=[*X, "shop"])
        label = f"a category of {self.frame.shop.nunique():,} levels"
        yield Feature(label, self.fit([*X, "shop"]), self.mse, SKLEARN, theirs, 1e-4)

        powers = make_column_transformer((PolynomialFeatures(4, include_bias=False), ["x1"]), remainder="passthrough")
        theirs = partial(self.trained_mse, powers, least_squares())
        yield Feature("a polynomial", self.fit(["poly(x1, 4)", *X[1:]]), self.mse, SKLEARN, theirs)

        def by_qr() -> float:
            design = np.c_[np.vander(self.frame.lot, 11), self.frame[X]]
            return sm.OLS(self.frame.y, design).fit(method="qr").ssr / len(design)

        def precise_mse(model: str) -> float:
            assert self.server.call("GET", f"/models/{model}").json()["training"]["precision"] == "double-double"
            return self.mse(model)

        yield Feature("degree 10, in double-double", self.fit([*X, "poly(lot, 10)"]), precise_mse, STATSMODELS, by_qr)

    def missing_values(self) -> Iterator[Feature]:
        columns = [*X[:-1], "gappy"]

        def dropping() -> Any:
            return sm.OLS(self.frame.y, sm.add_constant(self.frame[columns]), missing="drop").fit().params

        yield Feature("rows dropped", self.fit(columns), partial(coefficients, self.server), STATSMODELS, dropping)
        imputing = partial(self.trained_mse, SimpleImputer(), least_squares(), columns=columns)
        yield Feature("values imputed", self.fit(columns, missing="impute"), self.mse, SKLEARN, imputing)

    def solvers(self) -> Iterator[Feature]:
        """The sides stop at their own tolerances and draw their own folds, so they agree less closely here."""
        ridge, descent = linear_model.Ridge(0.1 * len(self.frame)), {"solver": {"method": "gd"}}
        ridge_cv = linear_model.RidgeCV(np.geomspace(1e-3, 1e6, 100))
        cases = {
            "ridge": (ridge, {"penalty": {"alpha": 0.1}}),
            "ridge by descent": (ridge, {"penalty": {"alpha": 0.1}, **descent}),
            "ridge, alpha by validation": (ridge_cv, {"penalty": {"alpha": "cv"}}),
            "lasso": (linear_model.Lasso(0.1), {"penalty": {"alpha": 0.1, "l1_ratio": 1}}),
            "lasso by descent": (linear_model.Lasso(0.1), {"penalty": {"alpha": 0.1, "l1_ratio": 1}, **descent}),
            "lasso, alpha by validation": (linear_model.LassoCV(), {"penalty": {"alpha": "cv", "l1_ratio": 1}}),
            "elastic net": (linear_model.ElasticNet(0.1), {"penalty": {"alpha": 0.1, "l1_ratio": 0.5}}),
            "descent with no settings": (linear_model.Ridge(0, solver="sparse_cg"), descent),
        }
        for label, (estimator, request) in cases.items():
            theirs = partial(self.trained_mse, StandardScaler(), estimator)
            yield Feature(label, self.fit(**request), self.mse, SKLEARN, theirs, 0.01)

    def validation(self) -> Iterator[Feature]:
        frame, other = self.frame, self.frame[[*X, "y"]].iloc[::5].reset_index(drop=True)

        def scored(train: pd.DataFrame, test: pd.DataFrame) -> float:
            return mean_squared_error(test.y, least_squares().fit(train[X], train.y).predict(test[X]))

        def pooled(folds: Any) -> float:
            least_squares().fit(frame[X], frame.y)
            return mean_squared_error(frame.y, cross_val_predict(least_squares(), frame[X], frame.y, cv=folds))

        def held_out() -> float:
            return scored(*train_test_split(frame[[*X, "y"]], test_size=0.2, random_state=0))

        chance = 15 / np.sqrt(len(frame))  # how far the scores of two random splits may lie apart
        cases = {
            "a hold-out": ({"fraction": 0.2}, held_out, chance),
            "a second dataset": ({"dataset": self.server.upload(other)}, partial(scored, frame, other), 1e-7),
            "5 folds": ({"folds": 5}, partial(pooled, 5), chance),
            "a fold column": ({"fold_column": "fold"}, partial(pooled, PredefinedSplit(frame.fold)), 1e-7),
        }
        for label, (validation, theirs, tolerance) in cases.items():
            yield Feature(
                f"validation by {label}", self.fit(validation=validation), self.mse, SKLEARN, theirs, tolerance
            )

    def assessment(self) -> Iterator[Feature]:
        path = f"/models/{self.fit()()}"
        result = self.ols()

        def diagnose() -> float:
            design = result.model.exog
            for column in range(1, design.shape[1]):
                outliers_influence.variance_inflation_factor(design, column)
            diagnostic.het_breuschpagan(result.resid, design)
            stattools.jarque_bera(result.resid)
            influence = result.get_influence()
            _ = influence.cooks_distance, influence.resid_press
            return stattools.durbin_watson(result.resid)

        ours = partial(self.server.call, "GET", f"{path}/diagnostics")
        yield Feature("diagnostics", ours, lambda answer: answer.json()["durbin_watson"], STATSMODELS, diagnose)


def compare(server: Server, n_rows: int, given: Namespace) -> Iterator[Ratio]:
    bench = Bench(server, n_rows)
    groups = (bench.inference, bench.terms, bench.missing_values, bench.solvers, bench.validation)
    for feature in chain.from_iterable(group() for group in (*groups, bench.assessment)):
        if picked(given, feature.label):
            check_same(feature.label, feature.read(feature.ours()), feature.theirs(), feature.tolerance)
            measures = {
                "ours": lambda work=feature.ours: 1000 * rested_seconds(work),
                "theirs": lambda work=feature.theirs: 1000 * rested_seconds(work),
            }
            target = 1 if n_rows >= LARGE else None
            yield Ratio(feature.label, feature.peer, " ms", **interleaved(measures, given.repeats), target=target)


def without_peers(server: Server, given: Namespace) -> Iterator[list[str]]:
    def row(label: str, work: Callable[[], object]) -> list[str]:
        work()
        return [label, spread([1000 * seconds(work) for _ in range(given.repeats)], " ms")]

    def list_models(query: dict[str, str]) -> None:
        while cursor := server.call("GET", "/models", params=query).json()["next"]:
            query = {"cursor": cursor}

    small_fit, n_models = partial(server.fit, dataset=synthetic(server, 50, 3), target="y"), scaled(given, 10_000)
    if picked(given, label := "a fit of 50 rows"):
        yield row(label, small_fit)
    if picked(given, label := f"listing {n_models:,} models"):
        for _ in range(n_models):
            small_fit()
        yield row(f"{label}, the first page", partial(server.call, "GET", "/models"))
        yield row(f"{label}, every page", partial(list_models, {}))


if __name__ == "__main__":
    parser = options(__doc__, repeats=3)
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000, LARGE], help="the sizes of table")
    arguments = parser.parse_args()
    for size in arguments.rows:
        with serve() as service:
            print_ratios(f"Features at {size:,} rows", compare(service, size, arguments))
    with serve() as service:
        print_table("Without a peer", ["work", "median (least–greatest)"], without_peers(service, arguments))
