"""`fitline jobs`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from fitline.cli.options import Json, Limit, Where, grouped

if TYPE_CHECKING:
    from fitline.client import Job

_HEADER = ["ID", "STATUS", "PROGRESS", "CREATED", "TARGET", "OUTCOME"]


@grouped
def jobs(
    where: Where,
    job: Annotated[str | None, Argument(help="A job's id, or latest.")] = None,
    status: Annotated[
        Literal["queued", "running", "succeeded", "failed", "cancelled"] | None, Option(help="List only these.")
    ] = None,
    limit: Limit = 20,
    wait: Annotated[bool, Option("--wait", help="Follow the job, and fail if it does. Ctrl-C leaves it be.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Cancel the job.")] = False,
    as_json: Json = False,
) -> None:
    """List the jobs, or show, follow or cancel one."""
    if job is None and (wait or cancel):
        raise BadParameter("Say which job.")
    from fitline.cli import output
    from fitline.cli.session import session
    from fitline.errors import ConflictError

    with session(where, as_json) as client:
        if job is None:
            return output.say_list(client.jobs(status=status, limit=limit or None), _HEADER, _row, as_json)
        found = client.job(job)
        if cancel:
            found = client.cancel(found)
        elif wait:
            # In this process nothing runs another's job, so the wait might never end.
            if not (found.finished or where.service_url()):
                raise ConflictError(
                    "no_service", "Following a job takes a service: run `fitline serve`, and give --url."
                )
            client.wait(found)
            found = client.job(found)
        return output.say_json(found) if as_json else output.say_table(_HEADER, [_row(found)])


def _row(job: "Job") -> list[object]:
    outcome = job.error.detail if job.error else job.model_id or job.progress.message
    target = job.spec.formula or job.spec.target
    return [job.id, job.status, f"{job.progress.fraction:.0%}", job.created_at, target, outcome]
