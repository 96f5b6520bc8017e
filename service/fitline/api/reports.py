"""A model's report."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from fitline.api import work
from fitline.api.call import CurrentCall
from fitline.api.parameters import ModelReference
from fitline.api.predictions import with_predictor
from fitline.api.routing import Route
from fitline.errors import NotFoundError
from fitline.report import page

router = APIRouter(route_class=Route, tags=["models"])


@router.get("/models/{id}/report", response_class=HTMLResponse)
async def get_report(call: CurrentCall, id: ModelReference) -> HTMLResponse:
    """One page of plots and scores, which also works saved to disk. It needs the model's dataset."""
    store = call.services.store
    served = await store.serve(id)
    dataset, validation = await store.dataset_of(served.dataset_id), served.model.spec.validation
    async with AsyncExitStack() as files:
        data, second = await files.enter_async_context(store.reading(dataset)), None
        if validation and validation.dataset:
            with suppress(NotFoundError):  # The page says that those rows are gone.
                second = await files.enter_async_context(store.reading(await store.get_dataset(validation.dataset)))
        task = partial(work.report, served.details, data, second, call.services.limits)
        content = await with_predictor(call, served, task, heavy=True)
    policy = await asyncio.to_thread(page.policy)
    return HTMLResponse(content, headers={"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"})
