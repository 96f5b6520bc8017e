import numpy as np
import pytest

from fitline.errors import FitlineError
from fitline.exports.document import from_json
from fitline.limits import Limits
from tests.fitting.test_absorb import fit, panel, predicted


@pytest.mark.parametrize("options", [{}, {"unseen": "average"}, {"missing": "impute"}])
def test_exports_predict_and_refuse_as_the_model_does(engine, options):
    table = panel().query("not (kind == 'a' and week == 1)").assign(store=lambda t: t["store"].replace("s7", None))
    fitted = fit(table, "y ~ z + z:kind | store + week:kind + month(day)", **options)
    columns = {
        "z": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
        "store": ["s1", "s2", "new", None, "s3", "s3", "s4", "s4"],
        "week": [0, 4, 2, 2, 1, 9, None, 3],
        "kind": ["a", "c", "b", "b", "a", "b", "c", "b"],
        "day": [*table["day"].dt.to_pydatetime()[:7], table["day"].max().to_pydatetime().replace(month=9, day=1)],
    }
    expected, _ = predicted(fitted, columns, invalid="null")
    assert np.isnan(expected).sum() == {"unseen": 2, "missing": 4}.get(next(iter(options), ""), 6)
    model, details = from_json(fitted.export(), Limits())
    assert engine.predict(model, columns, details=details) == pytest.approx(expected, nan_ok=True)


def test_too_many_effects_for_a_format_are_refused_with_its_limit():
    rows = np.arange(1600)
    model = fit({"a": rows // 4, "b": rows % 401, "y": np.sin(rows)}, "y ~ 1 | a:b")
    with pytest.raises(FitlineError, match="160,400 entries, and this format holds up to 100,000") as caught:
        model.export("sql")
    assert caught.value.code == "not_exportable"
    assert len(model.export("onnx")) > 8 * 160_400
