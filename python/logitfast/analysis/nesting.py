"""The likelihood-ratio test of two fits, which holds only if one is nested in the other and their rows are the same."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..errors import DataError
from ..formula.encoding import term_name
from ..records.record import Record
from . import tables
from .hypotheses import chi_square_row
from .spans import first_outside

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-9
"""The relative error that convergence and summing may leave in a log-likelihood."""


def lr_test(larger: Record, smaller: Record | None) -> pd.Series:
    if smaller is None:
        raise DataError("lr_test() takes the smaller fit; lr_tests(data) tests each term")
    for record in larger, smaller:
        record.require_likelihood("lr_test()")
        if record.method.firth:
            raise DataError("two Firth fits have different penalties and cannot be compared; use lr_tests(data)")
    if larger.sets != smaller.sets:
        raise DataError("the fits used different matched sets, or only one has strata=, so they cannot be compared")
    if _effects(larger) != _effects(smaller):
        raise DataError("the fits absorb different effects, and so keep different rows; give both the same effects")
    if larger.spec.family != smaller.spec.family:
        raise DataError("the fits are of different families, so neither is nested in the other")
    if larger.encoding.response != smaller.encoding.response:
        raise DataError("the fits have different outcomes, or another baseline or order; give both the same response")
    if larger.method.link != smaller.method.link:
        raise DataError("the fits have different links, so neither is nested in the other")
    larger_hashes = _hashes(larger)
    smaller_hashes = _hashes(smaller)
    # The columns of an array are named by their places, so there the values tell which are the same.
    by_value = larger.spec.arrays or smaller.spec.arrays
    shared = {None} if by_value else larger_hashes.keys() & smaller_hashes.keys()
    if larger.nobs != smaller.nobs or any(larger_hashes[key] != smaller_hashes[key] for key in shared):
        sets = "matched sets, " if larger.spec.is_conditional else ""
        raise DataError(
            f"the fits used different rows ({larger.nobs:,} and {smaller.nobs:,}), {sets}outcomes, weights or offsets; "
            "drop rows with missing values first, or use lr_tests(data)"
        )
    identities = (_placed_hashes(larger), _placed_hashes(smaller)) if by_value and smaller.spec.atoms else ({}, {})
    spans_constant = larger.statistics["has_constant"] or larger.spec.is_conditional
    outside = first_outside(larger.encoding, smaller.encoding, spans_constant, identities)
    if outside is not None and by_value:
        raise DataError(
            f"the fits are not nested: the larger has no column like the smaller's {term_name(outside)!r}; "
            "write larger.lr_test(smaller), with the rows of both in one order"
        )
    if outside is not None:
        raise DataError(
            f"the fits are not nested: the smaller has {term_name(outside)!r}; write larger.lr_test(smaller)"
        )
    df = larger.statistics["rank"] - smaller.statistics["rank"]
    if df <= 0:
        raise DataError("the fits are the same model, so neither is nested in the other")
    big = larger.scaled("log_likelihood")
    small = smaller.scaled("log_likelihood")
    if small - big > _ROUNDING * (1 + abs(big)):
        raise DataError("the smaller model fits better, so the fits are not nested or their columns hold other values")
    return tables.series(chi_square_row(2 * (big - small), df))


def _effects(record: Record) -> set[frozenset[Hashable]]:
    return {frozenset(atom.source for atom in effect) for effect in record.spec.effects}


def _placed_hashes(record: Record) -> dict[Hashable, int]:
    """A hash of each column of an array, which is equal only for the same values in the same rows."""
    hashes = record.statistics["fingerprint"]["placed"]
    if not hashes:
        raise DataError(
            "the columns of arrays are matched by their values, which a formula's fit and a model file of format 1 do "
            "not record; make both fits with fit_arrays, or use lr_tests(data)"
        )
    return dict(zip(record.spec.others, hashes[-len(record.spec.others) :], strict=False))


def _hashes(record: Record) -> dict[Hashable, int]:
    """Hashes of the outcome, and of the outcome with each column whose values do not depend on the other rows."""
    fingerprint = record.statistics["fingerprint"]
    encoding = record.encoding
    learnt = {
        k
        for term, span in zip(record.spec.terms, record.coefficients.spans, strict=True)
        for k in span
        if any(atom.node.is_stateful() for atom in term)
    }
    names = record.coefficients.names
    dense = {names[position]: value for position, value in fingerprint["dense"] if position not in learnt}
    factors: dict[Hashable, int] = {
        factor.atom.source: value for factor, value in zip(encoding.factors, fingerprint["factors"], strict=True)
    }
    return {None: fingerprint["outcome"], **dense, **factors}
