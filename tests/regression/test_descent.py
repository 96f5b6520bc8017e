import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fitline.errors import InvalidError
from fitline.regression.linalg.mean_covariance import Coefficients
from fitline.regression.solvers.descent import DescentProblem, DescentSettings, batches, descend, monitor
from fitline.regression.solvers.penalized import ElasticNet, solve_penalized
from tests.regression.solving import Sample, correlated, polynomial

UNSET = dict.fromkeys(["learning_rate", "momentum", "betas", "eps", "weight_decay", "batch_size", "tolerance"])
ADAM = {"betas": (0.9, 0.999), "eps": 1e-8}
DEFAULTS = {
    "auto": {"epochs": None},
    "sgd": {"epochs": 1000, "momentum": 0.0, "weight_decay": 0.0},
    "adam": {"epochs": 1000, "weight_decay": 0.0, **ADAM},
    "adamw": {"epochs": 1000, "weight_decay": 0.01, **ADAM},
}


def settings_of(optimizer="auto", **given):
    common = {"shuffle": True, "init": "zeros", "standardize": True, "seed": 0}
    return DescentSettings(optimizer=optimizer, **UNSET | common | DEFAULTS[optimizer] | given)


def problem_of(sample, intercept=True, penalty=None):
    best = solve_penalized(sample.stats, intercept, penalty, lambda: None) if penalty else sample.minimiser(intercept)
    return DescentProblem(sample.stats, intercept, penalty, best, None, sample.rows, len(sample.y), 10_000_000)


def run(problem, optimizer="auto", **given):
    return descend(problem, settings_of(optimizer, **given), lambda *_: None)


def assert_arrives(problem, optimizer="auto", **given):
    result = run(problem, optimizer, **given)
    assert result.converged
    assert_allclose(result.coefficients.slopes, problem.minimiser.slopes, rtol=1e-6)
    assert result.coefficients.intercept == pytest.approx(problem.minimiser.intercept, rel=1e-6)
    return result


def plainly(sample, settings, intercept=True, ridge=0.0):
    """The algorithms of torch.optim's documentation, on unshuffled rows. Gives coefficients, and losses by epoch."""
    n, x, y = len(sample.y), sample.x, sample.y
    weights = np.ones(n) if sample.weights is None else sample.weights / sample.weights.mean()
    table, centre, scale = np.column_stack([x, y]), np.zeros(x.shape[1] + 1), np.ones(x.shape[1] + 1)
    if settings.standardize:
        centre = weights @ table / n * intercept
        scale = np.sqrt(weights @ (table - centre) ** 2 / n)
    design, target = (
        np.column_stack([np.full(n, intercept), (x - centre[:-1]) / scale[:-1]]),
        (y - centre[-1]) / scale[-1],
    )
    theta, first, second = np.zeros((3, design.shape[1]))
    size, rate, step, losses = settings.batch_size or n, settings.learning_rate, 0, []
    for _ in range(settings.epochs):
        for rows in (slice(start, start + size) for start in range(0, n, size)):
            step += 1
            gradient = -2 * design[rows].T @ (weights[rows] * (target[rows] - design[rows] @ theta)) / len(y[rows])
            if settings.standardize and size == n:
                # Zero but for rounding, which Adam would magnify.
                gradient[0] = 0
            gradient[1:] += 2 * ridge * theta[1:] / scale[:-1] ** 2
            if settings.optimizer == "adamw":
                theta = theta * (1 - rate * settings.weight_decay)
            else:
                gradient += settings.weight_decay * theta
            if settings.optimizer == "sgd":
                first = settings.momentum * first + gradient
                theta = theta - rate * first
            else:
                beta1, beta2 = settings.betas
                first, second = beta1 * first + (1 - beta1) * gradient, beta2 * second + (1 - beta2) * gradient**2
                theta = theta - rate * first / (1 - beta1**step) / (np.sqrt(second / (1 - beta2**step)) + settings.eps)
        losses.append(weights @ (target - design @ theta) ** 2 / n * scale[-1] ** 2)
    slopes = theta[1:] * scale[-1] / scale[:-1]
    return [theta[0] * scale[-1] + centre[-1] - centre[:-1] @ slopes, *slopes], losses


