"""The library, from a DataFrame to a model and on to predictions, beside statsmodels and scikit-learn."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import fitline
from benchmarks.data import as_table, linear
from benchmarks.harness import interleaved, options, picked, rested_seconds, scaled
from benchmarks.ratios import Ratio, check_same, print_ratios

FORMULAS = "statsmodels' formula interface"
REGRESSION = "scikit-learn `LinearRegression`"


def our_errors(frame: pd.DataFrame) -> list[float | None]:
    rows = fitline.fit(frame, "y", progress=False).coefficients
    return [row.estimate for row in rows] + [row.std_error for row in rows]


def formula_fit(frame: pd.DataFrame) -> Any:
    return smf.ols("y ~ " + " + ".join(frame.columns.drop("y")), frame).fit()


def their_errors(frame: pd.DataFrame) -> np.ndarray:
    result = formula_fit(frame)
    return np.r_[result.params, result.bse]


def compared(
    label: str, peer: str, ours: Callable[[], Any], theirs: Callable[[], Any], calls: int, given: Namespace
) -> dict[str, list[float]]:
    """Milliseconds a call. Short calls are timed several at once."""
    check_same(f"{label}, beside {peer}", ours(), theirs())

    def milliseconds(work: Callable[[], Any]) -> float:
        return 1000 * rested_seconds(lambda: [work() for _ in range(calls)]) / calls

    return interleaved({"ours": partial(milliseconds, ours), "theirs": partial(milliseconds, theirs)}, given.repeats)


def on_one_table(n_rows: int, n_features: int, calls: int, given: Namespace) -> Iterator[Ratio]:
    frame = as_table(*linear(n_rows, n_features)).to_pandas()
    inputs = frame.drop(columns="y")
    if picked(given, label := f"library: a fit with its errors, {n_rows:,} × {n_features}"):
        times = compared(label, FORMULAS, partial(our_errors, frame), partial(their_errors, frame), calls, given)
        yield Ratio(label, FORMULAS, " ms", **times, target=1)
    if picked(given, label := f"library: predictions, {n_rows:,} × {n_features}"):
        ours = partial(fitline.fit(frame, "y", progress=False).predict, inputs)
        for peer, model in {
            FORMULAS: formula_fit(frame),
            REGRESSION: LinearRegression().fit(inputs, frame["y"]),
        }.items():
            yield Ratio(label, peer, " ms", **compared(label, peer, ours, partial(model.predict, inputs), calls, given))


def ratios(given: Namespace) -> Iterator[Ratio]:
    yield from on_one_table(1_000, 10, 50, given)
    yield from on_one_table(scaled(given, 1_000_000), 20, 1, given)


if __name__ == "__main__":
    print_ratios("The library", ratios(options(__doc__).parse_args()))
