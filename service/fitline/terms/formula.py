"""Formulas as R reads them, and features such as `a*b` that stand for several terms.

formula = target "~" sum ["|" column {"+" column}]
sum     = ["-"] item {("+" | "-") item}
item    = "0" | "1" | "offset" "(" expression ")" | star
star    = colon {("*" | "/") colon}
colon   = power {":" power}
power   = factor | ("." | "(" sum ")") ["^" number]
"""

import re
from collections.abc import Callable, Iterable

from fitline.errors import Notice, listed
from fitline.expressions import Operation
from fitline.limits import Limits
from fitline.terms.bases import Category
from fitline.terms.functions import FUNCTIONS
from fitline.terms.language.scanner import Scanner, Scope
from fitline.terms.parser import Factor, TermParser, column_factor, parse_term, term_text
from fitline.terms.term import Term
from fitline.terms.term_sets import Crossing, Dot, Expansion, Node, Power, Sum

_DOT = re.compile(r"\.(?![\w.])")
_INTERCEPT = re.compile(r"[01](?=\s*(?:[-+|]|$))")
_INNER_INTERCEPT = re.compile(r"(?=[01]\s*[-+)])")
_RANDOM_EFFECT = re.compile(r"\([\w\s.+]*\|")
_NOT_BETWEEN_TERMS = ("<", ">", "=", "!", "%in%", "&", "and", "or", "in", "not")


class Formula:
    """A parsed formula. Its features wait for the default ones, which depend on the rest of it.

    offset: one term for all that offset( ) holds. absorbed: the columns after `|`.
    left_out_of_dot: the columns of `. - column`, which need not even be readable.
    """

    def __init__(self, text: str, scope: Scope) -> None:
        self._scanner = scanner = Scanner(text, scope, "formula")
        parser = _Parser(scanner, in_formula=True)
        if scanner.sees("~") or "~" not in text:
            raise scanner.error("it needs a target, then ~, then the features, as in price ~ area + city")
        self.target = parser.terms.target()
        if not scanner.take("~"):
            raise scanner.error(f"~ is expected before {scanner.next_symbol()}")
        self._right = parser.sum(is_outermost=True)
        self.absorbed = parser.absorbed()
        scanner.finish()
        self.intercept = parser.intercept
        offsets = parser.offsets
        self.offset = f"I({' + '.join(offsets)})" if offsets[1:] else next(iter(offsets), None)
        self.has_dot = bool(parser.n_dots)
        # With a second dot, as in `(. - a) + .:b`, the column may still be wanted there.
        self.left_out_of_dot = parser.left_out_of_dot if parser.n_dots == 1 else []

    def features(self, defaults: Iterable[str], limits: Limits) -> tuple[list[str], list[Notice]]:
        """The terms' texts, in R's order. `defaults` are the terms that `.` stands for."""
        scope = self._scanner.scope
        dot = [Factor(parse_term(text, scope).factors[0], _inside_a_term(text, scope)) for text in defaults]
        expansion = Expansion(dot, limits)
        terms = [term_text(factors, scope) for factors in expansion.products(self._right)]
        absent = [term_text(factors, scope) for factors in expansion.not_removed]
        if not absent or self.has_dot:
            return terms, []
        message = f"The formula takes out {listed(absent)}, which it does not have. A difference is written I(a - b)."
        return terms, [Notice(code="nothing_removed", message=message)]


def parse_features(texts: Iterable[str], scope: Scope, limits: Limits) -> list[Term]:
    """In the order given. A text such as `a*b` gives those of its terms that the others lack."""
    expansion = Expansion([], limits)
    given: list[Term | list[Term]] = []
    texts = dict.fromkeys(texts)
    expansion.count(0, sum(len(text) for text in texts if text not in scope.types))
    for text in texts:
        if text in scope.types:
            given.append(parse_term(text, scope))
            continue
        parser = _Parser(Scanner(text, scope, "term"), in_formula=False)
        node = parser.feature()
        expansion.count(not parser.expands, 0)
        if parser.expands:
            given.append([parser.term(factors) for factors in expansion.products(node)])
        else:
            given.append(parser.terms.term([factor.basis for factor in parser.factors], text, 0))
    seen = {frozenset(each.factors) for each in given if isinstance(each, Term)} if expansion.n_steps else set()
    terms = []
    for each in given:
        if isinstance(each, Term):
            terms.append(each)
        else:
            terms += [term for term in each if frozenset(term.factors) not in seen]
            seen.update(frozenset(term.factors) for term in each)
    return terms


def _inside_a_term(text: str, scope: Scope) -> str:
    return column_factor(text, scope).text if text in scope.types else text


