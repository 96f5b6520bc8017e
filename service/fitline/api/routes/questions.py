"""Questions to a model: tests, effects, covariance and residuals."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from fitline.api.codecs import media_types
from fitline.api.http.call import CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.openapi import TABLE_ANSWERS
from fitline.api.http.parameters import GroupLabel, ModelReference
from fitline.api.http.routing import Route
from fitline.api.operations import groups, questions
from fitline.schemas.questions import (
    Anova,
    CovarianceMatrix,
    Effects,
    Hypotheses,
    JointTest,
    ResidualOptions,
    Residuals,
)

router = APIRouter(route_class=Route, tags=["questions"])

_HYPOTHESES: dict[str, Any] = {
    "hypotheses": {"value": {"hypotheses": ["rooms = 10*area"]}},
    "terms": {"value": {"terms": ["area", "rooms"]}},
}


@router.get("/models/{id}/anova", response_model=Anova, openapi_extra=PREDICT_KEY)
async def get_anova(call: CurrentCall, id: ModelReference, group: GroupLabel = None) -> Response:
    """Whether each feature matters: one Wald test for all its coefficients."""
    fit = await groups.asked(await call.services.store.serve(id), group)
    return call.respond(await questions.anova(call, fit), media_types.JSON)


@router.post("/models/{id}/test", response_model=JointTest, openapi_extra=PREDICT_KEY)
async def test_hypotheses(
    call: CurrentCall,
    id: ModelReference,
    asked: Annotated[Hypotheses, Body(openapi_examples=_HYPOTHESES)],
    group: GroupLabel = None,  # noqa: PT028
) -> Response:
    """One test of some linear hypotheses about the coefficients, or of some features. It stores nothing."""
    fit = await groups.asked(await call.services.store.serve(id), group)
    return call.respond(await questions.joint_test(call, fit, asked), media_types.JSON)


@router.get("/models/{id}/covariance", response_model=CovarianceMatrix, openapi_extra=PREDICT_KEY)
async def get_covariance(call: CurrentCall, id: ModelReference, group: GroupLabel = None) -> Response:
    fit = await groups.asked(await call.services.store.serve(id), group)
    return call.respond(await questions.covariance(call, fit), media_types.JSON)


@router.get("/models/{id}/effects", response_model=Effects)
async def get_effects(call: CurrentCall, id: ModelReference, group: GroupLabel = None) -> Response:
    """Each input's average effect on the prediction: a slope, or the change from 0 or from the reference level.

    They need the model's dataset.
    """
    return call.respond(await questions.effects(call, await call.services.store.serve(id), group), media_types.JSON)


@router.get("/models/{id}/residuals", response_model=Residuals, responses={200: TABLE_ANSWERS})
async def get_residuals(
    call: CurrentCall, id: ModelReference, options: Annotated[ResidualOptions, Query()]
) -> Response:
    """The residual and influence of each row of the model's dataset. `Accept` can ask for all as CSV or Arrow."""
    media_type = media_types.negotiate(call.headers.get(b"accept"))
    content = await questions.residuals(call, await call.services.store.serve(id), options, media_type)
    return call.respond(content, media_type, (b"vary", b"Accept"))
