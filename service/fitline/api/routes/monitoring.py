"""What an operator's tools ask: health, readiness and Prometheus metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from fitline.api.http.call import CurrentServices
from fitline.api.http.guards import METRICS_KEY, PUBLIC
from fitline.api.http.routing import Route
from fitline.schemas.resources import Health

router = APIRouter(route_class=Route, tags=["monitoring"])


@router.get("/healthz", openapi_extra=PUBLIC, response_model_exclude_none=True)
async def health() -> Health:
    """Answers while the process is up."""
    return Health(status="ok")


@router.get("/readyz", openapi_extra=PUBLIC, response_model_exclude_none=True)
async def readiness(services: CurrentServices) -> Health:
    """Answers while predictions can be served, which they can even when the store is away."""
    if services.store.available:
        return Health(status="ok")
    return Health(status="degraded", detail="The store is away. Loaded models predict; other requests get a 503.")


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=METRICS_KEY)
async def prometheus_metrics(services: CurrentServices) -> Response:
    from fitline.api.http.exposition import scrape  # The Prometheus library loads only where something scrapes.

    return await scrape(services)
