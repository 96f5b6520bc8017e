"""From the counts of each column's forms to its type and the way in which its cells are read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from fitline.tables.options import ReadOptions
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.clocks import CLOCK_UNIT
from fitline.tables.parsing.numerals import is_currency, is_known_unit
from fitline.tables.parsing.parser import DATE_ORDERS, DECIMAL_MARKS, WAYS, ColumnParser
from fitline.tables.parsing.traits import Form
from fitline.tables.schema import ColumnType
from fitline.tables.sniffing.counts import FormCount, TypeCounts

# A rating scale goes from 0 to 10 at most.
_MAX_SCALE_POINTS = 11


def decide(
    type_counts: Mapping[str, TypeCounts],
    declared: Mapping[str, ColumnType],
    options: ReadOptions,
    *,
    point_is_usual: bool,
) -> dict[str, ColumnParser]:
    """A parser for each column. One whose own cells leave a doubt follows the others, if those agree.

    `point_is_usual` holds where a bare 1.234 is a fraction unless the table shows otherwise, as between commas.
    """
    kinds = {name: declared.get(name) or _kind_of(counts) for name, counts in type_counts.items()}

    def of_kind(kind: ColumnType) -> dict[str, TypeCounts]:
        return {name: counts for name, counts in type_counts.items() if kinds[name] == kind}

    # A table has one decimal mark, so where that is a point, 2,3 is a list of codes.
    lists = [name for name, counts in type_counts.items() if name not in declared and counts.is_digits_or(t.LIST)]
    if lists and _has_points(of_kind("number").values(), options):
        kinds |= dict.fromkeys(lists, "category")
    parsers = dict(_parsers("number", of_kind("number"), options, may_presume=point_is_usual))
    parsers.update(_parsers("date", of_kind("date"), options, may_presume=False))
    return {
        name: parsers.get(name) or ColumnParser(kind, t.BOOLEAN if kind == "boolean" else 0)
        for name, kind in kinds.items()
    }


def _parsers(
    kind: ColumnType, columns: Mapping[str, TypeCounts], options: ReadOptions, *, may_presume: bool
) -> Iterator[tuple[str, ColumnParser]]:
    """The parsers of all of a table's numbers, or of all its dates."""
    is_number = kind == "number"
    given = options.decimal if is_number else options.date_order
    allowed = [WAYS[given]] if given else list(DECIMAL_MARKS if is_number else DATE_ORDERS)
    best = {name: _best_ways(counts, allowed) for name, counts in columns.items()}
    shown = {own[0] for own in best.values() if len(own) == 1}
    if not is_number and not shown:
        shown = {way for name, own in best.items() for way in own if columns[name].dates.is_monthly(way)}
    presumes = may_presume and not shown and all(suits_point(form) for each in columns.values() for form in each.forms)
    if presumes:
        shown = {t.POINT}

    def parser_of(counts: TypeCounts, own: list[int]) -> ColumnParser:
        ways = list(shown) if len(shown) == 1 and shown <= set(own) else own
        presumed = presumes and counts.count(t.TWO_WAYS) > 0
        return ColumnParser(
            kind,
            ways[0],
            usual_unit(counts.forms) if is_number else "",
            first_year=None if is_number else _first_year(counts, ways[0], options),
            settled=len(ways) == 1,
            presumed=presumed,
            untested=presumes and not presumed,
            unsure=len(ways) > 1 or (not given and contradicts(counts, ways[0])),
        ).with_markers(options.missing)

    # Most columns of a wide table are numbers of one form, which alone decides their parser.
    by_form: dict[Form, ColumnParser] = {}
    for name, counts in columns.items():
        if is_number and len(counts.forms) == 1:
            (form,) = counts.forms
            yield name, by_form.get(form) or by_form.setdefault(form, parser_of(counts, best[name]))
        else:
            yield name, parser_of(counts, best[name])


def contradicts(counts: TypeCounts, way: int) -> bool:
    """Whether some cell can be read with another decimal mark or order of dates, but not in this `way`."""
    rivals = t.NUMBER if way & t.NUMBER else t.DATE
    return any(form.traits & rivals and not form.traits & way for form in counts.forms)


def _has_points(columns: Iterable[TypeCounts], options: ReadOptions) -> bool:
    if options.decimal:
        return options.decimal == "."
    return any(counts.count(t.POINT) > counts.count(t.COMMA) for counts in columns)


def _first_year(counts: TypeCounts, way: int, options: ReadOptions) -> int | None:
    return options.first_year or (counts.dates.first_year(way) if counts.count(t.SHORT_YEAR) else None)


def suits_point(form: Form) -> bool:
    """Custom makes 1.234 a fraction and $1,234 thousands. It does not settle 1,234 or 1.234 €."""
    if not form.traits & t.TWO_WAYS or form.tag in ("$", "us$", "£", "¥", "₹"):
        return True
    return not (form.traits & t.HAS_COMMA or is_currency(form.tag))