RULES = [
    {"optimizer": "sgd", "learning_rate": 0.01},
    {"optimizer": "sgd", "learning_rate": 0.005, "momentum": 0.9, "weight_decay": 0.1},
    {"optimizer": "adam", "learning_rate": 0.05, "weight_decay": 0.1, "betas": (0.5, 0.9)},
    {"optimizer": "adamw", "learning_rate": 0.05, "weight_decay": 0.2, "eps": 1e-3},
]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("batch_size", [None, 1, 7])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("intercept", "weighted", "ridge"), [(True, False, 0), (False, False, 0), (True, True, 0.3)])
def test_optimizers_step_as_their_algorithms_say(rule, batch_size, standardize, intercept, weighted, ridge):
    sample = correlated(0, n=30, p=3, weighted=weighted, units=np.array([1, 2, 0.1]))
    settings = settings_of(
        **rule, batch_size=batch_size, standardize=standardize, shuffle=False, epochs=15, tolerance=0
    )
    problem = problem_of(sample, intercept, ElasticNet(ridge, 0, False) if ridge else None)
    result = descend(problem, settings, lambda *_: None)
    coefficients, losses = plainly(sample, settings, intercept, ridge)
    assert_allclose(sample.coefficients(result.coefficients), coefficients, rtol=1e-9)
    assert_allclose(result.curves["train_loss"][1:], losses, rtol=1e-9)


# The intercept and slopes that PyTorch 2.13 reaches in float64 under each of RULES.
TORCH = [
    [0.4396853822631796, 2.096001079482139, -0.11089976884847623],
    [0.5491664015233366, 2.1904875969080395, -0.27084480555150753],
    [0.9689266756947743, 1.703278166223222, 0.06256819820683751],
    [0.9221326178468221, 0.9995713954665065, 0.49114223515374766],
]


@pytest.mark.parametrize(("rule", "expected"), list(zip(RULES, TORCH, strict=True)))
def test_optimizers_step_as_pytorch_does(rule, expected):
    sample = Sample(np.array([[1.0, 4], [2, 1], [3, 5], [4, 2], [5, 7]]), np.array([2.0, 5, 5, 9, 10]))
    result = run(problem_of(sample), **rule, batch_size=2, shuffle=False, standardize=False, epochs=25, tolerance=0)
    assert_allclose(sample.coefficients(result.coefficients), expected, rtol=1e-11)


