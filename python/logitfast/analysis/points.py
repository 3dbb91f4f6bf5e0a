"""The numbers behind the ROC and calibration plots. Their size does not grow with the rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..records.record import BaseRecord
from .access import Observed
from .discrimination import area, quantile_bins, roc_points

_MAX_BINS = 10
_MIN_TRIALS_IN_BIN = 5


class Proportions(NamedTuple):
    """Observed shares of the event. Their limits are NaN where the rows are not independent trials."""

    x: np.ndarray
    share: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Roc(NamedTuple):
    fpr: np.ndarray
    tpr: np.ndarray
    area: float


def roc(record: BaseRecord, seen: Observed) -> Roc | None:
    """None if the rows have only one outcome."""
    found = roc_points(record, seen)
    return None if found is None else Roc(found.fpr, found.tpr, area(record, seen))


def calibration(record: BaseRecord, seen: Observed, groups: int | None, alpha: float) -> Proportions:
    bins = quantile_bins(record.scored(seen.outcome), seen, bin_count(record, groups))
    return proportions(record, bins[2] / (bins[0] + bins[1]), bins, record.critical(alpha))


def bin_count(record: BaseRecord, asked: int | None, subgroups: int = 1) -> int:
    """The bins of each of some subgroups."""
    if asked is not None:
        return asked
    return min(max(int(record.counts.sum() // (_MIN_TRIALS_IN_BIN * subgroups)), 2), _MAX_BINS)


def proportions(record: BaseRecord, x: np.ndarray, bins: np.ndarray, z: float) -> Proportions:
    """With Wilson's limits: (p + c / 2 +- sqrt(c (p (1 - p) + c / 4))) / (1 + c), where c = z^2 / n."""
    size = bins[0] + bins[1]
    share = bins[0] / size
    shrinkage = math.nan if record.design_based else z * z / size
    middle = share + shrinkage / 2
    margin = np.sqrt(shrinkage * (share * (1 - share) + shrinkage / 4))
    return Proportions(x, share, (middle - margin) / (1 + shrinkage), (middle + margin) / (1 + shrinkage))
