"""Each kind of term, and `where`, through HTTP beside statsmodels' formulas; then single predictions from such terms.

statsmodels has its rows in a DataFrame, and fitline in a stored dataset.
"""

import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
import pandas as pd
import statsmodels.formula.api as smf

from benchmarks.data import as_table, linear, metrics
from benchmarks.harness import Server, interleaved, options, picked, rested_seconds, scaled, serve
from benchmarks.load import Request, drive
from benchmarks.ratios import PER_SECOND, Ratio, check_same, print_ratios

SMALL, LARGE = 1_000, 1_000_000
X = "x1 + x2 + x3"
ZONE = "Europe/Oslo"


class Case(NamedTuple):
    """The terms beside X, as each side writes them. Beyond 100,000 rows, fitline's knots come from a sample."""

    label: str
    ours: str
    theirs: str
    where: str | None = None
    timezone: str | None = None
    tolerance: float = 1e-8


CASES = [
    Case("expressions", "I(x4 / lot) + log(lot / rooms) + I(x5 > 0)", "I(x4 / lot) + np.log(lot / rooms) + I(x5 > 0)"),
    Case("ns", "ns(x4, 5)", "cr(x4, knots=inner_knots(x4, 5), constraints='center')", tolerance=1e-4),
    Case("fourier", "fourier(sold, 365.25, 3)", "waves(sold, 365.25, 3)"),
    Case("quarter", "quarter(sold)", "C(sold.dt.quarter)"),
    Case("month", "month(sold)", "C(sold.dt.month)"),
    Case("weekday", "weekday(sold)", "C(sold.dt.weekday)"),
    Case("hour, in a time zone", "hour(sold)", "C(local(sold).hour)", timezone=ZONE),
    Case("a reference level", "C(city, ref='city 07')", "C(city, Treatment('city 07'))"),
    Case("pooled levels", "C(shop, min=LEAST)", "C(pooled(shop, LEAST))"),
    Case("where", "x4", "x4", where="lot > 3 and city != 'city 07'"),
]


def inner_knots(x: pd.Series, df: int) -> np.ndarray:
    return np.quantile(x, np.arange(1, df) / df)


def waves(dates: pd.Series, period: float, harmonics: int) -> np.ndarray:
    days = ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    angles = np.outer(days, 2 * np.pi * np.arange(1, harmonics + 1) / period)
    return np.hstack([np.sin(angles), np.cos(angles)])


def local(dates: pd.Series) -> pd.DatetimeIndex:
    return dates.dt.tz_localize("UTC").dt.tz_convert(ZONE).dt


def pooled(levels: pd.Series, least: int) -> pd.Series:
    counts = levels.value_counts()
    return levels.cat.set_categories([*counts.index[counts >= least], "(other)"]).fillna("(other)")


def make_frame(n_rows: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    return (
        as_table(*linear(n_rows, 10))
        .to_pandas()
        .assign(
            lot=random.uniform(1, 9, n_rows),
            rooms=random.integers(1, 7, n_rows),
            city=pd.Categorical(random.integers(0, 20, n_rows)).rename_categories("city {:02}".format),
            shop=pd.Categorical(random.zipf(1.5, n_rows) % 2000).rename_categories("shop {:04}".format),
            sold=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 2000 * 1440, n_rows), "min"),
        )
    )


def fit_ratios(server: Server, given: Namespace, n_rows: int, target: float | None) -> Iterator[Ratio]:
    frame = make_frame(n_rows)
    dataset = server.upload(frame)
    least = str(max(n_rows // 100, 2))
    for case in (case for case in CASES if picked(given, case.label)):
        request = {"formula": f"y ~ {X} + {case.ours}".replace("LEAST", least), "where": case.where}
        ours = partial(server.fit, dataset=dataset, timezone=case.timezone, **request)
        theirs = partial(peer_mse, f"y ~ {X} + {case.theirs}".replace("LEAST", least), frame, case.where)
        check_same(case.label, metrics(server, ours())["train"]["mse"], theirs(), case.tolerance)
        taken = interleaved({side: partial(milliseconds, side) for side in (ours, theirs)}, given.repeats)
        yield Ratio(f"{case.label}, {n_rows:,} rows", "statsmodels", " ms", *taken.values(), target)


def peer_mse(formula: str, frame: pd.DataFrame, where: str | None) -> float:
    """With standard errors, which fitline gives too."""
    fitted = smf.ols(formula, frame.query(where) if where else frame).fit()
    assert np.isfinite(fitted.bse).all()
    return fitted.ssr / fitted.nobs


def milliseconds(work: partial) -> float:
    return 1000 * rested_seconds(work)


def prediction_ratio(server: Server, given: Namespace) -> Ratio:
    frame = make_frame(10 * SMALL)
    dataset = server.upload(frame)
    numbers = [f"x{number}" for number in range(1, 11)]
    row = frame.iloc[0].to_dict() | {"sold": frame.sold[0].date().isoformat()}
    sides = {
        "terms": (["ns(x1, 4)", "month(sold)", "city", "C(shop, min=100)"], ["x1", "sold", "city", "shop"]),
        "plain": (numbers, numbers),
    }
    rates = {}
    for side, (features, inputs) in sides.items():
        model = server.fit(dataset=dataset, target="y", features=features)
        request = Request(f"/models/{model}/predict", orjson.dumps({"rows": [{name: row[name] for name in inputs}]}))
        among_all = Request(request.path, frame[inputs].to_csv(index=False).encode(), "text/csv").send(server)
        check_same(side, request.send(server).json()["predictions"], float(among_all.text.split()[1]))
        rates[side] = partial(rate, server, request)
    taken = interleaved(rates, given.repeats)
    return Ratio("1 row: a spline, a month, two categories", "10 plain numbers", PER_SECOND, *taken.values(), 0.5)


def rate(server: Server, request: Request) -> float:
    return drive(server, request, lambda: time.sleep(2)).faultless().per_second


if __name__ == "__main__":
    given = options(__doc__, repeats=3).parse_args()
    with serve() as server:
        print_ratios("Terms, on a small table", fit_ratios(server, given, SMALL, None))
        print_ratios("Terms, on a large table", fit_ratios(server, given, scaled(given, LARGE), 3))
        if picked(given, "predict"):
            print_ratios("Single predictions", [prediction_ratio(server, given)])
