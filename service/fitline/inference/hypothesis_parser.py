"""Reads a hypothesis, such as `2*city[Oslo] - rooms = 1`, into a weight for each coefficient. Nothing is evaluated.

A coefficient's name may hold spaces, operators and brackets, so the longest name that fits at a place is taken.
Backticks mark a name that would be read otherwise, such as one that is a number.
"""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from fitline.errors import InvalidError, listed, quoted

# The key of the constant, among the positions of coefficients.
CONSTANT = -1
Weights = dict[int, float]

_MOST_DEPTH = 32
_SPACE = re.compile(r"\s*")
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_BACKTICKS = re.compile(r"`((?:[^`]|``)*+)`")
# What must follow a name or a number, so that `area` is not found in `area2` or `area squared`.
_BOUNDARY = re.compile(r"\s*(?:[-+*/)=<>!]|$)")
_UNKNOWN = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|[^-+*/)=<>!])*")
_COLON = re.compile(r":(?![^\[\]]{0,100}\])")
_IDLE_SPACE = re.compile(r"(?<!\w) | (?!\w)")


class Hypothesis(NamedTuple):
    """An equation: the weighted sum of the coefficients and of the CONSTANT 1 is 0."""

    text: str
    weights: Weights


def spelling(name: str) -> tuple[str, ...]:
    """What the ways to write one name have in common: `b:factor(a)` is `C(a):b`, and `ns(x,3)` is `ns(x, 3)`."""
    tight = _IDLE_SPACE.sub("", " ".join(name.split()))
    return tuple(sorted(re.sub(r"^factor\(", "C(", part) for part in _COLON.split(tight)))


class HypothesisParser:
    """Knows the names of one model's coefficients."""

    def __init__(self, names: Sequence[str]) -> None:
        self._positions: defaultdict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._positions[name].append(position)
        self._lengths = sorted({len(name) for name in names}, reverse=True)
        self._text = ""
        self._at = 0

    def parse(self, text: str) -> Iterator[Hypothesis]:
        """`a` means `a = 0`, and `a = b = c` is two hypotheses."""
        self._text = text
        self._at = 0
        sides = [self._side()]
        while self._take("==") or self._take("="):
            sides.append(self._side())
        if self._at < len(text):
            is_inequality = text[self._at] in "<>!"
            raise self._error("only equalities are tested" if is_inequality else f"{self._rest()} is out of place")
        for (left, plus), (right, minus) in pairwise(sides if len(sides) > 1 else [*sides, ("0", {})]):
            weights = {key: weight for key, weight in _add(dict(plus), minus, -1).items() if weight}
            if not all(map(math.isfinite, weights.values())):
                raise self._error("its numbers are beyond the range of float64")
            if not weights.keys() - {CONSTANT}:
                raise self._error("it says nothing of any coefficient. A name that is a number needs `backticks`")
            yield Hypothesis(f"{left} = {right}", weights)

    def _side(self) -> tuple[str, Weights]:
        start = self._at
        weights = self._sum(0)
        return self._text[start : self._at].strip(), weights

    def _sum(self, depth: int) -> Weights:
        total = self._product(depth)
        while sign := self._sign():
            _add(total, self._product(depth), sign)
        return total

    def _product(self, depth: int) -> Weights:
        product = self._operand(depth)
        factor = 1.0
        while (divides := self._take("/")) or self._take("*"):
            other = self._operand(depth)
            if not divides and product.keys() == {CONSTANT}:
                product, other = other, product
            if other.keys() != {CONSTANT}:
                raise self._error("it is not linear. Multiply and divide by numbers only; an interaction is named a:b")
            if divides and not other[CONSTANT]:
                raise self._error("it divides by 0")
            factor = factor / other[CONSTANT] if divides else factor * other[CONSTANT]
        return _add({}, product, factor)

    def _operand(self, depth: int) -> Weights:
        if depth > _MOST_DEPTH:
            raise self._error(f"it is nested more than {_MOST_DEPTH} deep")
        self._take("")
        text = self._text
        number = _NUMBER.match(text, self._at)
        for end in (self._at + length for length in self._lengths):
            is_longer = (number.end() if number else 0) < end <= len(text)
            if is_longer and _BOUNDARY.match(text, end) and text[self._at : end] in self._positions:
                return self._coefficient(text[self._at : end], end)
        if marked := _BACKTICKS.match(text, self._at):
            return self._coefficient(marked[1].replace("``", "`"), marked.end())
        if number and _BOUNDARY.match(text, number.end()):
            self._at = number.end()
            return {CONSTANT: float(number[0])}
        if sign := self._sign():
            return _add({}, self._operand(depth + 1), sign)
        if self._take("("):
            inner = self._sum(depth + 1)
            if not self._take(")"):
                raise self._error("a parenthesis is not closed")
            return inner
        if (unknown := _UNKNOWN.match(text, self._at)) and unknown[0]:
            return self._coefficient(unknown[0].strip(), unknown.end())
        raise self._error(f"a coefficient or a number is missing before {self._rest()}")

    def _coefficient(self, name: str, end: int) -> Weights:
        if name not in self._positions:
            alike = self._by_spelling.get(spelling(name), [])
            if len(alike) != 1:
                detail = f"The model has no coefficient {quoted(name)}. {self._hint(name)}"
                raise InvalidError("unknown_coefficient", detail)
            [name] = alike
        if len(self._positions[name]) > 1:
            raise self._error(f"several coefficients are named {quoted(name)}. Rename a column, and fit again")
        self._at = end
        return {self._positions[name][0]: 1.0}

    @cached_property
    def _by_spelling(self) -> dict[tuple[str, ...], list[str]]:
        names = defaultdict(list)
        for name in self._positions:
            names[spelling(name)].append(name)
        return names

    def _hint(self, name: str) -> str:
        names = list(self._positions)
        if levels := [each for each in names if each.startswith(f"{name}[")]:
            return f'It has {listed(levels, 5)}. To test them all, give {quoted(name)} in "terms".'
        if siblings := [each for each in names if "[" in name and each.startswith(name[: name.index("[") + 1])]:
            return f"It has {listed(siblings, 10)}. A reference level has no coefficient: write 0 in its place."
        if (number := _NUMBER.match(name)) and name[number.end() :].strip() in self._positions:
            return "Write * between a number and a name."
        if number and name[number.end() :].lstrip().startswith(","):
            return "Give each hypothesis on its own, not after a comma."
        by_folded_name = {each[:100].casefold(): each for each in names}
        close = difflib.get_close_matches(name[:100].casefold(), by_folded_name, n=1, cutoff=0.75)
        return f"Did you mean {quoted(by_folded_name[close[0]])}?" if close else f"It has {listed(names)}."

    def _sign(self) -> int:
        return 1 if self._take("+") else -1 if self._take("-") else 0

    def _take(self, symbol: str) -> bool:
        """Skips spaces, and then the symbol if it comes next."""
        spaces = _SPACE.match(self._text, self._at)
        self._at = spaces.end() if spaces else self._at
        is_next = self._text.startswith(symbol, self._at)
        self._at += len(symbol) * is_next
        return is_next

    def _rest(self) -> str:
        return quoted(self._text[self._at :], 20) if self._at < len(self._text) else "the end"

    def _error(self, cause: str) -> InvalidError:
        return InvalidError("invalid_hypothesis", f"The hypothesis {quoted(self._text)} cannot be tested: {cause}.")


def _add(total: Weights, addend: Weights, factor: float) -> Weights:
    for key, weight in addend.items():
        total[key] = total.get(key, 0.0) + factor * weight
    return total
