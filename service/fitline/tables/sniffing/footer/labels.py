"""The words with which a row is labelled as a total, or as another statistic of the rows around it."""

import re

_TOTAL = (
    r"(?:grand |sub-? ?)?totals?|sum|(?:zwischen)?summe|gesamt(?:summe|ergebnis)?|insgesamt|totale|totaal|totalt|"
    r"somme|suma|soma|total g[ée]n[ée]ral|итого|всего|合計|合计|总计|총계"
)
_MENTIONS_TOTAL = rf"(?:.*\W)?(?:{_TOTAL})(?:\W.*)?"
_WHOLE = r"all(?: \w+)?|overall|σ"
_STATISTIC = (
    r"average|avg|mean|mittelwert|durchschnitt|moyenne|ø|median|min(?:imum)?|max(?:imum)?|count|st\.?d\.? ?(?:d?ev)?"
)
# These have other meanings too, so only a row's numbers can show that it is a subtotal. Arrow must read the pattern.
MAY_LABEL_SUBTOTAL = (
    rf"^(?:{_MENTIONS_TOTAL}|{_WHOLE}|.*\(all\)|.*(?:ergebnis|subtota(?:le|al)|итог|[小合集][計计]|소계))$"
)

_is_total = re.compile(rf"[^\w$€£]*(?:{_TOTAL})\W*").fullmatch
_is_statistic = re.compile(rf"\W*(?:{_STATISTIC})\W*").fullmatch
_is_label = re.compile(rf"(?![0-9])(?:{_MENTIONS_TOTAL}|\W*(?:{_WHOLE}|{_STATISTIC})\W*)").fullmatch
_MAX_LENGTH = 60


def is_total(text: str) -> bool:
    """`Total`, `Summe:`."""
    return bool(_is_total(text.lower()))


def is_statistic(text: str) -> bool:
    """`Average`, `Max`."""
    return bool(_is_statistic(text.lower()))


def mentions_total(text: str) -> bool:
    """`Total`, `Oslo Total`."""
    return len(text) < _MAX_LENGTH and bool(re.fullmatch(_MENTIONS_TOTAL, text.lower()))


def is_label(text: str) -> bool:
    """Any of those, or `All regions`."""
    return len(text) < _MAX_LENGTH and bool(_is_label(text.lower()))


def may_label_subtotal(text: str) -> bool:
    return len(text) < _MAX_LENGTH and bool(re.match(MAY_LABEL_SUBTOTAL, text.lower()))
