"""Starting fits, and following their jobs."""

from functools import partial

from fitline.api.http.call import Call
from fitline.api.http.services import Services
from fitline.api.operations.idempotency import once
from fitline.errors import BusyError, InvalidError
from fitline.limits import Limits
from fitline.schemas.requests import FitRequest
from fitline.schemas.resources import Job
from fitline.store.records import JobRecord


def describe(record: JobRecord) -> Job:
    return Job(**vars(record))


async def find(services: Services, reference: str) -> JobRecord:
    """The job with this id, or for `latest` the newest."""
    if reference == "latest" and (newest := (await services.store.jobs.page(1)).items):
        return newest[0]
    return await services.store.jobs.get(reference)


async def fit(call: Call, request: FitRequest, force: bool, wait: float | None) -> Job:
    """A new job, as it is once it has ended or `wait` seconds have passed."""
    _check_wait(wait, call.services.limits)
    submit = partial(call.services.runner.submit, request.spec(), request.name, force, request.tags)
    return await _after(call, await once(call, request, JobRecord, submit), wait)


async def get(call: Call, reference: str, wait: float | None) -> Job:
    """The job, as it is once it has ended or `wait` seconds have passed."""
    _check_wait(wait, call.services.limits)
    return await _after(call, await find(call.services, reference), wait)


def admit_stream(call: Call) -> None:
    """Count the request among the open event streams until it ends, or refuse it."""
    services = call.services
    if services.event_streams >= services.limits.max_event_streams:
        limit = services.limits.describe("max_event_streams")
        raise BusyError("too_many_streams", f"The open event streams have reached {limit}. Poll the job instead.")

    def release() -> None:
        services.event_streams -= 1

    services.event_streams += 1
    call.cleanups.callback(release)


def _check_wait(seconds: float | None, limits: Limits) -> None:
    if seconds and seconds > limits.max_wait_seconds:
        raise InvalidError("limit_exceeded", f"wait={seconds:g} is over {limits.describe('max_wait_seconds')}.")


async def _after(call: Call, job: JobRecord, seconds: float | None) -> Job:
    if seconds and not job.finished:
        job = await call.while_connected(call.services.runner.wait(job.id, seconds))
    return describe(job)