HARD = {
    "unscaled": lambda: correlated(1, correlation=0.999, units=np.array([1e6, 1, 1e-5, 1e3, 1]), weighted=True),
    "extreme units": lambda: correlated(2, units=np.array([1e160, 1, 1e-160, 1, 1])),
    "tiny target": lambda: correlated(3, target_unit=1e-160),
    "cubic in years": lambda: polynomial(1990, 2020, 3),
    "quartic in years": lambda: polynomial(2000, 2020, 4),
    "degree 10": lambda: polynomial(0, 1, 10),
    "timestamps": lambda: polynomial(1.7e12, 1.7e12 + 1e3, 1),
    "perfect fit": lambda: correlated(4, p=2, noise=0),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("intercept", [True, False])
def test_auto_reaches_the_minimiser_however_it_starts(name, intercept):
    problem = problem_of(HARD[name](), intercept)
    assert_arrives(problem)
    assert_arrives(problem, init="uniform", standardize=False)
    assert_arrives(problem, init="kaiming_uniform", batch_size=8)
    assert_arrives(problem, batch_size=1, shuffle=False)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("standardize", [True, False])
def test_auto_reaches_a_penalised_minimiser_and_its_zeros(l1_ratio, batch_size, standardize):
    for sample in (correlated(5, n=10, p=20), HARD["unscaled"](), HARD["extreme units"](), HARD["quartic in years"]()):
        problem = problem_of(sample, penalty=ElasticNet(0.01, l1_ratio, standardize))
        result = run(problem, batch_size=batch_size, init="uniform")
        assert result.converged
        assert_allclose(result.coefficients.slopes, problem.minimiser.slopes, rtol=1e-6, atol=1e-9)
        assert_array_equal(result.coefficients.slopes == 0, problem.minimiser.slopes == 0)


@pytest.mark.parametrize("seed", range(5))
def test_any_of_a_lassos_many_minimisers_counts_as_converged(seed):
    plain = correlated(6, p=2)
    sample = Sample(np.column_stack([plain.x, 3 * plain.x, np.ones(60)]), plain.y)
    assert run(problem_of(sample, penalty=ElasticNet(0.1, 1, True)), init="uniform", seed=seed).converged


def test_mini_batches_alone_bring_auto_to_the_minimiser_of_an_easy_problem():
    result = assert_arrives(problem_of(correlated(7, n=500, correlation=0)), batch_size=10)
    assert 1 < result.epochs < 30


@pytest.mark.parametrize("optimizer", DEFAULTS)
def test_the_minimiser_never_steers_a_step(optimizer):
    problem = problem_of(HARD["cubic in years"]())
    misled = replace(problem, minimiser=Coefficients(1.0, np.ones(3)))
    honest, other = (run(each, optimizer, epochs=50, tolerance=0) for each in (problem, misled))
    assert_array_equal(honest.coefficients.slopes, other.coefficients.slopes)
    assert not other.converged


def test_auto_never_raises_the_loss():
    losses = run(problem_of(HARD["degree 10"]()), init="uniform").curves["train_loss"]
    assert len(losses) > 10
    assert (np.diff(losses) <= 1e-9 * losses[1:]).all()


def test_auto_fails_only_if_it_was_left_to_choose_the_epochs():
    problem = problem_of(HARD["degree 10"]())
    assert not run(problem, epochs=3).converged
    with pytest.raises(InvalidError) as error:
        run(replace(problem, max_epochs=3))
    assert error.value.code == "not_converged"


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_tolerance_stops_a_run_but_does_not_decide_what_converged_means(optimizer):
    problem = problem_of(correlated(8, p=12, correlation=0.1))
    loose, default = run(problem, optimizer, tolerance=0.01), assert_arrives(problem, optimizer)
    assert not loose.converged
    assert loose.epochs < default.epochs < 900
    assert assert_arrives(problem, optimizer, tolerance=0, epochs=900).epochs == 900


def test_a_flat_loss_far_from_the_minimiser_is_not_convergence():
    result = run(problem_of(HARD["cubic in years"]()), "sgd")
    assert result.curves["train_loss"][-1] == pytest.approx(result.curves["train_loss"][-2], rel=1e-6)
    assert (result.converged, result.epochs) == (False, 1000)


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_the_slight_coefficients_of_a_close_fit_converge_too(optimizer):
    assert_arrives(problem_of(correlated(8, p=12, correlation=0.1, noise=1e-4)), optimizer)


def test_auto_does_not_fail_for_being_more_exact_than_the_closed_form():
    problem = problem_of(correlated(8, noise=1e-5))
    rounded = replace(problem.minimiser, slopes=problem.minimiser.slopes + 1e-10)
    assert run(replace(problem, minimiser=rounded)).converged


def test_weight_decay_settles_away_from_the_minimiser():
    assert not run(problem_of(correlated(8, correlation=0)), "sgd", weight_decay=0.01).converged


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_ridge_penalty_works_with_the_fixed_rules(optimizer):
    plain = correlated(9, units=np.array([1e6, 1, 1e-5, 1e3, 1]))
    sample = Sample(np.column_stack([plain.x, np.full(60, 7.0)]), plain.y)
    assert_arrives(problem_of(sample, penalty=ElasticNet(0.5, 0, True)), optimizer, init="uniform")


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
@pytest.mark.parametrize("batch_size", [None, 5])
@pytest.mark.parametrize(("p", "y"), [(0, np.arange(10.0)), (2, np.full(10, 4.5))])
def test_with_nothing_to_learn_the_model_is_the_mean(p, y, batch_size, optimizer):
    sample = Sample(np.random.default_rng(0).normal(size=(10, p)), y)
    result = run(problem_of(sample), optimizer, batch_size=batch_size, init="uniform")
    noisy = optimizer == "sgd" and batch_size and not p
    assert_allclose(sample.coefficients(result.coefficients), [4.5, *[0] * p], atol=2 if noisy else 1e-7)


@pytest.mark.parametrize("rule", [{"optimizer": "sgd"}, {"optimizer": "sgd", "momentum": 0.95}, {"optimizer": "adamw"}])
@pytest.mark.parametrize("batch_size", [None, 1, 59])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_chosen_learning_rate_is_stable(rule, batch_size, standardize):
    rng = np.random.default_rng(10)
    x = rng.standard_cauchy((60, 3)) * [1e3, 1, 10]
    sample = Sample(x, x @ [1, 1e3, -50] + rng.normal(size=60), rng.lognormal(size=60))
    losses = run(problem_of(sample), **rule, batch_size=batch_size, standardize=standardize).curves["train_loss"]
    assert losses[-1] < losses[0]
    assert losses.max() < 2 * losses[0]


@pytest.mark.parametrize(
    "given",
    [
        {"optimizer": "sgd", "learning_rate": 10.0, "standardize": False},
        {"optimizer": "sgd", "learning_rate": 1e300},
        {"optimizer": "sgd", "learning_rate": 1.0, "epochs": 2},
        {"optimizer": "sgd", "learning_rate": 0.5, "batch_size": 1},
        {"optimizer": "sgd", "learning_rate": 0.4, "batch_size": 30, "epochs": 3},
        {"optimizer": "sgd", "learning_rate": 0.1, "batch_size": 2, "momentum": 0.9},
        {"optimizer": "adam", "learning_rate": 1e9, "epochs": 10},
        {"optimizer": "adamw", "learning_rate": 1.0, "weight_decay": 2.01, "epochs": 30},
    ],
)
def test_divergence_names_a_learning_rate_that_works(given):
    problem = problem_of(correlated(11, noise=0.1))
    with pytest.raises(InvalidError) as error:
        run(problem, **given)
    assert error.value.code == "diverged"
    rate = float(re.search(r"learning_rate of (\S+)", error.value.detail)[1])
    losses = run(problem, **given | {"learning_rate": rate}).curves["train_loss"]
    assert losses[-1] < losses[0]


def test_the_slowest_blow_up_is_told_from_the_slowest_convergence():
    problem = problem_of(correlated(12, p=1))
    assert not run(problem, "sgd", learning_rate=0.9999).converged
    with pytest.raises(InvalidError, match="diverged"):
        run(problem, "sgd", learning_rate=1.0001)


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 0.1), ("adam", 0.5)])
def test_noise_that_leaves_the_loss_above_its_start_is_not_divergence(optimizer, rate):
    problem = problem_of(correlated(13, noise=100, correlation=0))
    losses = run(problem, optimizer, learning_rate=rate, batch_size=1).curves["train_loss"]
    assert losses[-1] > losses[0]


