"""Ways out, in a Python caller's words."""

import pytest

from fitline.client import Client
from fitline.client.remedies import as_keyword, reworded
from fitline.errors import FitlineError, Remedy


@pytest.mark.parametrize(
    ("parameter", "value", "keyword"),
    [
        ("decimal", "comma", 'read={"decimal": "comma"}'),
        ("footer_rows", "0", 'read={"footer_rows": 0}'),
        ("sheet", None, 'read={"sheet": ...}'),
        ("missing", "-999", 'read={"missing": ["-999"]}'),
        ("types", 'lot "size":category', r'read={"types": ["lot \"size\":category"]}'),
        ("invalid", "null", 'invalid="null"'),
        ("force", "true", "force=True"),
    ],
)
def test_a_remedy_is_a_keyword(parameter, value, keyword):
    remedy = Remedy(parameter=parameter, value=value)
    assert reworded(f"Give {remedy}.", [remedy], as_keyword) == f"Give {keyword}."


def test_only_remedies_are_reworded_and_none_is_lost():
    remedies = [Remedy(parameter=name, value=value) for name, value in [("sheet", None), ("sheet", "2"), ("seed", "1")]]
    text = reworded("'?decimal=comma' is in ?sheet=2, or give ?sheet=.", remedies, as_keyword)
    assert text == """'?decimal=comma' is in read={"sheet": 2}, or give read={"sheet": ...}. Try seed=1."""


def test_the_client_words_refusals_and_warnings_as_keywords(server, prices):
    notices = []
    with Client(server.url, api_key="", on_warning=notices.append) as client:
        with pytest.raises(FitlineError, match='invalid="null"'):
            client.predict(prices, [{"area": "large", "city": "Oslo"}])
        client.upload(b"city,x\nOslo,1\nOSLO,2\nOslo,3\n")
    assert ['read={"spellings": "keep"}' in notice.message for notice in notices] == [True]
