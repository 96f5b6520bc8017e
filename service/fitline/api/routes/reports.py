"""A model's report."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from fitline.api import work
from fitline.api.http.call import CurrentCall
from fitline.api.http.parameters import ModelReference
from fitline.api.http.routing import Route
from fitline.errors import InvalidError, NotFoundError, quoted
from fitline.execution import cost
from fitline.report import page

router = APIRouter(route_class=Route, tags=["models"])


@router.get("/models/{id}/report", response_class=HTMLResponse)
async def get_report(
    call: CurrentCall,
    id: ModelReference,
    beside: Annotated[str | None, Query(description="Another model of the same target, to compare with.")] = None,
) -> Response:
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
        limits = call.services.limits
        task = work.OnModel(served, limits, partial(work.report, served.details, data, second, other, limits))
        n_rows = dataset.n_rows + (second.record.n_rows if second else 0)
        content = await call.run(task, cost.of_table(n_rows, len(served.model.inputs) + 1)._replace(isolated=True))
    policy = f"{await asyncio.to_thread(page.policy)}; frame-ancestors 'none'"
    return call.respond(content, "text/html; charset=utf-8", (b"content-security-policy", policy.encode()))
