"""Models of format 1 hold their terms as text, which must mean what it meant whatever the grammar becomes."""

import pytest

from fitline.prediction.predictor import Predictor
from fitline.terms.bases import Category, Polynomial
from fitline.terms.format1 import terms_from_text
from fitline.terms.language.scanner import Scanner
from fitline.terms.variable import Variable
from tests.exports.models import REQUESTS, fitted, new_rows
from tests.fitting.helpers import Fitted

TYPES = {"y": "number", "x": "number", "g": "category", "a*b": "number", "log(x)": "date", "p:`q`": "number"}


@pytest.mark.parametrize(
    ("text", "factors"),
    [
        ("a*b", [Polynomial(Variable("a*b"))]),
        ("log( a*b ):g", [Polynomial(Variable("a*b", "log")), Category(Variable("g"))]),
        ("log(x)", [Polynomial(Variable("log(x)"))]),
        ("log(x):C(a*b)", [Polynomial(Variable("x", "log")), Category(Variable("a*b"))]),
        ("poly(sqrt(`p:``q```), 3)", [Polynomial(Variable("p:`q`", "sqrt"), 3)]),
        (" poly(x,2) : `g`", [Polynomial(Variable("x"), 2), Category(Variable("g"))]),
    ],
)
def test_a_text_gives_the_bases_that_it_stood_for(text, factors):
    terms = terms_from_text("sqrt(y)", [text], TYPES)
    assert terms.target == Polynomial(Variable("y", "sqrt"))
    assert [(term.text, list(term.factors)) for term in terms.features] == [(text, factors)]


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_model_without_stored_terms_gets_the_same_ones_and_predicts_the_same(kind, monkeypatch):
    fit, rows = fitted(kind), new_rows(kind)
    # Loading a model of either format must not use today's grammar.
    monkeypatch.setattr(Scanner, "__init__", None)
    old = object.__new__(Fitted)
    model = fit.model.model_copy(update={"internals": fit.model.internals.model_copy(update={"terms": None})})
    old.predictor = Predictor(model, lambda: fit.details, fit.limits)
    assert model.terms() == fit.model.internals.terms
    assert old.predict(rows, explain=True) == fit.predict(rows, explain=True)
