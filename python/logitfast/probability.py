"""Odds, log odds and odds ratios, without a model."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from . import _core
from .errors import DataError
from .records.record import critical

_CENTRAL = 0.2
"""This near one half, the odds are near one and their logarithm would lose digits."""


def _numbers(values: Any) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"numbers are needed here: {error}") from None


def _probabilities(p: Any) -> np.ndarray:
    values = _numbers(p)
    if (outside := values[(values < 0) | (values > 1)]).size:
        raise DataError(f"a probability lies between 0 and 1, unlike {outside.flat[0]:g}; divide a percentage by 100")
    return values


def _like(given: Any, values: np.ndarray) -> Any:
    """A float for a scalar, a Series for a Series, and otherwise an array."""
    if type(given).__module__.startswith("pandas") and hasattr(given, "name") and hasattr(given, "index"):
        return type(given)(values, index=given.index, name=given.name)
    return values if values.ndim else float(values)


def odds(p: Any) -> Any:
    """The odds, `p / (1 - p)`.

    Args:
        p: A probability, or a sequence of them.

    Returns:
        A float for a number, a Series for a Series, and otherwise an array.

    Raises:
        DataError: If a value is not a number between 0 and 1.

    Example:
        >>> lf.odds(0.75)
        3.0
    """
    values = _probabilities(p)
    with np.errstate(divide="ignore"):
        return _like(p, values / (1 - values))


def logit(p: Any) -> Any:
    """The log odds.

    Args:
        p: A probability, or a sequence of them.

    Returns:
        A float for a number, a Series for a Series, and otherwise an array.

    Raises:
        DataError: If a value is not a number between 0 and 1.

    Example:
        >>> lf.logit(0.5)
        0.0
    """
    values = _probabilities(p)
    with np.errstate(divide="ignore"):
        is_central = abs(values - 0.5) < _CENTRAL
        return _like(p, np.where(is_central, 2 * np.arctanh(2 * values - 1), np.log(values / (1 - values))))


def expit(x: Any) -> Any:
    """The probability that has these log odds.

    Args:
        x: Log odds, or a sequence of them.

    Returns:
        A float for a number, a Series for a Series, and otherwise an array.

    Raises:
        DataError: If a value is not a number.

    Example:
        >>> lf.expit(0)
        0.5
    """
    values = _numbers(x)
    tail = np.exp(-abs(values))
    return _like(x, np.where(values < 0, tail, 1) / (1 + tail))


class OddsRatio(NamedTuple):
    odds_ratio: float
    lower: float
    upper: float
    p_value: float


def odds_ratio(table: Any, alpha: float = 0.05) -> OddsRatio:
    """The odds ratio of a two-by-two table, `ad / bc`.

    Args:
        table: `[[a, b], [c, d]]`, whose rows are groups and whose columns are successes and failures.
        alpha: One less the confidence of the limits.

    Returns:
        The ratio with Wald's limits and p-value, as a logistic regression gives them. With an empty cell these are NaN.

    Raises:
        DataError: If the table is not of four counts, or has an empty row or column.

    Example:
        >>> lf.odds_ratio([[20, 10], [5, 10]]).odds_ratio
        4.0
    """
    counts = _numbers(table)
    z = critical(alpha)
    if counts.shape != (2, 2) or not (np.isfinite(counts) & (counts >= 0)).all():
        raise DataError("the table must be [[a, b], [c, d]], with counts of zero or more")
    if not (counts.sum(0).all() and counts.sum(1).all()):
        raise DataError("a row or a column of the table is empty, so it has no odds ratio")
    (a, b), (c, d) = counts.tolist()
    if not counts.all():
        return OddsRatio(math.inf if a * d else 0.0, math.nan, math.nan, math.nan)
    log_ratio = math.log(a) - math.log(b) - math.log(c) + math.log(d)
    error = math.sqrt((1 / counts).sum())
    [p_value] = _core.two_sided(np.array([log_ratio / error])).tolist()
    with np.errstate(over="ignore"):
        lower, upper = np.exp([log_ratio - z * error, log_ratio + z * error]).tolist()
    return OddsRatio(a * d / (b * c) if b * c else math.inf, lower, upper, p_value)
