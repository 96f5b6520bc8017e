"""Fits, and the jobs that run them."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import Annotated, Any, cast

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from fitline.api.http.call import CurrentCall, CurrentServices
from fitline.api.http.openapi import IDEMPOTENT, example
from fitline.api.http.parameters import PAGE_SIZE, Cursor, Force, PageSize, page_response
from fitline.api.http.problems import HttpError
from fitline.api.http.routing import Route
from fitline.api.operations import jobs
from fitline.errors import UnavailableError
from fitline.schemas.requests import FitRequest
from fitline.schemas.resources import Job, JobStatus, Page
from fitline.store.records import JobRecord

router = APIRouter(route_class=Route, tags=["fitting"])

_LAST_EVENT = "end"
_FITS: dict[str, Any] = {
    "closed form": {"value": {"dataset": "houses", "target": "price", "name": "prices"}},
    "a curve, with tags": {
        "value": {
            "dataset": "houses",
            "target": "price",
            "features": ["poly(area, 2)", "rooms"],
            "name": "prices",
            "tags": {"git": "4f2a"},
        }
    },
    "a formula": {"value": {"dataset": "houses", "formula": "log(price) ~ log(area) + rooms"}},
    "yes or no": {"value": {"dataset": "houses", "formula": "I(rooms >= 4) ~ area", "family": "binomial"}},
    "absorbed effects": {"value": {"dataset": "houses", "formula": "price ~ area | rooms", "name": "absorbing"}},
    "a fit for each group": {
        "value": {"dataset": "houses", "formula": "price ~ 1", "group_by": "rooms", "name": "grouped"}
    },
    "gradient descent": {
        "value": {
            "dataset": "curve",
            "target": "y",
            "features": ["poly(x, 6)"],
            "solver": {"method": "gd"},
            "validation": {"fraction": 0.2},
        }
    },
}

Wait = Annotated[
    float | None,
    Query(ge=0, allow_inf_nan=False, description="Seconds to wait for the job to end.", openapi_examples=example(30)),
]
JobReference = Annotated[str, Path(description="A job's id, or `latest`.", openapi_examples=example("latest"))]


@router.post(
    "/fit",
    status_code=202,
    response_description="The job is queued or running.",
    responses={200: {"model": Job, "description": "The job succeeded within `wait`."}},
    openapi_extra=IDEMPOTENT,
)
async def fit(
    call: CurrentCall,
    response: Response,
    request: Annotated[FitRequest, Body(openapi_examples=_FITS)],
    wait: Wait = None,
    force: Force = False,
) -> Job:
    """Start a fit. If it fails within `wait`, the answer is its error."""
    job = await jobs.fit(call, request, force, wait)
    location = {"Location": f"/jobs/{job.id}"}
    if job.error:
        error = job.error.as_error()
        raise HttpError(error.status, error.code, error.cause, *error.remedies, advice=error.advice, headers=location)
    if job.status == "cancelled":
        raise HttpError(409, "job_cancelled", f"The job {job.id} was cancelled.", headers=location)
    response.headers.update(location)
    response.status_code = 200 if job.finished else 202
    return job


@router.get("/jobs", response_model=Page[Job])
async def list_jobs(
    call: CurrentCall, status: JobStatus | None = None, limit: PageSize = PAGE_SIZE, cursor: Cursor = None
) -> Response:
    return await page_response(call, await call.services.store.jobs.page(limit, cursor, status), jobs.describe)


@router.get("/jobs/{id}")
async def get_job(call: CurrentCall, id: JobReference, wait: Wait = None) -> Job:
    return await jobs.get(call, id, wait)


class _EventsRoute(Route):
    """A route of events that answers 204 to a client that has seen the last one.

    A browser's EventSource reconnects whenever a stream ends, with the last id that it saw. Only a 204 stops it.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        stream = super().get_route_handler()

        async def unless_ended(request: Request) -> Response:
            has_ended = request.headers.get("last-event-id") == _LAST_EVENT
            return Response(status_code=204) if has_ended else await stream(request)

        return unless_ended


async def _followed(call: CurrentCall, id: JobReference) -> JobRecord:
    """A dependency, so that a refusal comes before the stream's 200."""
    jobs.admit_stream(call)
    return await jobs.find(call.services, id)


async def follow_job(services: CurrentServices, job: Annotated[JobRecord, Depends(_followed)]) -> AsyncIterator[Job]:
    """Server-sent events: the job now, then after each change, until it has ended. The last has the id `end`."""
    # The 200 has gone out, so a store that is away can only end the stream.
    with suppress(UnavailableError):
        async with aclosing(services.runner.watch(job.id)) as states:
            async for state in states:
                event = ServerSentEvent(data=jobs.describe(state), id=_LAST_EVENT if state.finished else None)
                yield cast(Job, event)  # FastAPI takes either, and documents the annotation as the events' data.


router.add_api_route(
    "/jobs/{id}/events",
    follow_job,
    response_class=EventSourceResponse,
    responses={204: {"description": "`Last-Event-ID` is `end`: the client has seen the job end."}},
    route_class_override=_EventsRoute,
)


@router.post("/jobs/{id}/cancel")
async def cancel_job(
    services: CurrentServices, id: Annotated[str, Path(description="The id of a queued or running job.")]
) -> Job:
    return jobs.describe(await services.runner.cancel(id))
