"""The client stays in step with the API, and copes with what is not quite the API."""

import inspect
import json
import socket
import subprocess
import sys
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import httpx
import pytest

from fitline.cli.fit import FitFlags
from fitline.cli.predict import predict
from fitline.client import Client, FitlineError, options
from fitline.errors import InvalidError, UnavailableError
from fitline.schemas.fit import ClosedForm, Covariance, FitSpec, GradientDescent, Weights
from fitline.schemas.predict import PredictOptions
from fitline.schemas.requests import LinearRequest, PolynomialRequest


def answering(respond, url="http://localhost"):
    return Client(url, transport=httpx.MockTransport(respond))


def test_importing_the_client_imports_no_server():
    program = "import sys, fitline.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    ours = {f"fitline.{name}" for name in ("api", "app", "jobs", "store")}
    assert "httpx" in loaded
    assert not loaded & {"fastapi", "starlette", "sqlalchemy", "numba", "scipy", "pandas", "polars", *ours}


def accepted(annotation):
    """The members of a union, with each value of a Literal as one. A container stands for its items' type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return set(arguments)
    if origin in (Union, UnionType):
        return set().union(*map(accepted, arguments))
    return {arguments} if origin else {annotation}


@pytest.mark.parametrize(
    ("keywords", "declarations", "positional"),
    [
        (options.FitKeywords, [FitSpec], {"dataset", "target"}),
        (options.PredictKeywords, [PredictOptions], set()),
        (options.SyntheticKeywords, [LinearRequest, PolynomialRequest], {"kind", "name"}),
    ],
)
def test_keywords_are_the_declared_fields_with_their_types(keywords, declarations, positional):
    declared = {name: field for each in declarations for name, field in each.model_fields.items()}
    assert set(keywords.__annotations__) == set(declared) - positional
    for name, annotation in keywords.__annotations__.items():
        # Only a keyword takes a plain mapping in place of a model.
        assert accepted(annotation) - accepted(options.Fields) == accepted(declared[name].annotation), name


def test_the_flags_of_fit_reach_every_field_and_offer_its_choices():
    flags = get_type_hints(FitFlags)
    reached = set().union(*(FitFlags(**{flag: "1"}).as_options() for flag in flags if flag != "options"))
    assert reached == set(options.FitKeywords.__annotations__)

    def declared(model, field):
        return accepted(model.model_fields[field].annotation)

    choices = {
        "missing": declared(FitSpec, "missing"),
        "unseen": declared(FitSpec, "unseen"),
        "family": declared(FitSpec, "family"),
        "weights_kind": declared(Weights, "kind"),
        "robust": declared(Covariance, "type") - {"classical", "cluster"},
        "solver": declared(ClosedForm, "method") | declared(GradientDescent, "method"),
        "optimizer": declared(GradientDescent, "optimizer"),
    }
    offered = {flag: accepted(kind) for flag, kind in flags.items() if "Literal" in str(kind)}
    assert offered == {flag: values | {NoneType} for flag, values in choices.items()}


def test_the_flags_of_predict_are_its_options_with_their_defaults():
    flags = inspect.signature(predict).parameters
    for name, field in PredictOptions.model_fields.items():
        assert accepted(get_args(flags[name].annotation)[0]) == accepted(field.annotation)
        assert flags[name].default == field.default


def test_fields_that_a_newer_service_adds_are_kept(client, fitline, houses):
    model = fitline.fit(houses, "price", validation={"folds": 3}, solver={"method": "gd"})
    newer = json.loads(client.get(f"/models/{model.id}").content, object_hook=lambda fields: fields | {"novel": "1"})
    with answering(lambda _: httpx.Response(200, json=newer)) as from_newer:
        read = from_newer.model("any")
    assert read.estimates == model.estimates
    assert read.novel == read.spec.solver.novel == read.spec.validation.novel == "1"


def test_a_kind_of_validation_that_a_newer_service_adds_is_read(client, prices):
    newer = client.get(f"/models/{prices.id}").json()
    newer["spec"]["validation"] = {"fraction": None, "novel": 1}
    with answering(lambda _: httpx.Response(200, json=newer)) as from_newer:
        assert from_newer.model("any").spec.validation.novel == 1


def test_a_prefix_in_the_url_is_kept():
    asked = []
    with answering(lambda request: asked.append(request.url) or httpx.Response(204), "https://localhost/ml/") as client:
        client.delete_model("é")
    assert asked == ["https://localhost/ml/models/%C3%A9?force=false"]


@pytest.mark.parametrize(
    ("status", "headers", "words"),
    [
        (502, {}, "502 Bad Gateway.*<h1>"),
        (308, {"location": "https://localhost"}, "https://localhost"),
        (200, {}, "no Model"),
    ],
)
def test_an_answer_from_something_else_is_explained(status, headers, words):
    client = answering(lambda _: httpx.Response(status, headers=headers, text="<h1>"))
    with client, pytest.raises(FitlineError, match=words) as raised:
        client.model("prices")
    assert raised.value.code == "unexpected_answer"


def test_a_service_that_is_away_or_silent_is_named_without_its_password():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with Client(f"http://user:hunter2@{address}", timeout=0.2) as client:
            with pytest.raises(UnavailableError, match=f"Cannot reach http://{address}.*fitline serve"):
                client.health()
            ours.listen()
            with pytest.raises(UnavailableError, match=f"No answer came from http://{address}"):
                client.health()
            assert "hunter2" not in repr(client)


def test_a_proxy_in_the_environment_is_not_used_for_loopback(server, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        with Client(server.url) as client:
            assert client.health().status == "ok"


@pytest.mark.parametrize(
    "settings",
    [{"url": "ftp://localhost"}, {"url": "http://localhost:port"}, {"url": "http://"}, {"api_key": "hunter2\nx"}],
)
def test_a_malformed_setting_is_refused_without_being_shown(settings):
    with pytest.raises(InvalidError) as raised:
        Client(**settings)
    assert "hunter2" not in str(raised.value)
