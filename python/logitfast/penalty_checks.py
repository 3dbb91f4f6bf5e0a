"""The checks of the options of penalised fits. Each takes the option's name and value, and gives the value to use."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any

from .errors import DataError

MAX_FOLDS = 10_000
"""Enough to leave out one row at a time from small data. More are taken for a mistake."""

_SEEDS = 1 << 64


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) == 1


def penalty(name: str, value: Any) -> float:
    if not (_is_number(value) and value >= 0):
        mend = "; l1_ratio chooses between ridge (0) and lasso (1)" if isinstance(value, str) else ""
        raise DataError(f"{name} must be a finite number and not negative, such as 0.01, not {value!r:.80}{mend}")
    return float(value)


def penalties(name: str, values: Any) -> list[float]:
    listed = list(values) if _is_list(values) else []
    if not listed:
        raise DataError(f"{name} must list one or more numbers, such as [0.1, 0.01], not {values!r:.80}")
    return [penalty(f"each of {name}", value) for value in listed]


def l1_ratio(name: str, value: Any) -> float:
    if not (_is_number(value) and 0 <= value <= 1):
        raise DataError(f"{name} must lie between 0 (ridge) and 1 (lasso), not {value!r:.80}")
    return float(value)


def terms(name: str, value: Any) -> tuple[str, ...]:
    listed = tuple(value) if _is_list(value) else (value,)
    if not all(isinstance(term, str) for term in listed):
        raise DataError(f'{name} must list the names of terms, such as ["age"], not {value!r:.80}')
    return tuple(map(str, listed))


def folds(name: str, value: Any) -> Any:
    """A column's name and an array are checked where the data is opened."""
    if value is None or isinstance(value, str) or hasattr(value, "__len__"):
        return value
    if not (_is_whole(value) and 2 <= value <= MAX_FOLDS):
        raise DataError(f"{name} must be a whole number from 2 to {MAX_FOLDS:,}, a column or None, not {value!r}")
    return int(value)


def seed(name: str, value: Any) -> int:
    if not (_is_whole(value) and 0 <= value < _SEEDS):
        raise DataError(f"{name} must be a whole number from 0 to 2**64 - 1, not {value!r:.80}")
    return int(value)
