"""Odds ratios with profile-likelihood limits and likelihood-ratio p-values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..records.record import Record, critical
from ..sources.source import Settings
from . import tables
from .access import Observed, with_outcomes
from .hypotheses import chi_square_row, other_rows

if TYPE_CHECKING:
    import pandas as pd


def odds_ratios(
    record: Record, data: Any, settings: Settings, alpha: float, per: Mapping[str, float] | None
) -> pd.DataFrame:
    """The Wald table, with its limits and p-values replaced."""
    record.require_profile('method="profile"')
    table = tables.odds_ratios(record, alpha, per)
    positions = [k for k in range(len(table)) if k not in record.aliased]

    def job(seen: Observed) -> tuple[list[list[float]], list[float]]:
        limits = record.estimate.profile(seen.rows, seen.outcome, positions, critical(alpha))
        maxima = record.estimate.maxima_without(seen.rows, seen.outcome, [[k] for k in positions])
        if limits is None or maxima is None:
            raise other_rows()
        return limits, maxima

    limits, maxima = with_outcomes(record, data, settings, job)
    peak = record.statistics["penalised" if record.method.firth else "log_likelihood"]
    changes = tables.changes_of(record, per)[positions, np.newaxis]
    figures = np.full((len(table), 3), np.nan)
    with np.errstate(over="ignore"):
        figures[positions, :2] = np.sort(np.exp(np.reshape(limits, (-1, 2)) * changes))
    figures[positions, 2] = [chi_square_row(2 * (peak - maximum), 1)["p_value"] for maximum in maxima]
    return table.assign(lower=figures[:, 0], upper=figures[:, 1], p_value=figures[:, 2])
