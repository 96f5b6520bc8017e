"""A model's report."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from fitline.api import work
from fitline.api.call import CurrentCall
from fitline.api.parameters import ModelReference
from fitline.api.predictions import with_predictor
from fitline.api.routing import Route
from fitline.errors import InvalidError, NotFoundError, quoted
from fitline.report import page

router = APIRouter(route_class=Route, tags=["models"])


@router.get("/models/{id}/report", response_class=HTMLResponse)
async def get_report(
    call: CurrentCall,
    id: ModelReference,
    beside: Annotated[str | None, Query(description="Another model of the same target, to compare with.")] = None,
) -> HTMLResponse:
    """One page of plots and scores, which also works saved to disk. It needs the model's dataset."""
    store = call.services.store
    served = await store.serve(id)
    other = None if beside is None else (await store.serve(beside)).model
    if other and other.spec.target != served.model.spec.target:
        targets = f"{quoted(served.model.spec.target)} and {quoted(other.spec.target)}"
        raise InvalidError("invalid_request", f"The models predict {targets}. Give `beside` one of the same target.")
    dataset, validation = await store.dataset_of(served.dataset_id), served.model.spec.validation
    async with AsyncExitStack() as files:
        data, second = await files.enter_async_context(store.reading(dataset)), None
        if validation and validation.dataset:
            with suppress(NotFoundError):  # The page says that those rows are gone.
                second = await files.enter_async_context(store.reading(await store.get_dataset(validation.dataset)))
        task = partial(work.report, served.details, data, second, other, call.services.limits)
        content = await with_predictor(call, served, task, heavy=True)
    policy = await asyncio.to_thread(page.policy)
    return HTMLResponse(content, headers={"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"})
