"""An error's ways out reach programs as data."""

import pickle

import httpx
import pytest

from fitline.client import Client
from fitline.errors import FitlineError, InvalidError, Notice, Remedy
from fitline.schemas.problems import Failure
from tests.api.helpers import ok, refused, upload

REMEDIES = (Remedy(parameter="decimal", value=","), Remedy(parameter="sheet"))


def test_a_problem_document_lists_its_remedies(client, model):
    problem = refused(client.post(f"/models/{model}/metrics"), 422, "?dataset=")
    assert problem["remedies"] == [{"parameter": "dataset"}]
    assert refused(client.get("/models/nobody"), 404)["remedies"] == []


def test_a_remedy_can_be_sent_back_as_it_stands(start_server):
    client = start_server("--store", "memory", max_page_cells=10).client
    path = f"/datasets/{upload(client)}/rows"
    (remedy,) = refused(client.get(path), 422, "?limit=3")["remedies"]
    assert len(ok(client.get(path, params={remedy["parameter"]: remedy["value"]}))["rows"]) == 3


@pytest.mark.parametrize(("status", "kind"), [(422, InvalidError), (401, FitlineError), (500, FitlineError)])
def test_the_client_raises_them(status, kind):
    failure = Failure(status=status, code="ambiguous", detail="Say which.", remedies=list(REMEDIES))
    transport = httpx.MockTransport(lambda _: httpx.Response(status, content=failure.model_dump_json()))
    with Client("http://localhost", transport=transport) as client, pytest.raises(kind) as raised:
        client.health()
    assert type(raised.value) is kind
    assert (raised.value.status, raised.value.remedies) == (status, REMEDIES)


def test_they_come_back_from_a_worker_and_are_stored_with_a_job():
    error = pickle.loads(pickle.dumps(InvalidError("ambiguous", "Half a pair: \udc80.", *REMEDIES)))
    assert Failure.model_validate_json(Failure.of(error).model_dump_json()).as_error().remedies == REMEDIES


@pytest.mark.parametrize("remedies", [(), REMEDIES])
def test_a_warning_shows_them_only_where_it_has_some(remedies):
    notice = Notice(code="assumed", message="The decimal mark was assumed.", remedies=remedies)
    assert notice.as_json() == notice.model_dump()
    assert ("remedies" in notice.as_json()) == bool(remedies)
    assert Notice.model_validate_json(notice.model_dump_json(), strict=True) == notice