class _Parser:
    """`expands` says that it has read more than a product, and `factors` has every factor that it has read."""

    def __init__(self, scanner: Scanner, in_formula: bool) -> None:
        self._scanner = scanner
        self._in_formula = in_formula
        self.terms = TermParser(scanner, in_formula)
        self.intercept = True
        self.offsets: list[str] = []
        self.n_dots = 0
        self.left_out_of_dot: list[str] = []
        self.expands = False
        self.factors: list[Factor] = []

    def term(self, factors: list[Factor]) -> Term:
        return self.terms.term([factor.basis for factor in factors], term_text(factors, self._scanner.scope), 0)

    def feature(self) -> Node:
        """`a - b` is refused, since whoever lists it as a feature means the difference."""
        node = self._star()
        self.terms.finish(0)
        return node

    def sum(self, is_outermost: bool = False) -> Sum:
        scanner = self._scanner
        items = []
        sign = self._sign() or "+"
        while sign:
            if is_outermost and (number := scanner.match(_INTERCEPT)):
                self.intercept = (number[0] == "1") == (sign == "+")
            elif is_outermost and sign == "+" and scanner.function() == "offset":
                self.offsets.append(self._offset())
            elif scanner.match(_INNER_INTERCEPT):
                raise scanner.error("the intercept's 0 or 1 stands outside all parentheses, as in y ~ (a + b) - 1")
            else:
                start = scanner.at
                items.append((sign == "+", self._star()))
                self.terms.refuse_arithmetic(start, *([] if self._in_formula else ["-"]))
            sign = self._sign()
        if any(isinstance(item, Dot) for _, item in items):
            removed = (
                item.basis.variable.label for is_added, item in items if isinstance(item, Factor) and not is_added
            )
            self.left_out_of_dot += filter(scanner.scope.types.__contains__, removed)
        return Sum(items)

    def absorbed(self) -> list[str]:
        """The terms after a bar. A product may also be written a^b, as in fixest."""
        scanner = self._scanner
        texts: list[str] = []
        while scanner.take("+" if texts else "|"):
            start = scanner.at
            factors = [self.terms.factor()]
            while scanner.take(":", "^"):
                factors.append(self.terms.factor())
            if scanner.sees("*"):
                raise scanner.error("after | come categories and products such as a:b, joined by +", start)
            texts.append(term_text(factors, scanner.scope))
        return list(dict.fromkeys(texts))

    def _sign(self) -> str:
        """R reads `+ -1` as `- 1`."""
        plus = self._scanner.take("+")
        return self._scanner.take("-") or plus

    def _offset(self) -> str:
        scanner = self._scanner
        with scanner.parentheses("offset"):
            start = scanner.at
            tree = self.terms.expressions.number(self.terms.expressions.argument(), "offset")
            text = scanner.since(start)
        is_call = isinstance(tree, Operation) and tree.operator in FUNCTIONS and text.startswith(tree.operator)
        return text if is_call or text.isidentifier() else f"I({text})"

    def _star(self) -> Node:
        return self._crossing(("*", "/"), self._colon)

    def _colon(self) -> Node:
        return self._crossing((":",), self._power)

    def _crossing(self, operators: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        first = operand()
        others = []
        while operator := self._scanner.take(*operators):
            others.append((operator, operand()))
            self.expands |= operator != ":"
        return Crossing(first, others) if others else first

    def _power(self) -> Node:
        scanner = self._scanner
        start = scanner.at
        n_before = len(self.factors)
        if (node := self._group()) is None:
            self.factors.append(node := self.terms.factor())
        # R reads `age^2` as `age`, and `price / area` as `price + price:area`, which no one who writes them means.
        has_levels = {type(factor.basis) for factor in self.factors[n_before:]} == {Category}
        powers = ("^", "**") if isinstance(node, Factor) else ()
        self.terms.refuse_arithmetic(start, *_NOT_BETWEEN_TERMS, *powers, *(() if has_levels else ("/",)))
        if not scanner.take("^", "**"):
            return node
        order = scanner.number()
        if not order or not order.is_integer():
            raise scanner.error("^ takes a whole number of 1 or more, as in (a + b + c)^2")
        return Power(node, int(order))

    def _group(self) -> Node | None:
        """A dot, or terms in parentheses, if one of these comes next and does not start a column's name."""
        scanner = self._scanner
        start = scanner.at
        is_column = scanner.column() is not None
        scanner.move_to(start)
        if is_column:
            return None
        if self._in_formula and scanner.match(_DOT):
            self.n_dots += 1
            return Dot()
        if not scanner.sees("("):
            return None
        if _RANDOM_EFFECT.match(scanner.text, start):
            raise scanner.error("there are no random effects. For an effect of each level, write y ~ x | g")
        self.expands = True
        with scanner.parentheses():
            inner = self.sum()
        return inner.items[0][1] if len(inner.items) == 1 and inner.items[0][0] else inner
