"""Whether one formula's columns are combinations of another's, decided from the formulas by exact algebra.

A term spans some polynomials. Their symbols are whatever cannot be multiplied out: a column, a logarithm, a spline's
knot, or all the contrasts of a factor at once. So `I(a + b)` lies in `a + b`, and `scale(x) * g` in `poly(x, 2) * g`.
"""

from __future__ import annotations

import itertools
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from functools import reduce

from ..formula.encoding import Encoding
from ..formula.parser import Term
from ..formula.tree import EXPANSIONS, Atom, Node

Monomial = frozenset[tuple[Hashable, int]]
Polynomial = dict[Monomial, Fraction]

_UNIT: Monomial = frozenset()
_ONE: Polynomial = {_UNIT: Fraction(1)}
_MAX_PRODUCTS = 64
_MAX_DEGREE = 25


def first_outside(
    larger: Encoding, smaller: Encoding, has_constant: bool, identities: tuple[Mapping[Hashable, int], ...]
) -> Term | None:
    """The first of the smaller's terms that the larger does not span. `identities` renames the columns of each."""
    big = _Expander(larger, identities[0])
    small = _Expander(smaller, identities[1])
    space = _Space()
    for polynomial in itertools.chain([_ONE] * has_constant, *(big.term(term, {}) for term in larger.spec.terms)):
        space.add(polynomial)
    # Any function of a factor's column is a combination of its levels.
    covers = {
        factor.atom.source.value: big.atom(factor.atom)
        for factor in larger.factors
        if factor.atom.source.op == "column"
    }
    for term in smaller.spec.terms:
        if all(any(map(space.remainder, small.term(term, way))) for way in ({}, covers)):
            return term
    return None


class _Space:
    """The span of some polynomials, in echelon form."""

    def __init__(self) -> None:
        self._rows: dict[Monomial, Polynomial] = {}

    def remainder(self, polynomial: Polynomial) -> Polynomial:
        while (pivot := next((monomial for monomial in polynomial if monomial in self._rows), None)) is not None:
            polynomial = _plus(polynomial, self._rows[pivot], -polynomial[pivot] / self._rows[pivot][pivot])
        return polynomial

    def add(self, polynomial: Polynomial) -> None:
        if rest := self.remainder(polynomial):
            self._rows[next(iter(rest))] = rest


class _Expander:
    def __init__(self, encoding: Encoding, identities: Mapping[Hashable, int]) -> None:
        self._encoding = encoding
        self._identities = identities

    def term(self, term: Term, covers: Mapping[str, list[Polynomial]]) -> Iterable[Polynomial]:
        """What a term spans; or more, where `covers` has what spans every function of an atom's only column."""
        columns = [atom.node.columns() for atom in term]
        parts = [
            (len(atom_columns) == 1 and covers.get(atom_columns[0])) or self.atom(atom)
            for atom, atom_columns in zip(term, columns, strict=True)
        ]
        return (reduce(_times, choice, _ONE) for choice in itertools.product(*parts))

    def atom(self, atom: Atom) -> list[Polynomial]:
        node = atom.source
        levels = self._encoding.levels.get(atom.name)
        if levels is not None:
            return [_ONE, self._node(node) if len(levels) == 2 else _symbol(("levels", node))]
        if node.op not in EXPANSIONS:
            return [self._node(node)]
        if node.op == "ns":  # between the same boundaries, each inner knot adds one function
            x = node.args[0]
            count, given, boundary = node.value[1:]
            line = self._shifted(x, f"boundary {boundary[0]}" if boundary else "least")
            return [line, *(_symbol(("natural", x, boundary, knot)) for knot in given or _quantiles(count))]
        if node.op == "rcs":
            return self._restricted_spline(node.args[0], *node.value[1:])
        x = node.args[0]
        degree = node.value[1]
        anchor = "mean" if node.op == "poly" else "least"
        powers = [self._shifted(Node("power", (x, Node("constant", value=k + 1))), anchor) for k in range(degree)]
        if node.op == "poly":
            return powers
        count, given = node.value[2:]
        return powers + [_symbol(("knot", x, degree, knot)) for knot in given or _quantiles(count)]

    def _restricted_spline(self, x: Node, count: int, given: tuple[float, ...] | None) -> list[Polynomial]:
        """Between the same outer knots, each inner knot adds one function."""
        outer = (given[0], given[-1]) if given else count
        return [self._node(x), *(_symbol(("restricted", x, outer, knot)) for knot in (given or range(count))[1:-1])]

    def _shifted(self, node: Node, anchor: str) -> Polynomial:
        """The values less a number that was learnt from them, for which any arbitrary one can stand."""
        polynomial = self._node(node)
        return _plus(polynomial, _ONE, _arbitrary(anchor, polynomial))

    def _node(self, node: Node) -> Polynomial:
        if node.op == "column":
            return _symbol(self._identities.get(node.value, node))
        if node.op == "constant" and not isinstance(node.value, str):
            return _plus({}, _ONE, Fraction(node.value))
        if node.op in ("center", "scale"):
            centred = self._shifted(node.args[0], "mean")
            return centred if node.op == "center" else _plus({}, centred, _arbitrary("spread", centred))
        if node.op == "as_number":
            return self._node(node.args[0])
        if node.op == "negate":
            return _plus({}, self._node(node.args[0]), Fraction(-1))
        if node.op in ("add", "subtract", "multiply", "divide", "power"):
            a, b = map(self._node, node.args)
            number = b[_UNIT] if b.keys() == {_UNIT} else None
            if node.op in ("add", "subtract"):
                return _plus(a, b, Fraction(1 if node.op == "add" else -1))
            if node.op == "multiply" and len(a) * len(b) <= _MAX_PRODUCTS:
                return _times(a, b)
            if node.op == "divide" and number:
                return _plus({}, a, 1 / number)
            if node.op == "power" and number and _can_expand(node.args[0], len(a), number):
                return reduce(_times, [a] * int(number))
        return _symbol(node)


def _quantiles(count: int) -> list[Hashable]:
    return [("quantile", Fraction(k + 1, count + 1)) for k in range(count)]


def _can_expand(base: Node, monomials: int, power: Fraction) -> bool:
    """Powers of powers are left alone, as their numbers could grow without bound."""
    small = power in range(1, _MAX_DEGREE + 1) and monomials**power <= _MAX_PRODUCTS
    return power == 1 or (small and all(inner.op != "power" for inner in base.walk()))


def _symbol(name: Hashable) -> Polynomial:
    return {frozenset([(name, 1)]): Fraction(1)}


def _arbitrary(what: str, polynomial: Polynomial) -> Fraction:
    """A number with no relation to any other, and the same whenever it is asked for."""
    spelt = sorted(f"{sorted(map(repr, monomial))} {weight}" for monomial, weight in polynomial.items())
    return Fraction(zlib.crc32(f"{what} {spelt}".encode()) + 1, 2**31 - 1)


def _plus(a: Polynomial, b: Polynomial, times: Fraction) -> Polynomial:
    return {monomial: weight for monomial in a | b if (weight := a.get(monomial, 0) + times * b.get(monomial, 0))}


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for left, weight in a.items():
        row = {
            frozenset((Counter(dict(left)) + Counter(dict(right))).items()): right_weight
            for right, right_weight in b.items()
        }
        product = _plus(product, row, weight)
    return product
