from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.solvers.penalized import ElasticNet, choose_alpha, solve_penalized
from fitline.regression.solvers.penalized.objective import Quadratic
from fitline.regression.solvers.penalized.path import AlphaPath
from tests.regression.solving import Sample, correlated, polynomial

each_penalty = pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
each_scaling = pytest.mark.parametrize("standardize", [True, False])


def carry_on():
    pass


def solve(sample, penalty, intercept=True):
    return solve_penalized(sample.stats, intercept, penalty, carry_on)


def assert_minimises(sample, penalty, intercept=True):
    fitted = solve(sample, penalty, intercept)
    best = sample.minimiser(intercept, penalty, np.sign(fitted.slopes))
    assert_allclose(fitted.slopes, best.slopes, rtol=1e-9)
    assert fitted.intercept == pytest.approx(best.intercept, rel=1e-9, abs=1e-15 * np.abs(best.slopes).sum())
    return fitted


def folds_of(sample, k=5):
    fold = np.arange(len(sample.y)) % k
    return [(sample.part(fold != index), sample.part(fold == index)) for index in range(k)]


def choose(sample, folds, l1_ratio, standardize=True):
    pairs = ((training.stats, held_out.stats) for training, held_out in folds)
    return choose_alpha(sample.stats, pairs, True, l1_ratio, standardize, carry_on).best


def alphas_of(sample, l1_ratio, standardize=True):
    return AlphaPath.of(Quadratic.of(sample.stats, True, standardize), l1_ratio).alphas


def predictions(sample, fitted):
    intercept, *slopes = sample.coefficients(fitted)
    return intercept + sample.x @ slopes


def pooled_error(folds, penalty):
    squares = [(held_out.y - predictions(held_out, solve(training, penalty))) ** 2 for training, held_out in folds]
    weights = [1 if held_out.weights is None else held_out.weights for _, held_out in folds]
    return sum(np.sum(square * weight) for square, weight in zip(squares, weights, strict=True))


