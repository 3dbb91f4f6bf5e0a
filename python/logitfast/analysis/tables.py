"""The tables that need no rows, as pandas objects. pandas is imported when the first is built."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import _core
from ..errors import DataError, listing
from ..formula.encoding import Encoding, term_name
from ..formula.spec import columns_of
from ..records.record import Record, critical, is_finite, z_scores

if TYPE_CHECKING:
    import pandas as pd

Degrees = float | np.ndarray
"""Degrees of freedom, for all of some estimates or for each."""

_INDEXES: WeakKeyDictionary[Encoding, pd.Index] = WeakKeyDictionary()


def term_index(encoding: Encoding) -> pd.Index:
    """The coefficients' names. Building an index costs more than a small fit, so each design has one, lent as views."""
    index = _INDEXES.get(encoding)
    if index is None:
        import pandas as pd

        coefficients = encoding.coefficients
        if coefficients.outcomes:
            index = _outcome_index(coefficients.outcomes[:: len(encoding.names)], encoding.names)
        else:
            index = pd.Index(list(coefficients.terms), dtype=object)
        _INDEXES[encoding] = index
    return index.view()


def partial_index(encoding: Encoding, positions: Sequence[int]) -> pd.Index:
    """The same for some coefficients, without making the names of the rest."""
    import pandas as pd

    coefficients = encoding.coefficients
    terms = [coefficients.terms[k] for k in positions]
    if not coefficients.outcomes:
        return pd.Index(terms, dtype=object)
    return pd.MultiIndex.from_arrays([[coefficients.outcomes[k] for k in positions], terms], names=["outcome", "term"])


def _outcome_index(outcomes: Sequence[Any], terms: Sequence[str]) -> pd.MultiIndex:
    """Every term for each outcome. Its codes rise, so pandas takes it as sorted and slices it without a warning."""
    import pandas as pd

    levels: list[Any] = [list(outcomes), list(terms)]
    codes: list[Any] = list(np.divmod(np.arange(len(outcomes) * len(terms)), len(terms)))
    return pd.MultiIndex(levels, codes, names=["outcome", "term"])


def series(values: Any, index: Any = None, dtype: Any = None) -> pd.Series:
    """A Series that shares nothing with the fit, which therefore cannot be changed through it."""
    import pandas as pd

    return pd.Series(values, index, dtype, copy=True)


@cache
def _labels(*names: str) -> pd.Index:
    """An index of fixed names, which costs more to build than the figures do. Lend it as a view."""
    import pandas as pd

    return pd.Index(list(names))


def frame(columns: Any, index: Any = None, names: Any = None) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(columns, index=index, columns=names)


def counts(values: np.ndarray) -> np.ndarray:
    """Integers, where that loses nothing."""
    return values.astype(np.int64) if ((values == values.round()) & (values < 2**53)).all() else values


def p_values(z: np.ndarray, df: Degrees) -> np.ndarray:
    """Two-sided, from t on `df` degrees of freedom."""
    return _core.student_two_sided(z, np.full(z.shape, df, float))


def _critical_values(alpha: float, df: Degrees) -> np.ndarray | float:
    if not isinstance(df, np.ndarray):
        return critical(alpha, df)
    if np.isinf(df).all():
        return critical(alpha)
    distinct, places = np.unique(df, return_inverse=True)
    return np.asarray(np.array([critical(alpha, degrees) for degrees in distinct])[places])


def wald_columns(values: np.ndarray, errors: np.ndarray, alpha: float, df: Degrees) -> dict[str, np.ndarray]:
    """Tests and limits from t on `df` degrees of freedom, which is `Record.df_reference`."""
    z = z_scores(values, errors)
    margin = _critical_values(alpha, df) * errors
    return {
        "coef": values,
        "std_err": errors,
        "z": z,
        "wald": z * z,
        "p_value": p_values(z, df),
        "lower": values - margin,
        "upper": values + margin,
    }


def odds_columns(values: np.ndarray, errors: np.ndarray, alpha: float, df: Degrees) -> dict[str, np.ndarray]:
    wald = wald_columns(values, errors, alpha, df)
    with np.errstate(all="ignore"):
        return {
            "odds_ratio": np.exp(values),
            "std_err": np.exp(values) * errors,
            "lower": np.exp(wald["lower"]),
            "upper": np.exp(wald["upper"]),
            "percent_change": 100 * np.expm1(values),
            "p_value": wald["p_value"],
        }


def link_columns(values: np.ndarray, errors: np.ndarray, link: str, alpha: float, df: Degrees) -> dict[str, np.ndarray]:
    """`wald_columns`, and for the logit link the odds ratio with its limits."""
    columns = wald_columns(values, errors, alpha, df)
    if link == "logit":
        with np.errstate(all="ignore"):
            columns["odds_ratio"] = np.exp(values)
            columns["odds_ratio_lower"] = np.exp(columns["lower"])
            columns["odds_ratio_upper"] = np.exp(columns["upper"])
    return columns


