"""`fitline.fit`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from fitline.client.notices import OnWarning, warn
from fitline.client.options import FitKeywords, Read
from fitline.client.progress import watching
from fitline.client.tables import Table, with_named_target
from fitline.fitting.planning import plan_fit
from fitline.library import calls
from fitline.library.model import LinearModel
from fitline.library.tables import as_dataset
from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Progress
from fitline.tables.source import Source

# What a spec calls its tables, since no store has given them ids.
_TRAINING = "(table)"
_VALIDATION = "(validation table)"


def fit(
    data: Table,
    target: str | Iterable[Any] = "",
    *,
    read: Read = None,
    progress: bool | Callable[[Progress], object] = True,
    on_warning: OnWarning = warn,
    **options: Unpack[FitKeywords],
) -> LinearModel:
    """Fit a linear model in this process, with the numbers that the service would give.

    `data`, and `validation["dataset"]`, is a pandas or Polars frame, Arrow, a NumPy array, a list of rows, a dict of
    columns, or a file: its path, its bytes or the open file. `target` is a column, its values or a formula. `read` says
    how to read the table, where a message asks. `progress` is a bar on a terminal, or a function to call. The other
    keywords are the fields of a fit.

    Refusals are raised as FitlineError. The warnings of the fit, and of the model's later calls, go to `on_warning`.
    """
    from fitline.pipeline import fit as pipeline  # It loads Numba, which `fitline.load` and predictions do without.

    def dataset(table: Table) -> Source:
        source = as_dataset(table, reading, limits)
        calls.pass_on(source.summary.warnings, on_warning)
        return source

    def report(latest: Progress) -> None:
        if show:
            show(latest)

    with calls.worded_for_python(), watching(progress, lambda latest: latest) as show:
        data, target = with_named_target(data, target)
        fields: dict[str, Any] = dict(**options, dataset=_TRAINING, target=target)
        validation = fields.get("validation")
        validation_table = validation.get("dataset") if isinstance(validation, Mapping) else None
        if validation_table is not None:
            fields["validation"] = {**fields["validation"], "dataset": _VALIDATION}
        spec = calls.from_body(FitSpec, fields)
        if validation_table is None and spec.validation:
            validation_table = spec.validation.dataset
        reading = calls.read_options(read)
        limits = calls.current_limits()

        training = dataset(data)
        second = None if validation_table is None else dataset(validation_table)
        plan = plan_fit(spec, training.summary, second.summary if second else None, limits)
        model, details = pipeline.fit(plan, training, second, report)
    calls.pass_on(model.warnings, on_warning)
    return LinearModel(model, details, limits, on_warning, training, second)
