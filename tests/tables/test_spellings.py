"""Words that differ only in case or width are one level."""

import pytest

from fitline.errors import InvalidError
from fitline.tables.storage.reading import open_source
from tests.fitting.helpers import Fitted
from tests.tables.helpers import column
from tests.tables.training import WRITERS, Trained

CITIES = "v,y\n" + "oslo,1\nOslo,1\nOslo,1\nRome,2\nROME,2\nRome,2\nAA,3\nAa,4\n" * 2


@pytest.mark.parametrize(
    ("rarer", "commonest"),
    [
        ("oslo", "Oslo"),
        ("New york", "NEW YORK"),
        ("Ｔｏｋｙｏ", "tokyo"),
        ("ＡＢ", "AB"),
        ("ｶﾞｽ", "ガス"),
        ("STRASSE", "Straße"),
        ("МОСКВА", "Москва"),
        ("izmir", "İzmir"),
        ("DIYARBAKIR", "Diyarbakır"),
        ("ja", "Ja"),
        ("stage ii", "Stage II"),
        ("TYPE Aa", "Type Aa"),
        ("usa", "USA"),
        ("NO", "No"),
        ("group1", "Group1"),
        ("2ND_CLASS", "2nd_class"),
    ],
)
def test_the_commonest_spelling_is_kept_and_the_others_are_named(upload, rarer, commonest):
    dataset = upload(column(rarer, commonest, "", commonest, "other"))
    assert dataset.values["v"] == [commonest, commonest, None, commonest, "other"]
    assert (dataset["v"].distinct, dataset["v"].missing, dataset.warnings) == (2, 1, ["spellings_merged"])
    assert f"'{rarer}' as '{commonest}'" in dataset.result.warnings[0].message


@pytest.mark.parametrize(
    "codes",
    [
        ("AA", "Aa", "aa"),
        ("AABB", "AaBb"),
        ("AAA", "Aaa"),
        ("Type AA", "Type Aa"),
        ("m", "M"),
        ("a0Bxyz", "a0bXYZ"),
        ("m2", "m²"),
    ],
)
def test_codes_stay_apart(upload, codes):
    assert upload(column(*codes)).values["v"] == list(codes)


def test_ids_stay_apart_unless_merging_is_asked_for(upload):
    table = "video_id,y\nabcDef,1\nABCdef,2\n"
    assert upload(table).values["video_id"] == ["abcDef", "ABCdef"]
    assert upload(table, spellings="merge").values["video_id"] == ["abcDef", "abcDef"]


def test_spellings_are_counted_over_the_whole_of_a_long_table(upload):
    dataset = upload(column(*["oslo"] * 70_000, *["Oslo"] * 70_001), types=["v:category"])
    assert (set(dataset.values["v"]), dataset["v"].distinct, dataset["n"].max) == ({"Oslo"}, 1, 140_000)
    assert dataset.warnings == ["spellings_merged"]


def test_a_column_of_mostly_distinct_names_is_merged_too(upload):
    dataset = upload(column("Smith", "SMITH", *(f"Name {number}" for number in range(1000))))
    assert (dataset.values["v"][:3], dataset["v"].distinct) == (["Smith", "Smith", "Name 0"], 1001)


@pytest.mark.parametrize("n_rows", [1, 150])
def test_any_spelling_of_a_level_is_predicted_in_every_format(upload, n_rows):
    model = Trained(upload(CITIES))
    for cell, expected in {"OSLO": 1, "ｒｏｍｅ": 2, "ＡＡ": 3, "Aa": 4, "aa": None, "Paris": None}.items():
        for name, write in WRITERS.items():
            assert model.predict(write([{"v": cell, "n": 1}] * n_rows)) == [expected] * n_rows, (cell, name)
    (warning,) = model.answer(WRITERS["arrow"]([{"v": "OSLO"}] * n_rows)).warnings
    assert (warning.code, "'OSLO' as 'Oslo'" in warning.message) == ("spellings_merged", True)
    assert model.reads_quickly(WRITERS["json rows"]([{"v": "OSLO"}]))


def test_a_dataset_with_other_spellings_is_scored_whole(upload):
    predictor = Trained(upload(CITIES)).predictor
    other = upload("v,y\nOSLO,1\nOSLO,1\nrome,2\n")
    scores = predictor.evaluate(predictor.scoring_reader.batches(open_source(other.path, other.result)))
    assert (scores.n, scores.rmse) == (3, pytest.approx(0, abs=1e-9))
    assert "'rome' as 'Rome'" in scores.warnings[0].message


def test_a_validation_dataset_has_the_training_datas_levels():
    second = {"v": ["OSLO", "rome", "rome"], "y": [1.0, 2.0, 2.0]}
    training = {"v": ["Oslo", "Rome"] * 3, "y": [1.0, 2.0] * 3}
    fitted = Fitted(training, second=second, features=["v"], validation={"dataset": "second"})
    assert (fitted.terms, fitted.metrics.validation.n) == (["(Intercept)", "v[Rome]"], 3)
    assert fitted.metrics.validation.rmse == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("formats", [True, False])
def test_spellings_that_were_kept_stay_apart_in_predictions(upload, formats):
    model = Trained(upload("v,y\n" + "oslo,1\nOslo,2\n" * 2, spellings="keep"), formats=formats)
    assert model.predict(b"v,n\noslo,1\nOslo,1\nOSLO,1\n") == [1, 2, None]


def test_a_prediction_cannot_overrule_how_training_treated_spellings(upload):
    model = Trained(upload(CITIES))
    assert model.predict(b"v,n\nOSLO,1\n", spellings="merge") == [1]
    with pytest.raises(InvalidError, match=r"Upload it with \?spellings=keep"):
        model.predict(b"v,n\nOSLO,1\n", spellings="keep")