def numbers_by_name(given: Any, what: str, example: str) -> dict[str, float]:
    """A dict or a Series, checked."""
    if not (hasattr(given, "items") and all(is_finite(x) for _, x in given.items())):
        raise DataError(f"{what} must map names to finite numbers, such as {example}, not {given!r:.200}")
    return {name: float(x) for name, x in given.items()}


def odds_ratios(record: Record, alpha: float, per: Mapping[str, float] | None) -> pd.DataFrame:
    if record.method.link != "logit":
        raise DataError(
            f"a {record.method.link} model's coefficients are not log odds ratios; use marginal_effects(data)"
        )
    changes = changes_of(record, per)
    columns = odds_columns(record.params * changes, record.bse * abs(changes), alpha, record.df_reference)
    slopes = len(record.params) - len(record.coefficients.thresholds)
    return frame(columns, term_index(record.encoding)).iloc[:slopes]


def changes_of(record: Record, per: Mapping[str, float] | None) -> np.ndarray:
    """The change in each coefficient's column that its odds ratio is for."""
    changes = np.ones(len(record.params))
    for name, change in numbers_by_name({} if per is None else per, "per", '{"age": 10}').items():
        if change == 0:
            raise DataError(f"per must give a change other than zero for {name!r}")
        changes[np.equal(record.coefficients.columns, _lone_position(record.encoding, name))] = change
    return changes


def _lone_position(encoding: Encoding, name: str) -> int:
    """The column of a number that can change while every other term stays as it is."""
    terms = encoding.spec.terms
    lone_term = next((term for term in terms if len(term) == 1 and term[0].name == name), None)
    if lone_term is None or name not in encoding.positions:
        numeric = [term[0].name for term in terms if len(term) == 1 and term[0].name in encoding.positions]
        raise DataError(f"per names {name!r}, which is not a numeric term; those are {listing(numeric) or 'none'}")
    for term in terms:
        if term is not lone_term and set(columns_of(term)) & set(columns_of(lone_term)):
            mend = "contrast()"
            if encoding.response is None and not encoding.spec.is_conditional:
                mend = f'compare(data, {columns_of(lone_term)[0]!r}, [a, b], scale="odds_ratio") for two values a and b'
            raise DataError(
                f"{name!r} is also in {term_name(term)!r}, so no one odds ratio describes a change in it; use {mend}"
            )
    return encoding.positions[name]


def positions_of(encoding: Encoding, names: Sequence[Hashable]) -> list[int]:
    coefficients = encoding.coefficients
    if unknown := [name for name in names if name not in coefficients.positions]:
        raise DataError(f"no coefficient is named {listing(unknown)}; they are {listing(coefficients.keys, 20)}")
    return [coefficients.positions[name] for name in names]


def contrast(record: Record, weights: Mapping[str, float], alpha: float) -> pd.Series:
    given = numbers_by_name(weights, "a contrast", '{"g[T.b]": 1, "g[T.c]": -1}')
    pairs = [(k, w) for k, w in zip(positions_of(record.encoding, list(given)), given.values(), strict=True) if w]
    if not pairs:
        raise DataError("a contrast needs a weight other than zero")
    aliased = any(position in record.aliased for position, _ in pairs)
    value, error = np.array([(math.nan, math.nan) if aliased else record.completed.combination(pairs)]).T
    if any(position in record.without_error for position, _ in pairs):
        error[:] = math.nan
    figures = link_columns(value, error, record.method.link, alpha, record.df_reference)
    return series(np.concatenate(list(figures.values())), _labels(*figures).view())


def deviance_rows(record: Record) -> dict[str, tuple[float, float, float]]:
    residual = record.estimate.deviance()
    total = record.null_deviance
    valid = not record.design_based
    model = record.omnibus if record.method.firth and valid else max(total - residual, 0.0)
    return {
        "Model": (model, record.df_model, _core.chi_square(model, record.df_model) if valid else math.nan),
        "Residual": (residual, record.df_resid, _core.chi_square(residual, record.df_resid) if valid else math.nan),
        "Total": (total, record.df_model + record.df_resid, math.nan),
    }


def deviance_table(record: Record) -> pd.DataFrame:
    rows = deviance_rows(record)
    return frame(list(rows.values()), list(rows), ["deviance", "df", "p_value"])


def covariance(record: Record, robust: bool, threads: int) -> np.ndarray:
    matrix = record.completed.covariance(robust, threads).reshape(len(record.params), -1)
    if robust:
        withheld = sorted(record.without_error)
        matrix[withheld, :] = math.nan
        matrix[:, withheld] = math.nan
    return matrix