def test_gradients_that_overflow_point_to_standardizing():
    with pytest.raises(InvalidError, match="standardize"):
        run(problem_of(HARD["extreme units"]()), "sgd", standardize=False)


@pytest.mark.parametrize(("init", "low", "high"), [("zeros", 0, 0), ("uniform", 0, 1), ("kaiming_uniform", -0.5, 0.5)])
def test_initial_values_fill_their_range(init, low, high):
    sample = correlated(14, p=3)
    problem, still = problem_of(sample), {"learning_rate": 1e-300, "epochs": 1, "standardize": False}
    starts = [
        sample.coefficients(run(problem, "sgd", init=init, seed=seed, **still).coefficients) for seed in range(60)
    ]
    assert_allclose([np.min(starts), np.max(starts)], [low, high], atol=0.03)


def test_shuffling_visits_every_row_once_an_epoch_in_any_order():
    # Each row has a column of its own, and takes that coefficient half way; momentum tells its place in the order.
    problem = problem_of(Sample(np.eye(3), np.ones(3)), intercept=False)
    given = {"learning_rate": 0.25, "batch_size": 1, "standardize": False}
    assert_allclose(run(problem, "sgd", epochs=5, **given).coefficients.slopes, 1 - 0.5**5)
    runs = [run(problem, "sgd", epochs=1, momentum=0.5, seed=seed, **given) for seed in range(40)]
    assert len({tuple(result.coefficients.slopes.argsort()) for result in runs}) == 6


