"""Fuzz formulas, terms and filters with atheris: `python -m tests.fuzz.fuzz_terms -max_total_time=180`."""

import sys

import atheris

with atheris.instrument_imports(include=["fitline.terms"]):
    from tests.fuzz.grammar import PIECES, check_text


@atheris.instrument_func
def check(data):
    source = atheris.FuzzedDataProvider(data)
    column = source.ConsumeUnicodeNoSurrogates(6).strip() or "c"
    pieces = (
        source.PickValueInList([*PIECES, column]) if source.ConsumeBool() else source.ConsumeUnicodeNoSurrogates(3)
        for _ in range(source.ConsumeIntInRange(0, 24))
    )
    check_text("".join(pieces), [column])


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
