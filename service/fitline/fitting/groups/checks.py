"""What `group_by` cannot be combined with."""

from fitline.errors import InvalidError, quoted
from fitline.fitting.plan import Plan
from fitline.schemas.fit import GradientDescent


def check_grouping(plan: Plan) -> None:
    spec = plan.spec
    if spec.group_by is None:
        return
    name = quoted(spec.group_by)
    validation = spec.validation
    conflicts = {
        "absorb. Give one or the other": spec.absorb,
        f"family {spec.family}: it fits least squares alone": not plan.family.is_least_squares,
        "gradient descent. Leave solver out": isinstance(spec.solver, GradientDescent),
        'alpha "cv". Give one number for all groups, such as a fit without group_by chooses': (
            spec.penalty and spec.penalty.alpha == "cv"
        ),
        f"{name} in the target or a feature, since it is constant within each group": (
            any(spec.group_by in basis.variable.sources for basis in plan.terms.bases)
        ),
        f"clusters by {name}, since each group would be one cluster": spec.group_by in spec.covariance.clusters,
        f"folds by {name}, since no group would have rows to train on": (
            validation and validation.fold_column == spec.group_by
        ),
        f"weights from {name}": spec.weights and spec.weights.column == spec.group_by,
    }
    for cause, holds in conflicts.items():
        if holds:
            raise InvalidError("invalid_request", f"group_by cannot be combined with {cause}.")
