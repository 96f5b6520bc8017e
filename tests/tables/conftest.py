import pytest

from fitline.errors import FitlineError
from fitline.limits import Limits
from fitline.tables.ingest import ingest
from fitline.tables.options import ReadOptions
from fitline.tables.storage.reading import read_rows, rows_as_json
from tests.tables.helpers import Upload


@pytest.fixture
def upload(tmp_path):
    """Ingests a body, and reads back the first rows of what was stored."""

    def run(body, media_type=None, limits=None, **options):
        source, stored = tmp_path / "body", tmp_path / "stored.arrow"
        source.write_bytes(body.encode() if isinstance(body, str) else body)
        result = ingest(source, media_type, ReadOptions(**options), stored, limits or Limits())
        rows = rows_as_json(read_rows(stored, 0, 100))
        return Upload(result, {name: [row[name] for row in rows] for name in rows[0]}, stored)

    return run


@pytest.fixture
def refusal(upload, tmp_path):
    """The code and detail with which a body is refused, having checked that it is a 4xx and left no file."""

    def run(*arguments, **options):
        with pytest.raises(FitlineError) as caught:
            upload(*arguments, **options)
        assert 400 <= caught.value.status < 500
        assert [path.name for path in tmp_path.iterdir()] == ["body"]
        return f"{caught.value.code}: {caught.value.detail}"

    return run
