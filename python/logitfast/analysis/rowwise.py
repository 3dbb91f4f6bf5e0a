"""Tables with a row for each row of the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..records.record import Record
from ..sources.source import Settings
from .access import Observed, with_outcomes
from .prediction import Tolerance
from .predictors import Opened
from .selection import RowCount, Selection, annotated

if TYPE_CHECKING:
    import pandas as pd


def _table(values: np.ndarray, names: Sequence[str], data: Any) -> pd.DataFrame:
    """It keeps the index of a pandas frame, so that the two line up."""
    import pandas as pd

    return pd.DataFrame(values.T, data.index if isinstance(data, pd.DataFrame) else None, list(names), copy=False)


def intervals(record: Record, opened: Opened, data: Any, alpha: float, tolerance: Tolerance) -> pd.DataFrame:
    z = record.prediction_critical(alpha)
    opened = opened.tolerating(tolerance)
    with opened.source:
        values = opened.per_row(3, lambda frame: record.estimate.intervals(frame, z, tolerance.is_lenient))
    return _table(values, ["probability", "lower", "upper"], data)


def influence(record: Record, data: Any, settings: Settings, selection: Selection) -> pd.DataFrame:
    def job(seen: Observed) -> tuple[np.ndarray, RowCount]:
        values = seen.opened.per_row(4, lambda frame: record.estimate.influence(frame, seen.outcome))
        return values, seen.row_count(record)

    values, count = with_outcomes(record, data, settings, job, selection, per_row=True)
    return annotated(_table(values, ["pearson", "deviance", "leverage", "cooks_distance"], data), count)