@pytest.mark.parametrize("optimizer", DEFAULTS)
def test_a_seed_decides_the_run_however_its_work_is_portioned(optimizer, monkeypatch):
    problem, given = problem_of(correlated(15)), {"batch_size": 7, "epochs": 4, "init": "uniform"}
    whole = run(problem, optimizer, **given)
    assert (run(problem, optimizer, seed=1, **given).coefficients.slopes != whole.coefficients.slopes).all()
    monkeypatch.setattr(batches, "_PORTION", 250)
    assert_array_equal(run(problem, optimizer, **given).coefficients.slopes, whole.coefficients.slopes)


def test_a_report_from_inside_an_epoch_can_stop_it(monkeypatch):
    def stop_midway(fraction, epoch, *_):
        if epoch == 0 and 0 < fraction < 1:
            raise InterruptedError

    monkeypatch.setattr(batches, "_PORTION", 250)
    monkeypatch.setattr(monitor, "_REPORT_SECONDS", 0)
    with pytest.raises(InterruptedError):
        descend(problem_of(correlated(15)), settings_of("sgd", batch_size=1, epochs=1), stop_midway)


@pytest.mark.parametrize("batch_size", [None, 60, 2**62])
def test_a_full_batch_never_reads_the_rows(batch_size):
    assert_arrives(replace(problem_of(correlated(16, correlation=0)), rows=None), "sgd", batch_size=batch_size)


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_curves_end_at_the_scores_of_the_result(noise):
    sample = correlated(17, weighted=True, noise=noise, target_unit=1e3)
    training, held_out = sample.part(slice(40)), sample.part(slice(40, None))
    result = run(replace(problem_of(training), validation=held_out.stats))
    intercept, *slopes = sample.coefficients(result.coefficients)
    for name, part in {"train_loss": training, "validation_loss": held_out}.items():
        loss = np.average((part.y - intercept - part.x @ slopes) ** 2, weights=part.weights)
        assert result.curves[name][-1] == pytest.approx(loss, rel=1e-6)
    r2 = 1 - loss / np.cov(held_out.y, aweights=held_out.weights, ddof=0)
    assert result.curves["validation_r2"][-1] == pytest.approx(r2)
    assert_array_equal(result.curves["epoch"], np.arange(result.epochs + 1))


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
@pytest.mark.parametrize(("epochs", "points"), [(10_000, 10_001), (10_001, 5_002), (70_003, 8_752)])
def test_long_curves_are_thinned_and_keep_both_ends(optimizer, epochs, points):
    curves = run(problem_of(correlated(18)), optimizer, epochs=epochs, tolerance=0).curves
    assert {len(curve) for curve in curves.values()} == {points}
    assert curves["epoch"][[0, -1]].tolist() == [0, epochs]
    assert np.isnan(curves["validation_loss"]).all()
