"""Tests and limits for whole terms and for coefficients, and variance inflation."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .. import _core
from ..errors import DataError, listing
from ..formula.encoding import term_name
from ..records.absorbed import AbsorbedRecord
from ..records.record import Record, critical
from ..sources.source import Settings
from . import tables
from .access import Observed, with_outcomes

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


def _hypotheses(record: Record) -> dict[str, tuple[frozenset[int], frozenset[int]]]:
    """For each term but the intercept: the terms that contain it, and those together with the term itself."""
    holders: dict[str, set[int]] = {}
    for index, term in enumerate(record.spec.terms):
        for atom in term:
            holders.setdefault(atom.name, set()).add(index)
    within = {
        k: frozenset(set.intersection(*(holders[atom.name] for atom in term)))
        for k, term in enumerate(record.spec.terms)
        if term
    }
    return {term_name(record.spec.terms[k]): (terms - {k}, terms) for k, terms in within.items()}


def _coefficients_of(record: Record, terms: frozenset[int]) -> list[int]:
    return [k for term in sorted(terms) for k in record.coefficients.spans[term]]


def chi_square_row(chi2: float, df: int, df_reference: float = math.inf) -> dict[str, float]:
    """A joint test. With a finite `df_reference`, its p-value is from F = chi2 / df."""
    chi2 = math.nan if df <= 0 or math.isnan(chi2) else max(chi2, 0.0)
    return {"chi2": chi2, "df": df, "p_value": _core.joint_tail(chi2, df, df_reference)}


def chi_square_table(names: Iterable[str], rows: Iterable[dict[str, float]]) -> pd.DataFrame:
    return tables.frame(list(rows), list(names), ["chi2", "df", "p_value"])


def _table(rows: dict[str, dict[str, float]]) -> pd.DataFrame:
    return chi_square_table(rows, rows.values())


def wald_tests(record: Record, settings: Settings, *, refuse_untestable: bool = True) -> pd.DataFrame:
    """The statistic of a term and those that contain it, less that of the latter alone.

    A term is untestable if it has too many coefficients for the clusters. Unless it is refused, it has NaN.
    """
    rows = {}
    for name, pair in _hypotheses(record).items():
        fewer, more = (_coefficients_of(record, terms) for terms in pair)
        without, fewer_df = record.completed.wald(fewer, settings.thread_count())
        together, more_df = record.completed.wald(more, settings.thread_count())
        df = more_df - fewer_df
        if df == 0 or record.without_error.intersection(more):
            together = math.nan
        elif more_df > record.df_reference:
            if refuse_untestable:
                raise _too_few_clusters(record, repr(name), more_df)
            together = math.nan
        rows[name] = chi_square_row(together - without, df, record.df_reference)
    return _table(rows)


def wald_test(record: Record, settings: Settings, terms: str | Sequence[Hashable]) -> pd.Series:
    positions = sorted(set(_positions(record, terms)))
    if not positions:
        raise DataError('name the terms or coefficients to test, as in wald_test(["smoke", "arm"])')
    chi2, df = record.completed.wald(positions, settings.thread_count())
    if record.without_error.intersection(positions):
        chi2 = math.nan
    elif df > record.df_reference:
        raise _too_few_clusters(record, "these terms", df)
    return tables.series(chi_square_row(chi2, df, record.df_reference))


def _positions(record: Record, names: str | Sequence[Hashable]) -> list[int]:
    """Of the coefficients that these terms or coefficients stand for. `race` names `C(race)` too, and `b:a` `a:b`."""
    coefficients = record.coefficients
    spans: dict[Hashable, Sequence[int]] = {}
    for term, span in zip(record.spec.terms, coefficients.spans, strict=True):
        if len(term) == 1 and term[0].node.op == "C" and term[0].source.op == "column":
            spans.setdefault(term[0].source.value, span)
        spans[term_name(term[::-1])] = span
        spans[term_name(term)] = span
    positions: list[int] = []
    for name in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
        if not isinstance(name, str | tuple):
            raise DataError(f'terms are given by name, as in ["smoke", "arm"], and not as {name!r:.80}')
        if name in spans:
            positions += spans[name]
        elif name in coefficients.positions:
            positions.append(coefficients.positions[name])
        else:
            raise DataError(
                f"no term or coefficient is named {name!r}; the terms are "
                f"{listing(map(term_name, record.spec.terms), 20)}, and params lists the coefficients"
            )
    return positions


def _too_few_clusters(record: Record, subject: str, df: int) -> DataError:
    return DataError(
        f"the Wald test of {subject} involves {df} coefficients, but {record.statistics['clusters']} "
        "clusters support one fewer than their number; test fewer at a time with wald_test([...])"
    )


def other_rows() -> DataError:
    return DataError("these are not the rows that the model was fitted on; pass the same data, in any order")


def _same_rows(result: T | None) -> T:
    if result is None:
        raise other_rows()
    return result


def lr_tests(record: Record, data: Any, settings: Settings) -> pd.DataFrame:
    record.require_likelihood("lr_tests()")
    return with_outcomes(record, data, settings, partial(lr_table, record))


def lr_table(record: Record, observed: Observed) -> pd.DataFrame:
    statistics = record.statistics
    every = frozenset(range(len(record.spec.terms)))
    hypotheses = _hypotheses(record)
    omitted = [terms for terms in dict.fromkeys(terms for pair in hypotheses.values() for terms in pair) if terms]
    # Firth's penalty stays that of the full model, a sparse matrix stays whole, and matched sets are arranged once,
    # so there the full model is fitted again under restrictions.
    holding = record.method.firth or record.spec.sparse or record.spec.is_conditional
    held = {terms: _coefficients_of(record, terms) for terms in omitted if holding}
    maxima = _same_rows(record.estimate.maxima_leaving_out(observed.rows, observed.outcome, list(held.values())))
    restricted = dict(zip(held, maxima, strict=True))

    @cache
    def without(terms: frozenset[int]) -> tuple[float, int]:
        if not terms and isinstance(record, AbsorbedRecord):
            return _same_rows(record.fitted_maximum(observed.rows, observed.outcome, observed.budget))
        if not terms:
            return statistics["penalised" if record.method.firth else "log_likelihood"], statistics["rank"]
        if holding:
            maximum, lost = restricted[terms]
            return maximum, statistics["rank"] - lost
        return record.maximum(observed.rows, observed.outcome, every - terms, observed.budget)

    fits = {name: (without(fewer), without(more)) for name, (fewer, more) in hypotheses.items()}
    return _table(
        {name: chi_square_row(2 * (big[0] - small[0]), big[1] - small[1]) for name, (big, small) in fits.items()}
    )


def profile_limits(
    record: Record, data: Any, settings: Settings, alpha: float, terms: str | Sequence[str] | None
) -> pd.DataFrame:
    record.require_profile("profile_conf_int()")
    z = critical(alpha)
    positions = list(range(len(record.params))) if terms is None else _positions(record, terms)
    limits = with_outcomes(
        record, data, settings, lambda seen: record.estimate.profile(seen.rows, seen.outcome, positions, z)
    )
    return tables.frame(_same_rows(limits), tables.term_index(record.encoding)[positions], ["lower", "upper"])


def vif(record: Record, settings: Settings) -> pd.Series:
    """As Fox and Monette define it, from the correlations of the coefficients under the model's own covariance."""
    spans = {term_name(term): span for term, span in zip(record.spec.terms, record.encoding.spans, strict=True) if term}
    finite = np.isfinite(record.params)
    # The widest term goes last, and its columns are eliminated once.
    order = sorted(spans, key=lambda name: np.count_nonzero(finite[spans[name].start : spans[name].stop]))
    members = {name: [position for position in spans[name] if finite[position]] for name in order}
    used = [position for positions in members.values() for position in positions]
    correlation = tables.covariance(record, False, settings.thread_count())[np.ix_(used, used)]
    scales = np.sqrt(np.diag(correlation))
    correlation /= scales
    correlation /= scales[:, None]
    factors = dict(zip(order, _inflation(correlation, list(map(len, members.values()))), strict=True))
    return tables.series({name: factors[name] for name in spans}, dtype=float)


def _inflation(correlation: np.ndarray, widths: Sequence[int]) -> list[float]:
    """det(R_tt) det(R_oo) / det(R), for each run t of so many columns and the others o. NaN for an empty run.

    With S the Schur complement of the last run, that is det(R_oo) / det(S) for the last, and det(R_tt) det((S^-1)_tt)
    for any other.
    """
    if not widths:
        return []
    head = slice(len(correlation) - widths[-1])
    last = slice(head.stop, None)
    try:
        regression = np.linalg.solve(correlation[last, last], correlation[last, head])
        inverse = np.linalg.inv(correlation[head, head] - correlation[head, last] @ regression)
    except np.linalg.LinAlgError:
        return [math.nan] * len(widths)

    def inflation(span: slice) -> float:
        with np.errstate(all="ignore"):
            return float(
                np.exp(np.linalg.slogdet(correlation[span, span])[1] + np.linalg.slogdet(inverse[span, span])[1])
            )

    edges = itertools.accumulate(widths[:-1], initial=0)
    runs = [*itertools.starmap(slice, itertools.pairwise(edges)), head]
    return [inflation(run) if width else math.nan for run, width in zip(runs, widths, strict=True)]
