"""Fuzz the grammar of terms with atheris: `python tests/fuzz/fuzz_terms.py -max_total_time=180`."""

import sys

import atheris

with atheris.instrument_imports(include=["fitline.terms.parser"]):
    from fitline.errors import InvalidError
    from fitline.terms.parser import parse_term

TYPES = {"x": "number", "g": "category", "a b": "date", "log": "number", "`:(": "boolean"}
PIECES = [*TYPES, "```:(`", "log(", "sqrt(", "poly(", "C(", ")", ",", ":", " ", "`", "2", "10"]


def written(factor):
    text = "`" + factor.variable.column.replace("`", "``") + "`"
    if factor.kind == "category":
        return f"C({text})"
    return f"poly({f'{factor.variable.function}({text})' if factor.variable.function else text}, {factor.degree})"


@atheris.instrument_func
def check(data):
    source = atheris.FuzzedDataProvider(data)
    types = TYPES | {source.ConsumeUnicodeNoSurrogates(6): "number"}
    pieces = (
        source.PickValueInList(PIECES) if source.ConsumeBool() else source.ConsumeUnicodeNoSurrogates(3)
        for _ in range(source.ConsumeIntInRange(0, 24))
    )
    try:
        term = parse_term("".join(pieces), types)
    except InvalidError as error:
        assert len(error.detail) < 2000  # noqa: PT017
        return
    assert parse_term(":".join(map(written, term.factors)), types).factors == term.factors


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
