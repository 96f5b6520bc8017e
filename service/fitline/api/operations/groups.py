"""Listing a model's groups, and picking the fit that a question is put to."""

import asyncio
from functools import partial

from fitline.api import question_tasks, tasks
from fitline.api.http.call import Call
from fitline.execution import cost
from fitline.prediction.groups.models import Asked, one_group
from fitline.schemas.groups import GroupsQuery
from fitline.store.served import ServedModel


async def page(call: Call, served: ServedModel, query: GroupsQuery) -> bytes:
    n_items = query.limit if query.group is None and served.model.spec.group_by is not None else 1
    task = tasks.PredictorTask(served, call.services.limits, partial(question_tasks.groups, query))
    return await call.run(task, cost.Cost(n_items * cost.of_model(served.model).cells))


async def asked(served: ServedModel, group: str | None) -> Asked:
    """One group's fit, or without `group` the model itself."""
    if group is None:
        return Asked(served.model, served.details.load)
    return await asyncio.to_thread(one_group, served.predictor.linear, group)
