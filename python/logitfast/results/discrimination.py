"""How well the predictions sort the outcomes and match them: all from histograms of the linear predictor."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..errors import DataError
from ..probability import expit, logit
from ..sources.source import Settings
from . import tables
from .access import Observed, with_outcomes
from .hypotheses import chi_square_row
from .record import Record, is_finite

if TYPE_CHECKING:
    import pandas as pd

_MOST_POINTS = 1000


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


def _histogram(
    record: Record, data: Any, settings: Settings, cut: Callable[[_core.Scored, Observed], list[float]]
) -> tuple[list[float], np.ndarray]:
    """The edges that `cut` chooses, and rows of the successes, failures and expected successes in each bin."""

    def job(seen: Observed) -> tuple[list[float], np.ndarray]:
        scored = record.estimate.scored(seen.outcome)
        edges = cut(scored, seen)
        return edges, np.array(scored.bins(seen.rows, edges)).T[:3] / record.statistics["mean_weight"]

    return with_outcomes(record, data, settings, job)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def _counts(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64) if (values == values.round()).all() and values.max() < 2**53 else values


def classification(record: Record, data: Any, settings: Settings, cutoff: float) -> Classification:
    if not (is_finite(cutoff) and 0 <= cutoff <= 1):
        raise DataError(f"cutoff is a probability from 0 to 1, not {cutoff!r}")
    edge = float(logit(cutoff))
    if record.method.link == "probit" and 0 < cutoff < 1:
        edge = -_core.critical(2 * cutoff)
    _, (successes, failures, _) = _histogram(record, data, settings, lambda *_: [edge])
    labels = [record.outcomes.other, record.outcomes.event]
    table = tables.frame(_counts(np.array([failures, successes])), labels, labels)
    events, others = successes.sum(), failures.sum()
    return Classification(
        table.rename_axis(index="observed", columns="predicted"),
        accuracy=_share(successes[1] + failures[0], events + others),
        baseline_accuracy=_share(max(events, others), events + others),
        sensitivity=_share(successes[1], events),
        specificity=_share(failures[0], others),
        cutoff=cutoff,
    )


def _one_outcome() -> DataError:
    return DataError("these rows have only one outcome, so there is nothing to rank")


def auc(record: Record, data: Any, settings: Settings) -> float:
    area = with_outcomes(
        record, data, settings, lambda seen: record.estimate.scored(seen.outcome).auc(seen.rows, seen.budget)
    )
    if math.isnan(area):
        raise _one_outcome()
    return area


def roc(record: Record, data: Any, settings: Settings) -> pd.DataFrame:
    edges, (successes, failures, _) = _histogram(
        record, data, settings, lambda scored, seen: scored.edges(seen.rows, _MOST_POINTS - 2)
    )
    if not (successes.any() and failures.any()):
        raise _one_outcome()
    lowest = np.array([-math.inf, *edges])
    thresholds = (
        expit(lowest)
        if record.method.link == "logit"
        else np.where(lowest < 0, 0, 1) - np.copysign(_core.two_sided(lowest) / 2, lowest)
    )
    filled = (successes + failures > 0)[::-1]
    tpr, fpr = (np.cumsum(np.r_[0, counts[::-1][filled]]) for counts in (successes, failures))
    return tables.frame(
        {"threshold": np.r_[math.inf, thresholds[::-1][filled]], "fpr": fpr / fpr[-1], "tpr": tpr / tpr[-1]}
    )


def quantile_edges(scored: _core.Scored, seen: Observed, groups: int) -> list[float]:
    """Edges that put a value equal to a quantile in the lower group, as R's `cut` does."""
    if not (isinstance(groups, int | np.integer) and 2 <= groups <= _MOST_POINTS):
        raise DataError(f"groups must be a whole number from 2 to {_MOST_POINTS}, not {groups!r}")
    quantiles = scored.quantiles(seen.rows, [k / groups for k in range(1, groups)], seen.budget)
    return sorted({math.nextafter(x, math.inf) for x in quantiles if not math.isnan(x)})


def calibration(record: Record, data: Any, settings: Settings, groups: int) -> pd.DataFrame:
    _, bins = _histogram(record, data, settings, lambda scored, seen: quantile_edges(scored, seen, groups))
    events, others, expected = bins[:, bins[0] + bins[1] > 0]
    size = events + others
    columns = {"n": _counts(size), "events": _counts(events), "expected": expected}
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
