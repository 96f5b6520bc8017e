"""The client's methods that ask about a fitted model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal

from fitline.client import files
from fitline.client.bodies import JSON
from fitline.client.connection import Reference, id_of, segment
from fitline.client.deferred import pa
from fitline.client.files import Destination
from fitline.client.methods.base import MEDIA_TYPES, ClientBase
from fitline.client.names import Names, as_list
from fitline.client.options import (
    Label,
    as_json,
    as_label,
)
from fitline.client.progress import watching
from fitline.schemas.groups import Group
from fitline.schemas.levels import LevelEffect
from fitline.schemas.questions import Anova, CovarianceMatrix, Effects, JointTest
from fitline.schemas.resources import Page
from fitline.schemas.results import Diagnostics, History, Metrics, Progress


class QuestionMethods(ClientBase):
    def metrics(self, model: Reference) -> Metrics:
        return self._service.get(Metrics, f"/models/{segment(model)}/metrics")

    def history(self, model: Reference) -> History:
        return self._service.get(History, f"/models/{segment(model)}/history")

    def diagnostics(self, model: Reference) -> Diagnostics:
        return self._service.get(Diagnostics, f"/models/{segment(model)}/diagnostics")

    def levels(self, model: Reference, column: str | None = None, *, limit: int | None = None) -> Iterator[LevelEffect]:
        """The effects of one of the sets in a model's `absorb`, in the order of their labels."""
        return self._list(Page[LevelEffect], f"/models/{segment(model)}/levels", limit, column=column)

    def groups(self, model: Reference, *, group: Label = None, limit: int | None = None) -> Iterator[Group]:
        """The fits of a model's groups, in the order of their labels. Here and in each question, `group` picks one."""
        return self._list(Page[Group], f"/models/{segment(model)}/groups", limit, group=as_label(group))

    def anova(self, model: Reference, *, group: Label = None) -> Anova:
        """Whether each feature matters: one test of type II for all its coefficients."""
        return self._service.get(Anova, f"/models/{segment(model)}/anova", group=as_label(group))

    def test(
        self, model: Reference, hypotheses: Names | None = None, *, terms: Names | None = None, group: Label = None
    ) -> JointTest:
        """One test of some equations, such as `"rooms = 10*area"`, or that some features' coefficients are all 0."""
        request = as_json({"hypotheses": as_list(hypotheses), "terms": as_list(terms)})
        query = {"group": as_label(group)}
        response = self._service.send("POST", f"/models/{segment(model)}/test", query, request, {"Content-Type": JSON})
        return self._service.read(JointTest, response)

    def covariance(self, model: Reference, *, group: Label = None) -> CovarianceMatrix:
        return self._service.get(CovarianceMatrix, f"/models/{segment(model)}/covariance", group=as_label(group))

    def effects(self, model: Reference, *, group: Label = None) -> Effects:
        """Each input's average effect on the prediction, over the training rows."""
        found = self._service.get(Effects, f"/models/{segment(model)}/effects", group=as_label(group))
        self._warn(found.warnings)
        return found

    def residuals(
        self, model: Reference, *, offset: int = 0, limit: int | None = None, keep: Names = (), group: Label = None
    ) -> pa.Table:
        """The residual, leverage and influence of each row of the model's dataset, after the columns to `keep`."""
        content = self.residuals_as("arrow", model, offset=offset, limit=limit, keep=keep, group=group)
        return pa.ipc.open_stream(content).read_all()

    def residuals_as(
        self,
        format: Literal["csv", "json", "arrow"],
        model: Reference,
        *,
        offset: int = 0,
        limit: int | None = None,
        keep: Names = (),
        group: Label = None,
    ) -> bytes:
        """The residuals as the service writes them, ready to be saved."""
        return self._service.send(*_residuals(format, model, offset, limit, keep, group)).content

    def residuals_to(
        self,
        destination: Destination,
        model: Reference,
        *,
        format: Literal["csv", "arrow"] | None = None,
        offset: int = 0,
        limit: int | None = None,
        keep: Names = (),
        group: Label = None,
        progress: bool | Callable[[Progress], object] = True,
    ) -> None:
        """Write the residuals to a path or a binary file in bounded memory, as `predict_to` writes predictions."""
        request = _residuals(files.format_for(destination, format), model, offset, limit, keep, group)
        with (
            files.written_whole(destination) as file,
            watching(progress, lambda each: each) as show,
            self._service.streaming(*request) as response,
        ):
            files.receive(response, file, show)

    def summary(self, model: Reference, *, group: Label = None) -> str:
        """The text table of coefficients and scores."""
        return self._service.send("GET", f"/models/{segment(model)}/summary", {"group": as_label(group)}).text

    def report(self, model: Reference, *, beside: Reference | None = None) -> str:
        """A page of plots, as HTML. `beside` is another model to compare it with."""
        query = {"beside": None if beside is None else id_of(beside)}
        return self._service.send("GET", f"/models/{segment(model)}/report", query).text


def _residuals(
    format: str, model: Reference, offset: int, limit: int | None, keep: Names, group: Label
) -> tuple[str, str, dict[str, Any], None, dict[str, str]]:
    """The request's method, path, query, content and headers."""
    query = {"offset": offset, "limit": limit, "keep": as_list(keep), "group": as_label(group)}
    return "GET", f"/models/{segment(model)}/residuals", query, None, {"Accept": MEDIA_TYPES[format]}