@each_scaling
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.05, 0.5, 1.0])
def test_agrees_with_scikit_learn(l1_ratio, intercept, standardize):
    sample = correlated(0, weighted=True, units=np.array([1, 10, 0.1, 3, 1]))
    scales = np.sqrt(np.cov(sample.x.T, aweights=sample.weights, ddof=0).diagonal()) if standardize else 1
    peer = linear_model.ElasticNet(0.2, l1_ratio=l1_ratio, fit_intercept=intercept, tol=1e-14, max_iter=100_000)
    peer.fit(sample.x / scales, sample.y, sample_weight=sample.weights)
    fitted = solve(sample, ElasticNet(0.2, l1_ratio, standardize), intercept)
    assert_allclose(sample.coefficients(fitted), [peer.intercept_, *peer.coef_ / scales], rtol=1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_reach_the_exact_minimiser(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([4, 12, 40]), rng.integers(1, 16)
    correlation, units = rng.choice([0, 0.9, 1 - 1e-8]), 10 ** rng.uniform(-4, 4, p)
    sample = correlated(seed, n, p, correlation, weighted=seed % 2, units=units)
    penalty = ElasticNet(10 ** rng.uniform(-9, 1), rng.choice([0, 0.3, 1, 1]), rng.random() < 0.5)
    assert_minimises(sample, penalty, intercept=rng.random() < 0.7)


@each_penalty
@pytest.mark.parametrize("alpha", [1e-2, 1e-8, 1e-13, 1e-20])
@pytest.mark.parametrize("powers", [(1990, 2020, 4), (0, 1, 12)])
def test_raw_polynomials_keep_their_digits(powers, alpha, l1_ratio):
    assert_minimises(polynomial(*powers), ElasticNet(alpha, l1_ratio, True))


@each_penalty
@pytest.mark.parametrize("unit", [1e-160, 1e160])
def test_a_standardised_fit_ignores_the_units_of_columns(unit, l1_ratio):
    plain, extreme, penalty = correlated(1), correlated(1, units=unit), ElasticNet(0.1, l1_ratio, True)
    assert_allclose(predictions(extreme, solve(extreme, penalty)), predictions(plain, solve(plain, penalty)))
    assert choose(extreme, folds_of(extreme), l1_ratio) == pytest.approx(choose(plain, folds_of(plain), l1_ratio))


@each_penalty
@pytest.mark.parametrize("target_unit", [1e-160, 1, 1e160])
def test_extreme_units_overflow_nothing(target_unit, l1_ratio):
    sample = correlated(2, units=np.array([1e160, 1e-100, 1, 1e20, 1e-20]), target_unit=target_unit)
    assert_minimises(sample, ElasticNet(0.1, l1_ratio, False))
    assert 0 < choose(sample, folds_of(sample), l1_ratio, standardize=False) < np.inf


def test_a_column_too_small_to_resist_its_penalty_gets_zero():
    sample = correlated(2, p=2, units=np.array([1e-160, 1]))
    assert solve(sample, ElasticNet(0.1, 0, False)).slopes[0] == 0


@pytest.mark.parametrize("float64_moments", [False, True])
def test_the_lasso_keeps_the_first_of_duplicate_columns_and_ridge_shares(float64_moments):
    plain = correlated(3, p=2)
    sample = Sample(np.column_stack([plain.x, plain.x]), plain.y)
    if float64_moments:
        sample.stats = replace(sample.stats, covariance=DoubleDouble.of(sample.stats.covariance.high))
    lasso = ElasticNet(0.01, 1, True)
    assert_allclose(solve(sample, lasso).slopes, [*solve(plain, lasso).slopes, 0, 0], rtol=1e-12)
    halves = solve(plain, ElasticNet(0.05, 0, True)).slopes / 2
    assert_allclose(solve(sample, ElasticNet(0.1, 0, True)).slopes, [*halves, *halves], rtol=1e-12)


@each_penalty
def test_a_constant_column_gets_zero_or_stands_in_for_the_intercept(l1_ratio):
    plain, penalty = correlated(4), ElasticNet(0.1, l1_ratio, True)
    sample = Sample(np.column_stack([np.full((60, 2), 4.0), plain.x]), plain.y)
    intercept, *slopes = plain.coefficients(solve(plain, penalty))
    assert_allclose(sample.coefficients(solve(sample, penalty)), [intercept, 0, 0, *slopes])
    assert_allclose(sample.coefficients(solve(sample, penalty, intercept=False)), [0, intercept / 4, 0, *slopes])


@each_penalty
@pytest.mark.parametrize(("p", "y"), [(0, np.arange(10.0)), (3, np.full(10, 4.5))])
def test_with_nothing_to_learn_the_model_is_the_mean(p, y, l1_ratio):
    sample = Sample(np.random.default_rng(0).normal(size=(10, p)), y)
    alpha = choose(sample, folds_of(sample), l1_ratio)
    assert sample.coefficients(solve(sample, ElasticNet(alpha, l1_ratio, True))).tolist() == [4.5, *[0] * p]


PATH_SAMPLES = {
    "correlated": lambda: correlated(5, weighted=True, correlation=0.99),
    "mixed units": lambda: correlated(6, units=np.array([1e9, 1e-6, 1, 1e3, 1])),
    "wide": lambda: correlated(7, n=15, p=25),
    "very wide": lambda: correlated(7, n=10, p=80),
    "close fit": lambda: correlated(8, noise=1e-4),
    "years": lambda: polynomial(1990, 2020, 4),
}


@each_scaling
@pytest.mark.parametrize("l1_ratio", [0, 1e-9, 0.5, 1])
@pytest.mark.parametrize("name", PATH_SAMPLES)
def test_the_path_runs_from_all_but_empty_to_all_but_unpenalised(name, l1_ratio, standardize):
    sample = PATH_SAMPLES[name]()
    alphas = alphas_of(sample, l1_ratio, standardize)
    assert len(alphas) == 100
    assert_allclose(alphas[1:] / alphas[:-1], alphas[1] / alphas[0])
    first, last = (predictions(sample, solve(sample, ElasticNet(a, l1_ratio, standardize))) for a in alphas[[0, -1]])
    unpenalised = sample.y if "wide" in name else predictions(sample, sample.minimiser())
    assert first.std() < 2e-3 * sample.y.std()
    assert np.std(last - unpenalised) < 2e-3 * sample.y.std()


@each_penalty
@pytest.mark.parametrize(
    ("name", "standardize"), [("correlated", True), ("mixed units", False), ("wide", True), ("years", True)]
)
def test_the_chosen_alpha_has_the_least_pooled_error(name, standardize, l1_ratio):
    sample = PATH_SAMPLES[name]()
    folds, alphas = folds_of(sample, 3), alphas_of(sample, l1_ratio, standardize)
    chosen = choose(sample, folds, l1_ratio, standardize)
    index = alphas.tolist().index(chosen)
    rivals = [*alphas[::11], *alphas[max(index - 2, 0) : index + 3]]
    errors = {alpha: pooled_error(folds, ElasticNet(alpha, l1_ratio, standardize)) for alpha in rivals}
    assert errors[chosen] <= min(errors.values()) * (1 + 1e-5)


def test_the_lasso_chooses_the_alpha_that_scikit_learn_does():
    sample = correlated(9, n=100, p=12, noise=2)
    splits = [(np.arange(100) % 5 != fold, np.arange(100) % 5 == fold) for fold in range(5)]
    peer = linear_model.LassoCV(alphas=alphas_of(sample, 1, False), cv=splits, tol=1e-10, max_iter=100_000)
    assert choose(sample, folds_of(sample), 1, standardize=False) == peer.fit(sample.x, sample.y).alpha_


@each_penalty
def test_a_tick_that_raises_stops_the_work(l1_ratio):
    def stop():
        raise InterruptedError

    stats = correlated(0).stats
    with pytest.raises(InterruptedError):
        solve_penalized(stats, True, ElasticNet(0.1, l1_ratio, True), stop)
    with pytest.raises(InterruptedError):
        choose_alpha(stats, [(stats, stats)], True, l1_ratio, True, stop)
