"""SGD, Adam and AdamW, stepping as torch.optim's do; the learning rate that suits them; and divergence."""

import math

import numpy as np

from fitline.errors import InvalidError
from fitline.regression.linalg.conditioning import largest_eigenvalue
from fitline.regression.solvers.descent import kernels
from fitline.regression.solvers.descent.batches import FullBatch, MiniBatches, wants_mini_batches
from fitline.regression.solvers.descent.monitor import Monitor
from fitline.regression.solvers.descent.problem import DescentProblem, DescentResult, DescentSettings
from fitline.regression.solvers.descent.standardization import Standardization
from fitline.regression.solvers.penalized.objective import column_sizes

# A loss this many times its start is no noise, whatever the optimizer.
_RUINED = 1e6


def descend_by_rule(problem: DescentProblem, settings: DescentSettings, monitor: Monitor) -> DescentResult:
    return _Run(problem, settings, monitor).descend()


class _Run:
    """One run of an optimizer, from its initial values to its last epoch."""

    def __init__(self, problem: DescentProblem, settings: DescentSettings, monitor: Monitor) -> None:
        self._settings = settings
        self._monitor = monitor
        self._momentum = settings.momentum or 0.0
        self._decay = settings.weight_decay or 0.0
        self._standardization = standardization = Standardization.of(problem, settings.standardize)
        self._state = state = np.zeros((kernels.STATE_ROWS, len(standardization.factor)))
        state[kernels.THETA] = standardization.start(settings)
        monitor.record(*standardization.coefficients_of(state[None, kernels.THETA]))
        # The loss of the start or, if that is worse, of predicting a constant; in working units.
        self._baseline = max(monitor.train_losses[0], column_sizes(problem.training, problem.intercept)[-1] ** 2)

        state[kernels.RIDGE] = 0 if settings.optimizer == "adamw" else self._decay
        if problem.penalty:
            state[kernels.RIDGE] += standardization.ridge(problem.penalty.alpha)
        hessian, pull = standardization.gradient()
        penalised = hessian + np.diag(state[kernels.RIDGE])
        if not np.isfinite(penalised.sum() + pull.sum() + self._baseline):
            raise InvalidError(
                "diverged",
                "Gradients overflow in this data's units, at any learning rate. Set standardize to true, or use "
                "optimizer auto.",
            )
        self._curvature = largest_eigenvalue(penalised)
        self._batches: FullBatch | MiniBatches
        if wants_mini_batches(problem, settings):
            self._batches = MiniBatches(
                problem, settings, standardization.shift, standardization.factor, problem.intercept, monitor.pulse
            )
        else:
            self._batches = FullBatch(hessian)
            state[kernels.PULL] = pull
        self._safe_rate = self._choose_rate()
        self._rule = self._make_rule(float(settings.learning_rate or self._safe_rate))

    def descend(self) -> DescentResult:
        monitor = self._monitor
        while not monitor.finished:
            # Portions start small, so that little is wasted on a run that arrives early.
            epochs = min(monitor.budget - monitor.epoch, self._batches.epochs_per_portion, monitor.epoch + 32)
            monitor.record(
                *self._standardization.coefficients_of(
                    self._batches.run(self._state, self._rule, monitor.epoch, epochs)
                )
            )
            if not np.isfinite(monitor.train_losses[-1]):
                raise self._diverged()
        converged = monitor.converged()
        if not (converged or monitor.has_converged) and self._is_blowing_up():
            raise self._diverged()
        return monitor.result(converged, self._rule.rate)

    def _choose_rate(self) -> float:
        """A stable learning rate, rounded down to two digits so that it can be typed."""
        curvature = self._curvature or 1.0
        if self._settings.optimizer == "sgd":
            # Momentum widens the stable range for exact gradients, but adds up the noise of mini-batches.
            damping = 1 - self._momentum if self._batches.steps_per_epoch > 1 else 1
            rate = damping / self._batches.steepest(curvature)
        else:
            # Adam moves each coefficient by about the rate, whatever the gradient, so it must be a share of the way.
            distance = self._standardization.factor[-1] * math.sqrt(self._baseline or 1.0) / math.sqrt(curvature)
            rate = 0.1 * distance / math.sqrt(self._batches.steps_per_epoch)
            if self._settings.optimizer == "adamw" and self._decay:
                rate = min(rate, 0.1 / self._decay)
        digits, exponent = f"{min(max(rate, 1e-307), 1e307):.12e}".split("e")
        return float(f"{digits[:3]}e{exponent}")

    def _make_rule(self, rate: float) -> kernels.Rule:
        if self._settings.betas is None:
            return kernels.Rule(kernels.SGD, rate, float(self._momentum))
        beta1, beta2 = map(float, self._settings.betas)
        retained = 1 - rate * self._decay if self._settings.optimizer == "adamw" else 1.0
        return kernels.Rule(kernels.ADAM, rate, beta1, beta2, float(self._settings.eps or 0), retained)

    def _is_blowing_up(self) -> bool:
        """Whether a run that has not overflowed is on its way there, and not just slow or noisy."""
        losses = self._monitor.train_losses
        rule = self._rule
        if rule.rate <= self._safe_rate or losses[-1] <= losses.min() * (1 + 1e-9):
            return False
        if losses[-1] > _RUINED * self._baseline:
            return True
        if rule.kind == kernels.ADAM:
            return rule.retained < -1
        if isinstance(self._batches, FullBatch):
            return rule.rate * self._curvature > 2 * (1 + self._momentum)
        return losses[-1] > min(losses[0], 10 * losses.min()) and self._amplifies(self._batches)

    def _amplifies(self, batches: MiniBatches) -> bool:
        """Whether SGD's steps magnify a disturbance. With no target they act on that alone, free of noise."""
        batches.forget_target()
        theta = self._state[kernels.THETA]
        theta /= np.linalg.norm(theta) or 1.0
        self._state[kernels.VELOCITY] = 0
        # A short run on little data says little, and a longer trial costs nothing.
        done = 0
        trial = max(self._monitor.epoch, min(batches.epochs_per_portion, 1000))
        while done < trial and 1e-6 < np.linalg.norm(theta) < 1e6:
            epochs = min(batches.epochs_per_portion, done + 1)
            batches.run(self._state, self._rule, done, epochs)
            done += epochs
        return not np.linalg.norm(theta) < 2

    def _diverged(self) -> InvalidError:
        other_way = "" if self._settings.standardize else " Setting standardize to true usually allows a faster one."
        return InvalidError(
            "diverged",
            f"Gradient descent diverged: the loss grows at this learning rate. A learning_rate of {self._safe_rate:g} "
            f"works on this data, and is used if none is given.{other_way}",
        )
