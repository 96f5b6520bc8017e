"""An error's ways out reach programs as data."""

import pickle
import re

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
    error = pickle.loads(pickle.dumps(InvalidError("ambiguous", "Half a pair: \udc80.", *REMEDIES, advice="Say so.")))
    again = Failure.model_validate_json(Failure.of(error).model_dump_json()).as_error()
    assert (again.remedies, again.advice) == (REMEDIES, "Say so.")
    assert again.detail == f"{again.cause} Say so."


@pytest.mark.parametrize("remedies", [(), REMEDIES])
def test_a_warning_shows_them_only_where_it_has_some(remedies):
    notice = Notice(code="assumed", message="The decimal mark was assumed.", remedies=remedies)
    assert notice.as_json() == notice.model_dump()
    assert ("remedies" in notice.as_json()) == bool(remedies)
    assert Notice.model_validate_json(notice.model_dump_json(), strict=True) == notice


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("", {}),
        ("x,y", {}),
        ("1,2\n3,4\n5,7\n", {}),
        ("x,y\n\n1,2\n3,4\n", {"header_row": 2}),
        ("x,y\n1,2\n", {"types": "z:date"}),
        ("x,y\n1,2\n3,4,5\n6,7\n", {}),
        ("x,x\n1,2\n3,4\n", {}),
        ("x,y\n1,2\nk.A.,4\n5,6\n7,9\n", {}),
        ("x;y\n1.5;2\n2,5;4\n", {"decimal": "point"}),
        ("day,y\n01/02/24,2\n03/02/24,4\n", {}),
        ("day,y\n6/15/44,2\n6/15/55,4\n", {}),
        ("zip,y\n007,2\n008,4\n", {}),
        ("g,y\nOslo,2\nOSLO,4\nOslo,5\n", {}),
        ("g,y\na,2\nb,4\nc,5\nTotal,11\n", {}),
        ("g,y\nKöln,2\nMünchen,4\n", {}),
        ("g,y\nKöln,2\n", {"encoding": "utf-8"}),
    ],
)
def test_the_cause_is_the_message_without_its_advice_on_the_request(client, text, query):
    answer = client.post("/datasets", content=text.encode("cp1252"), params=query).json()
    problems = [column for column in answer.get("columns", []) if column["problem"]]
    messages = [*answer["warnings"], *problems] if "id" in answer else [answer]
    assert messages
    for each in messages:
        whole = each.get("detail") or each.get("message") or each["problem"]
        assert whole.startswith(each["cause"])
        assert [bool(re.search(r"\?\w|curl", part)) for part in (whole, each["cause"])] == [True, False]


def test_a_fit_passes_on_the_cause_of_a_column_and_of_its_job(client):
    table = {"x": [1, "k.A.", *range(3, 21)], "z": list(range(20)), "y": [0] * 10 + [1] * 10}
    dataset = ok(client.post("/datasets", json={"columns": table}), 201)
    unreadable = refused(client.post("/fit", json={"dataset": dataset["id"], "target": "y"}), 422, "?missing=k.A.")
    assert unreadable["cause"] == dataset["columns"][0]["cause"]
    request = {"dataset": dataset["id"], "formula": "y ~ z", "family": "binomial"}
    separated = refused(client.post("/fit?wait=100", json=request), 422, '{"alpha": "cv"}')
    assert separated["cause"].endswith("or add a penalty.")


def test_an_export_keeps_the_cause_of_a_warning(client):
    columns = {"day": [f"2024-01-{day:02}" for day in range(1, 32)], "y": [(day - 16) ** 2 for day in range(31)]}
    dataset = ok(client.post("/datasets", json={"columns": columns}), 201)["id"]
    model = ok(client.post("/fit?wait=100", json={"dataset": dataset, "target": "y"}))["model_id"]
    warnings = ok(client.get(f"/models/{model}"))["warnings"]
    assert any("cause" in each for each in warnings)
    imported = client.post("/models/import", content=client.get(f"/models/{model}/export?format=json").content)
    assert ok(imported, 201)["warnings"] == warnings


def test_a_warning_that_is_shortened_for_a_header_carries_no_longer_cause(client):
    names = [f"city {at}" for at in range(20)]
    columns = {name: ["Oslo", "Bergen", "Oslo"] * 10 for name in names} | {"y": list(range(30))}
    dataset = ok(client.post("/datasets", json={"columns": columns}), 201)["id"]
    model = ok(client.post("/fit?wait=100", json={"dataset": dataset, "target": "y"}))["model_id"]
    rows = [dict.fromkeys(names, "OSLO")]
    assert all("cause" in each for each in ok(client.post(f"/models/{model}/predict", json=rows))["warnings"])
    header = client.post(f"/models/{model}/predict", json=rows, headers={"Accept": "text/csv"}).headers["x-warnings"]
    assert "spellings_merged" in header
    assert '"cause"' not in header
