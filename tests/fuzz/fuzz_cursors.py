"""Fuzz cursors and names with atheris: `python tests/fuzz/fuzz_cursors.py -max_total_time=120`."""

import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["fitline.store.paging", "fitline.store.names"]):
    from fitline.errors import InvalidError
    from fitline.store.names import check_name, is_id
    from fitline.store.paging import read_cursor, write_cursor


@atheris.instrument_func
def check(data):
    source = atheris.FuzzedDataProvider(data)
    kind = source.PickValueInList(["dataset", "model", "job"])
    position = source.ConsumeIntInRange(1, 2**60 - 1)
    assert read_cursor(kind, write_cursor(kind, position)) == position

    # A damaged cursor is likelier than one made from nothing.
    text = write_cursor(kind, position)[: source.ConsumeIntInRange(0, 24)] + source.ConsumeUnicode(200)
    with suppress(InvalidError):
        position = read_cursor(kind, text)
        assert 0 < position < 2**63
        assert write_cursor(kind, position) == text

    with suppress(InvalidError):
        check_name(text)
        assert not is_id(text)
        assert text.split() == [text.encode().decode()]
        assert not set(text) & set("/?#%\0")


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
