"""The likelihood-ratio test of two fits, which holds only if one is nested in the other and their rows are the same."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..errors import DataError
from ..formula.coding import span
from ..formula.encoding import term_name
from ..formula.expression import Node
from ..formula.parser import Term
from . import tables
from .hypotheses import chi_square_row
from .record import Record

if TYPE_CHECKING:
    import pandas as pd


def lr_test(larger: Record, smaller: Record | None) -> pd.Series:
    if smaller is None:
        raise DataError("lr_test() takes the smaller fit; lr_tests(data) tests each term")
    for record in larger, smaller:
        record.require_likelihood("lr_test()")
        if record.method.firth:
            raise DataError("two Firth fits have different penalties and cannot be compared; use lr_tests(data)")
    if larger.method.link != smaller.method.link:
        raise DataError("the fits have different links, so neither is nested in the other")
    own, other = _hashes(larger), _hashes(smaller)
    if larger.nobs != smaller.nobs or any(own[key] != other[key] for key in own.keys() & other.keys()):
        raise DataError(
            f"the fits used different rows ({larger.nobs:,} and {smaller.nobs:,}), outcomes, weights or offsets; "
            "drop rows with missing values first, or use lr_tests(data)"
        )
    spanned = set().union(*(_spanned(larger, term) for term in larger.spec.terms))
    spanned |= {frozenset()} if larger.statistics["has_constant"] else set()
    for term in smaller.spec.terms:
        if not _spanned(smaller, term) <= spanned:
            raise DataError(
                f"the fits are not nested: the smaller has {term_name(term)!r}; write larger.lr_test(smaller)"
            )
    df = larger.statistics["rank"] - smaller.statistics["rank"]
    if df <= 0:
        raise DataError("the fits are the same model, so neither is nested in the other")
    return tables.series(chi_square_row(2 * (larger.scaled("log_likelihood") - smaller.scaled("log_likelihood")), df))


def _hashes(record: Record) -> dict[Hashable, int]:
    """Hashes of the outcome, and of the outcome with each column whose values do not depend on the other rows."""
    fingerprint, encoding = record.statistics["fingerprint"], record.encoding
    learnt = {
        k
        for term, own in zip(record.spec.terms, encoding.spans, strict=True)
        for k in own
        if any(atom.node.is_stateful() for atom in term)
    }
    dense = {encoding.names[position]: value for position, value in fingerprint["dense"] if position not in learnt}
    factors = {
        factor.atom.source: value for factor, value in zip(encoding.factors, fingerprint["factors"], strict=True)
    }
    return {None: fingerprint["outcome"], **dense, **factors}


def _spanned(record: Record, term: Term) -> set[frozenset[Hashable]]:
    """The independent products in a term, written so that `x`, `scale(x)` and part of `poly(x, 2)` are the same."""
    factors = record.encoding.levels
    if len(term) == 1 and term[0].name not in factors and record.statistics["has_constant"]:
        return {frozenset([part]) for part in _powers(term[0].node)}
    sources = {atom.name: atom.source for atom in term}
    return {frozenset((sources[name], 0 if reduced else 1) for name, reduced in piece) for piece in span(term, factors)}


def _powers(node: Node) -> list[tuple[Node, int]]:
    if node.op in ("center", "scale"):
        return _powers(node.args[0])
    if node.op in ("poly", "bs"):
        knotted = node.op == "bs" and node.value[2] > 0
        return [(node.args[0], k + 1) for k in range(node.value[1])] + [(node, 1)] * knotted
    if node.op == "power" and node.args[1].op == "constant" and node.args[1].value in range(1, 26):
        return [(node.args[0], int(node.args[1].value))]
    return [(node, 1)]
