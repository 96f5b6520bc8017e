"""Reading a model's input by the format that it had in training, so that no row's meaning depends on another row.

A cell that can be read one way only is read that way. One that can be read two ways is read as in training. The rest of
the table never changes that reading: where it speaks against it, the request is refused.
"""

from collections.abc import Mapping

from fitline.errors import InvalidError, quoted
from fitline.tables import traits as t
from fitline.tables.options import ReadOptions
from fitline.tables.schema import ColumnFormat
from fitline.tables.verdicts import DATE_ORDERS, DECIMAL_MARKS, Evidence, Verdict, suits_point

_WAYS = {word: way for way, word in (DECIMAL_MARKS | DATE_ORDERS).items()}
_ALL_WAYS = {"number": t.NUMBER, "date": t.DATE}


def has_other_mark(evidence: Evidence, format: ColumnFormat) -> bool:
    """Whether some of a column's numbers can only have the decimal mark that training's did not."""
    return format.decimal is not None and evidence.count(t.NUMBER) > evidence.count(_WAYS[format.decimal])


def as_in_training(
    name: str,
    format: ColumnFormat,
    verdicts: Mapping[str, Verdict],
    evidence: Evidence,
    options: ReadOptions,
    *,
    point_is_usual: bool,
) -> Verdict:
    """How to read one column. `verdicts` are those that the table would get as an upload."""
    own = verdicts[name]
    kind = own.kind
    if kind not in _ALL_WAYS:
        return own
    if options.decimal if kind == "number" else options.date_order:
        return Verdict(kind, own.way, format.unit, takes_bare_numbers=True)

    two_way = {form: tally for form, tally in evidence.tallies.items() if _reads_two_ways(form, own)}
    if learned := format.decimal or format.date_order:
        way = _WAYS[learned]
        is_torn = any(form.traits & _ALL_WAYS[kind] and not form.traits & way for form in evidence.tallies)
        is_doubtful = is_torn or (own.settled and not own.presumed and own.way != way)
    else:
        # Training showed no way. The table may settle what a row alone would not, if all of it agrees.
        way = own.way
        shown = {each.way for each in verdicts.values() if each.kind == kind and each.settled}
        by_custom = {_customary_way(form, point_is_usual) for form in two_way} - {None}
        is_doubtful = own.unsure or len(shown | by_custom) > 1
    if two_way and is_doubtful:
        tally = next(iter(two_way.values()))
        found = f"{tally.place} has {quoted(tally.text)}, which can be read two ways"
        cause = ", and the table writes other values unlike the training data" if learned else ""
        detail = f"Column {quoted(name)} is ambiguous: {found}{cause}. {own.way_out_of_doubt}"
        raise InvalidError("ambiguous_value", detail)
    return Verdict(kind, way, format.unit, fallback=_ALL_WAYS[kind], takes_bare_numbers=True)


def _reads_two_ways(form: t.Form, own: Verdict) -> bool:
    if own.kind == "date" and own.way == t.YMD and form.traits & t.YEAR_LAST and form.traits & (t.DMY | t.MDY):
        return True
    return bool(form.traits & t.TWO_WAYS and form.traits & _ALL_WAYS[own.kind])


def _customary_way(form: t.Form, point_is_usual: bool) -> int | None:
    """How a cell that reads two ways would be read in a table of its own, or None if it would be refused."""
    if form.traits & t.DATE:
        return None if form.traits & t.TWO_WAYS else t.DMY
    return t.POINT if point_is_usual and suits_point(form) else None
