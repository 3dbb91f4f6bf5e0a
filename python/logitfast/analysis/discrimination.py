"""How well the predictions sort the outcomes and match them: all from histograms of the linear predictor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..errors import DataError
from ..probability import expit, logit
from ..records.record import Record, is_finite
from ..sources.source import Settings
from . import tables
from .access import Observed, with_outcomes
from .hypotheses import chi_square_row

if TYPE_CHECKING:
    import pandas as pd

_MAX_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Classification:
    table: pd.DataFrame
    """Counts, with a row for each observed outcome and a column for each predicted one; the event is second."""
    accuracy: float
    baseline_accuracy: float
    """The accuracy of always guessing the commoner outcome."""
    sensitivity: float
    specificity: float
    cutoff: float

    def __str__(self) -> str:
        return (
            f"{self.table}\n\naccuracy {self.accuracy:.1%} (baseline {self.baseline_accuracy:.1%}), "
            f"sensitivity {self.sensitivity:.1%}, specificity {self.specificity:.1%}, at a cutoff of {self.cutoff:g}"
        )


class RocPoints(NamedTuple):
    """Points of the curve, by falling threshold on the linear predictor."""

    edges: np.ndarray
    fpr: np.ndarray
    tpr: np.ndarray


def filled(bins: Sequence[Sequence[float]]) -> np.ndarray:
    """Rows of successes, failures, expected successes and sums of the value, for the bins that hold anything."""
    rows = np.array(bins).T
    return rows[:, rows[0] + rows[1] > 0]


def confusion(record: Record, seen: Observed, cutoff: float) -> np.ndarray:
    """Counts of observed by predicted outcome, with the event second."""
    probit = record.method.link == "probit" and 0 < cutoff < 1
    edge = -_core.critical(2 * cutoff) if probit else float(logit(cutoff))
    successes, failures = np.array(record.estimate.scored(seen.outcome).bins(seen.rows, [edge])).T[:2]
    return np.asarray(np.array([failures, successes]) / record.statistics["mean_weight"])


def roc_points(record: Record, seen: Observed) -> RocPoints | None:
    """None if the rows have only one outcome."""
    scored = record.estimate.scored(seen.outcome)
    edges = scored.edges(seen.rows, _MAX_POINTS - 2)
    successes, failures = np.array(scored.bins(seen.rows, edges))[::-1].T[:2]
    if not (successes.any() and failures.any()):
        return None
    used = successes + failures > 0
    tpr, fpr = (np.cumsum(np.r_[0, counts[used]]) for counts in (successes, failures))
    return RocPoints(np.r_[-math.inf, edges][::-1][used], fpr / fpr[-1], tpr / tpr[-1])


def area(record: Record, seen: Observed) -> float:
    """NaN if the rows have only one outcome."""
    return record.estimate.scored(seen.outcome).auc(seen.rows, seen.budget)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def classification(record: Record, data: Any, settings: Settings, cutoff: float) -> Classification:
    if not (is_finite(cutoff) and 0 <= cutoff <= 1):
        raise DataError(f"cutoff is a probability from 0 to 1, not {cutoff!r}")
    counts = with_outcomes(record, data, settings, lambda seen: confusion(record, seen, cutoff))
    failures, successes = counts
    labels = [record.outcomes.other, record.outcomes.event]
    table = tables.frame(tables.counts(counts), labels, labels)
    events, others = successes.sum(), failures.sum()
    return Classification(
        table.rename_axis(index="observed", columns="predicted"),
        accuracy=_share(successes[1] + failures[0], events + others),
        baseline_accuracy=_share(max(events, others), events + others),
        sensitivity=_share(successes[1], events),
        specificity=_share(failures[0], others),
        cutoff=cutoff,
    )


def one_outcome() -> DataError:
    return DataError("these rows have only one outcome, so there is nothing to rank")


def auc(record: Record, data: Any, settings: Settings) -> float:
    found = with_outcomes(record, data, settings, partial(area, record))
    if math.isnan(found):
        raise one_outcome()
    return found


def roc(record: Record, data: Any, settings: Settings) -> pd.DataFrame:
    if (found := with_outcomes(record, data, settings, partial(roc_points, record))) is None:
        raise one_outcome()
    edges = found.edges
    thresholds = (
        expit(edges)
        if record.method.link == "logit"
        else np.where(edges < 0, 0, 1) - np.copysign(_core.two_sided(edges) / 2, edges)
    )
    return tables.frame({"threshold": np.r_[math.inf, thresholds], "fpr": found.fpr, "tpr": found.tpr})


def quantile_bins(scored: _core.Scored, seen: Observed, groups: int) -> np.ndarray:
    """`filled` bins of about equal size. A value equal to a quantile is in the lower one, as with R's `cut`."""
    if not (isinstance(groups, int | np.integer) and 2 <= groups <= _MAX_POINTS):
        raise DataError(f"groups must be a whole number from 2 to {_MAX_POINTS}, not {groups!r}")
    return filled(scored.groups(seen.rows, int(groups), seen.budget))


def calibration(record: Record, data: Any, settings: Settings, groups: int) -> pd.DataFrame:
    bins = with_outcomes(
        record, data, settings, lambda seen: quantile_bins(record.estimate.scored(seen.outcome), seen, groups)
    )
    events, others, expected, _ = bins / record.statistics["mean_weight"]
    size = events + others
    columns = {"n": tables.counts(size), "events": tables.counts(events), "expected": expected}
    return tables.frame({**columns, "predicted": expected / size, "observed": events / size}, range(1, len(size) + 1))


def hosmer_lemeshow(record: Record, data: Any, settings: Settings, groups: int) -> pd.Series:
    if record.design_based:
        raise DataError(
            f"the Hosmer-Lemeshow test does not hold under {record.design_based}=; look at calibration(data)"
        )
    table = calibration(record, data, settings, groups)
    gap, variance = (
        (table["events"] - table["expected"]).to_numpy(),
        (table["expected"] * (1 - table["predicted"])).to_numpy(),
    )
    with np.errstate(all="ignore"):
        chi2 = float(np.where(gap == 0, 0, gap**2 / variance).sum())
    return tables.series(chi_square_row(chi2, max(len(table) - 2, 0)))
