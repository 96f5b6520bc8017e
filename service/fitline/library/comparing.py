"""`fitline.compare`."""

from collections.abc import Iterable, Mapping

from fitline.client.notices import OnWarning, warn
from fitline.client.options import Read
from fitline.client.tables import Table
from fitline.errors import InvalidError
from fitline.library import calls
from fitline.library.model import LinearModel
from fitline.library.tables import as_batch, rereadable
from fitline.prediction import comparison
from fitline.schemas.comparison import Comparison


def compare(
    models: Iterable[LinearModel] | Mapping[str, LinearModel],
    table: Table,
    *,
    read: Read = None,
    on_warning: OnWarning = warn,
) -> Comparison:
    """Each model's scores on the rows that all of them can score, and its difference in loss from the first.

    A model's `model_id` is its key in a dict, or else its position: "0", "1" and so on.
    """
    named = models.items() if isinstance(models, Mapping) else enumerate(models)
    candidates = [(str(key), model._predictor) for key, model in named]
    if len(candidates) < 2:
        raise InvalidError("invalid_request", "Give at least two models to compare.")
    with calls.worded_for_python():
        comparison.CommonLoss(candidates)  # Refuses them before the table is read.
        table = rereadable(table)
        batches = []
        for key, predictor in candidates:
            with comparison.naming(key):
                batches.append(as_batch(table, predictor.scoring_reader, calls.read_options(read)))
        if len({len(batch.numbers) for batch in batches}) > 1:
            raise InvalidError("not_comparable", "The models find different rows in this file. Give it as a frame.")
        result = comparison.compare(candidates, [batches])
    calls.pass_on(result.warnings, on_warning)
    return result
