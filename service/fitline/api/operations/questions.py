"""Questions to a model: its tests and covariance from the model alone, its effects and residuals from its dataset."""

from functools import partial
from pathlib import Path

from fitline.api import question_tasks
from fitline.api.codecs import media_types
from fitline.api.http.call import Call
from fitline.api.operations import groups
from fitline.execution import cost
from fitline.execution.executor import plain
from fitline.prediction.groups.models import Asked
from fitline.schemas.questions import JSON_PAGE_ROWS, Hypotheses, ResidualOptions
from fitline.store.served import ServedModel

# Each use of a coefficient's name is looked up by each length that a name has.
_CELLS_PER_CHARACTER = 20


async def anova(call: Call, fit: Asked) -> bytes:
    return await call.run(plain(question_tasks.anova, fit), cost.of_model(fit.model, with_covariance=True))


async def joint_test(call: Call, fit: Asked, asked: Hypotheses) -> bytes:
    parsing = _CELLS_PER_CHARACTER * sum(map(len, asked.hypotheses or asked.terms or ()))
    task = plain(question_tasks.joint_test, fit, asked)
    return await call.run(task, cost.Cost(cost.of_model(fit.model, with_covariance=True).cells + parsing))


async def covariance(call: Call, fit: Asked) -> bytes | Path:
    task = partial(question_tasks.covariance, fit, call.services.limits)
    return await call.run(task, cost.of_model(fit.model, with_covariance=True))


async def effects(call: Call, served: ServedModel, group: str | None) -> bytes:
    store = call.services.store
    fit = await groups.asked(served, group)
    async with store.datasets.reading(await store.datasets.needed(served.dataset_id)) as file:
        return await call.run(plain(question_tasks.effects, fit, file), cost.UNKNOWN)


async def residuals(call: Call, served: ServedModel, options: ResidualOptions, media_type: str) -> bytes | Path:
    store = call.services.store
    fit = await groups.asked(served, options.group)
    if options.limit is None and media_type == media_types.JSON:
        options = options.model_copy(update={"limit": JSON_PAGE_ROWS})
    async with store.datasets.reading(await store.datasets.needed(served.dataset_id)) as file:
        task = partial(question_tasks.residuals, fit, file, options, media_type)
        width = len(file.record.columns) + len(served.model.coefficients)
        return await call.run(
            task, cost.of_table(file.record.n_rows, width, is_external=file.is_external, as_objects=True)
        )
