"""For what R, pandas, statsmodels or SQL has and this language lacks: what to write instead."""

import difflib
from collections.abc import Collection

from fitline.errors import quoted

_NO_LAGS = "No term depends on other rows, so add it to the table as a column"
_INSTEAD = {
    **dict.fromkeys(
        ("s", "bs", "cr", "cc", "te", "rcs", "spline", "lo"), "For a smooth curve, write the natural spline ns({x}, 4)"
    ),
    **dict.fromkeys(("lag", "lead", "shift", "diff", "L", "cumsum", "rolling", "rank"), _NO_LAGS),
    **dict.fromkeys(
        ("scale", "center", "standardize", "mean", "sd", "std"),
        "No term depends on other rows. Write the numbers out, as in I(({x} - 50) / 10)",
    ),
    **dict.fromkeys(("c", "Categorical", "category", "ordered", "str", "as.character"), "Write C({x})"),
    **dict.fromkeys(("relevel", "Treatment"), "Write C({x}, ref='level')"),
    **dict.fromkeys(("sin", "cos"), "For a season, write fourier({x}, period, 1)"),
    **dict.fromkeys(("ifelse", "where", "cut", "int", "as.integer"), "A comparison is 1 or 0, as in I({x} > 10)"),
    **dict.fromkeys(("pow", "power", "square"), "Write I({x}^2), or poly({x}, 2) for both powers"),
    **dict.fromkeys(("is.na", "isna", "isnull", "notna"), "A comparison with a missing value is never true"),
    **dict.fromkeys(("year", "day", "date"), "Compare the date itself, as in {x} >= '2024-01-01'"),
    "ln": "Write log({x})",
    "log2": "Write I(log({x}) / log(2))",
    "log10": "Write I(log({x}) / log(10))",
    "exp": "Write I(2.718281828459045^{x})",
    "abs": "Write sqrt({x}^2)",
    "offset": "An offset is added at the top level of a formula, or given as the field offset",
    "Q": "Put an odd name between backticks",
    "cbind": "A model has one target. For successes in trials, fit their share with the trials as weights",
}
INSTEAD_OF_WORDS = {
    "between": ". Write x >= 1 and x <= 5",
    "is": ". A comparison with a missing value is never true, so x == x holds where the number x is present",
    "like": ". List the levels, as in x in ('a', 'b')",
}


def unknown_function(name: str, argument: str, known: Collection[str]) -> str:
    """The cause, and the way out. `argument` is the column that it was called with, and `known` may stand there."""
    bare = name.rpartition("::")[2].removeprefix("np.").removeprefix("numpy.").removeprefix("math.").removeprefix("pd.")
    by_lower_case = {each.lower(): each for each in known}
    if bare.endswith(".isin"):
        advice = f"Write {bare.removesuffix('.isin')[:60]} in ('a', 'b')"
    elif bare in _INSTEAD:
        advice = _INSTEAD[bare].format(x=argument)
    elif close := difflib.get_close_matches(bare[:100].lower(), by_lower_case, n=1, cutoff=0.7):
        advice = f"Write {by_lower_case[close[0]]}({argument})"
    else:
        advice = f"Those that can are {', '.join(known)}"
    return f"{quoted(name)} is not a function that can stand there. {advice}"
