"""For what R, pandas, statsmodels or SQL has and this language lacks: what to write instead."""

import difflib
from collections.abc import Collection

from fitline.errors import quoted
from fitline.terms.language.calendar import PARTS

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
    **dict.fromkeys(("pmax", "pmin", "max", "min", "maximum", "clip"), "A hinge is I(({x} - 5) * ({x} > 5))"),
    **dict.fromkeys(("as.numeric", "float"), "Write {x}, and upload it with the type number if it is a category"),
    **dict.fromkeys(("as.Date", "Timestamp", "to_datetime", "DATE"), "A date is written in quotes, as in '2024-01-31'"),
    **dict.fromkeys(("wday", "weekdays", "dayofweek", "dow"), "Write weekday({x}), in which Monday is 1"),
    "ns": "Write ns({x}, 4), as a term of its own",
    "interaction": "Write a product, as in a:b",
    "ln": "Write log({x})",
    "log2": "Write I(log({x}) / log(2))",
    "log10": "Write I(log({x}) / log(10))",
    "exp": "Write I(2.718281828459045^{x})",
    "abs": "Write sqrt({x}^2)",
    "offset": "An offset is added at the top level of a formula, or given as the field offset",
    "Q": "Put an odd name between backticks",
    "cbind": "A model has one target. For successes in trials, fit their share with the trials as weights",
}
INSTEAD_OF_ARGUMENTS = {
    "knots": "ns puts its knots at quantiles, so give only df, as in ns(x, 4)",
    **dict.fromkeys(
        ("sum", "helmert", "diff", "levels"),
        "levels are sorted and compared with a reference, which C(x, ref='a') picks. There are no other contrasts",
    ),
}
INSTEAD_OF_WORDS = {
    "between": ". Write x >= 1 and x <= 5",
    "is": ". A comparison with a missing value is never true, so x == x holds where the number x is present",
    "like": ". List the levels, as in x in ('a', 'b')",
}


def unknown_name(name: str) -> str:
    """The way out for a name that is no column, but means something in R or pandas. Otherwise ""."""
    column, _, part = name.rpartition(".dt.")
    if column:
        return f"A part of a date is written {part if part in PARTS else 'month'}({column[:60]})."
    return {"T": "Write true.", "F": "Write false.", "pi": "Write 3.141592653589793."}.get(name, "")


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