def _kind_of(counts: TypeCounts) -> ColumnType:
    """A column that is mostly numbers or dates is one of those, whatever else it holds."""
    values = counts.values()
    if counts.count(t.DOTTED_MONTH) and (kind := _kind_of_dotted(counts)):
        return kind
    if all(form.traits & t.NUMBER and not form.traits & t.PADDED and not form.tag for form in values):
        return "number"
    if _is_boolean(values):
        return "boolean"
    if counts.is_digits_or(t.LIST) or _is_scale(counts):
        return "category"
    n_values = sum(seen.n_cells for seen in values.values())
    if 2 * counts.count(t.NO_CLOCK) > n_values and not counts.count(t.SURE_CLOCK):
        return "category"
    numeric = _numeric_forms(values)
    is_code = counts.count(t.PADDED) and all(form.traits & t.DIGITS for form in numeric)
    if not is_code and _prevail(numeric, values):
        return "number"
    dated = [form for form in values if form.traits & (t.DATE | t.DATE_LIKE)]
    only_months = all(form.traits & t.MONTH for form in dated)
    if only_months and any(form.traits & t.MONTH and not form.traits & t.DATE for form in values):
        return "category"
    if all(form.traits & t.SHORT_MONTH for form in dated):
        return "category"
    is_likely = counts.count(t.LIKELY_DAY) > 0
    if all(form.traits & t.MAYBE_DAY for form in dated) and counts.dates.are_days(is_likely=is_likely):
        return "category"
    return "date" if _prevail(dated, values) else "category"


def _kind_of_dotted(counts: TypeCounts) -> ColumnType | None:
    """Whether numbers such as 11.2015 are months, or else weeks or periods. None if they are numbers after all.

    They must all be of that form, and show it by a leading zero or by filling a run of months.
    """
    values = counts.values()
    numeric = [form for form in values if form.traits & t.NUMBER]
    if not all(form.traits & t.DOTTED_MONTH for form in numeric) or not _prevail(numeric, values):
        return None
    are_months = all(form.traits & t.DATE for form in numeric)
    if counts.count(t.PADDED):
        return "date" if are_months else "category"
    return "date" if are_months and counts.dates.is_run_of_months() else None


def _is_scale(counts: TypeCounts) -> bool:
    """Whether these are a rating's points, of which some have labels: `1 - Poor`, `2`, `3`, `4`, `5 - Good`."""
    n_points = sum(seen.n_distinct for seen in counts.values().values())
    return n_points <= _MAX_SCALE_POINTS and counts.is_digits_or(t.NUMBERED)


def _is_boolean(values: Mapping[Form, FormCount]) -> bool:
    """Single letters count only in pairs: F alone may be a sex, and N a direction."""
    spellings = {form.tag for form in values} - {""}
    letters = {spelling for spelling in spellings if len(spelling) == 1}
    paired = letters != spellings or letters in ({"t", "f"}, {"y", "n"})
    return bool(spellings) and paired and all(form.traits & t.BOOLEAN for form in values)


def _numeric_forms(values: Mapping[Form, FormCount]) -> list[Form]:
    """A word after a number is a unit if it is a known one, or the usual one and seen with several numbers.

    In `1 low`, `2 high` it is a label, however common one of them is, and so it is in `1. Rural` and `9 am`.
    """
    numeric = [form for form in values if form.traits & (t.NUMBER | t.NUMBER_LIKE)]
    cells, distinct = Counter[str](), Counter[str]()
    for form in numeric:
        cells[form.tag] += values[form].n_cells
        distinct[form.tag] += values[form].n_distinct

    def is_quantity(form: Form) -> bool:
        if form.tag in ("", CLOCK_UNIT) or form.traits & t.NUMBER_LIKE or is_known_unit(form.tag):
            return True
        is_usual = cells[form.tag] > 0.8 * cells.total() and (distinct[form.tag] > 1 or len(values) == 1)
        return is_usual and not form.traits & t.DATE and form.tag not in ("am", "a.m", "pm", "p.m")

    return [form for form in numeric if not form.traits & t.NUMBERED and is_quantity(form)]


def _prevail(forms: list[Form], values: Mapping[Form, FormCount]) -> bool:
    """Whether these forms have half of the cells, or nearly all of the distinct values."""
    cells = sum(values[form].n_cells for form in forms)
    distinct = sum(values[form].n_distinct for form in forms)
    all_cells = sum(seen.n_cells for seen in values.values())
    all_distinct = sum(seen.n_distinct for seen in values.values())
    return 2 * cells >= all_cells or distinct >= 0.75 * all_distinct


def _best_ways(counts: TypeCounts, ways: list[int]) -> list[int]:
    """The ways that read the most cells."""
    n_read = list(map(counts.count, ways))
    most = max(n_read)
    best = [way for way, count in zip(ways, n_read, strict=True) if count == most]
    if len(best) > 1 and t.YMD in best and counts.count(t.YEAR_LAST):
        best.remove(t.YMD)
    return best


def usual_unit(forms: Mapping[Form, FormCount]) -> str:
    """The unit of the most numbers."""
    if not any(form.tag for form in forms):
        return ""
    units = Counter[str]()
    for form, seen in forms.items():
        if form.traits & t.NUMBER:
            units[form.tag] += seen.n_cells
    # Amounts often have their currency sign on some rows only.
    if any(is_currency(unit) for unit in units):
        del units[""]
    return units.most_common(1)[0][0] if units else ""
