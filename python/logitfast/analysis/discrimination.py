"""How well the predictions sort the outcomes and match them: all from histograms of the linear predictor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .. import _core
from ..errors import DataError
from ..records.record import BaseRecord, is_finite
from ..sources.source import Settings
from ..text import printable_lines
from . import tables
from .access import Observed, with_outcomes
from .hypotheses import chi_square_row
from .selection import RowCount, Selection, annotated

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_MAX_POINTS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Classification:
    """How often the outcome is guessed right at one cutoff."""

    table: pd.DataFrame
    """Counts, with a row for each observed outcome and a column for each predicted one; the event is second."""
    accuracy: float
    baseline_accuracy: float
    """The accuracy of always guessing the commoner outcome."""
    sensitivity: float
    specificity: float
    cutoff: float
    n_rows: int
    n_unseen: int
    """The rows that `unseen="drop"` left out."""

    def _figures(self) -> str:
        return (
            f"accuracy {self.accuracy:.1%} (baseline {self.baseline_accuracy:.1%}), "
            f"sensitivity {self.sensitivity:.1%}, specificity {self.specificity:.1%}, at a cutoff of {self.cutoff:g}\n"
            f"{RowCount(self.n_rows, self.n_unseen)}"
        )

    def __repr__(self) -> str:
        return f"{printable_lines(str(self.table))}\n\n{self._figures()}"

    def _repr_html_(self) -> str:
        return self.table.to_html() + "".join(f"<p>{line}</p>" for line in self._figures().splitlines())


class Auc(float):
    """The area under the ROC curve: a float that also knows how many rows it rests on."""

    n_rows: int
    n_unseen: int
    """The rows that `unseen="drop"` left out."""


class RocPoints(NamedTuple):
    """Points of the curve, by falling threshold on the linear predictor."""

    edges: np.ndarray
    fpr: np.ndarray
    tpr: np.ndarray


def filled(bins: Sequence[Sequence[float]]) -> np.ndarray:
    """Rows of successes, failures, expected successes and sums of the value, for the bins that hold anything."""
    rows = np.array(bins).T
    return rows[:, rows[0] + rows[1] > 0]


def confusion(record: BaseRecord, seen: Observed, cutoff: float) -> np.ndarray:
    """Counts of observed by predicted outcome, with the event second."""
    edge = _core.quantile(record.method.link, cutoff)
    successes, failures = np.array(record.scored(seen.outcome).bins(seen.rows, [edge])).T[:2]
    return np.asarray(np.array([failures, successes]) / record.statistics["mean_weight"])


def roc_points(record: BaseRecord, seen: Observed) -> RocPoints | None:
    """None if the rows have only one outcome."""
    scored = record.scored(seen.outcome)
    edges = scored.edges(seen.rows, _MAX_POINTS - 2)
    successes, failures = np.array(scored.bins(seen.rows, edges))[::-1].T[:2]
    if not (successes.any() and failures.any()):
        return None
    used = successes + failures > 0
    tpr, fpr = (np.cumsum(np.r_[0, counts[used]]) for counts in (successes, failures))
    return RocPoints(np.r_[-math.inf, edges][::-1][used], fpr / fpr[-1], tpr / tpr[-1])


def area(record: BaseRecord, seen: Observed) -> float:
    """NaN if the rows have only one outcome."""
    return record.scored(seen.outcome).auc(seen.rows, seen.budget)


def judged(
    record: BaseRecord, data: Any, settings: Settings, selection: Selection, job: Callable[[Observed], T]
) -> tuple[T, RowCount]:
    """The result of `job` on the selected rows, and how many those were."""

    def counted(seen: Observed) -> tuple[T, RowCount]:
        count = seen.row_count(record)
        return job(seen), count

    return with_outcomes(record, data, settings, counted, selection)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def classification(
    record: BaseRecord, data: Any, settings: Settings, selection: Selection, cutoff: float
) -> Classification:
    if not (is_finite(cutoff) and 0 <= cutoff <= 1):
        raise DataError(f"cutoff is a probability from 0 to 1, not {cutoff!r}")
    counts, count = judged(record, data, settings, selection, lambda seen: confusion(record, seen, cutoff))
    failures, successes = counts
    labels = [record.outcomes.other, record.outcomes.event]
    table = tables.frame(tables.counts(counts), labels, labels)
    events = successes.sum()
    others = failures.sum()
    return Classification(
        table.rename_axis(index="observed", columns="predicted"),
        accuracy=_share(successes[1] + failures[0], events + others),
        baseline_accuracy=_share(max(events, others), events + others),
        sensitivity=_share(successes[1], events),
        specificity=_share(failures[0], others),
        cutoff=cutoff,
        n_rows=count.used,
        n_unseen=count.unseen,
    )


def one_outcome() -> DataError:
    return DataError("these rows have only one outcome, so there is nothing to rank")


def auc(record: BaseRecord, data: Any, settings: Settings, selection: Selection) -> Auc:
    found, count = judged(record, data, settings, selection, partial(area, record))
    if math.isnan(found):
        raise one_outcome()
    result = Auc(found)
    result.n_rows, result.n_unseen = count
    return result


def evaluate(record: BaseRecord, data: Any, settings: Settings, selection: Selection) -> pd.Series:
    def job(seen: Observed) -> dict[str, float]:
        return record.scored(seen.outcome).evaluate(seen.rows, seen.budget)

    scores, count = judged(record, data, settings, selection, job)
    size = scores.pop("trials") / record.statistics["mean_weight"]
    return annotated(tables.series({"n": size, **scores}), count)


def roc(record: BaseRecord, data: Any, settings: Settings, selection: Selection) -> pd.DataFrame:
    found, count = judged(record, data, settings, selection, partial(roc_points, record))
    if found is None:
        raise one_outcome()
    thresholds = _core.probabilities(record.method.link, np.ascontiguousarray(found.edges))
    table = tables.frame({"threshold": np.r_[math.inf, thresholds], "fpr": found.fpr, "tpr": found.tpr})
    return annotated(table, count)


def quantile_bins(scored: _core.Scored, seen: Observed, groups: int) -> np.ndarray:
    """`filled` bins of about equal size. A value equal to a quantile is in the lower one, as with R's `cut`."""
    return filled(scored.groups(seen.rows, _checked_groups(groups), seen.budget))


def _checked_groups(groups: int) -> int:
    if not (isinstance(groups, int | np.integer) and 2 <= groups <= _MAX_POINTS):
        raise DataError(f"groups must be a whole number from 2 to {_MAX_POINTS}, not {groups!r}")
    return int(groups)


def calibration(record: BaseRecord, data: Any, settings: Settings, selection: Selection, groups: int) -> pd.DataFrame:
    return annotated(*judged(record, data, settings, selection, partial(_calibration_table, record, groups)))


def _calibration_table(record: BaseRecord, groups: int, seen: Observed) -> pd.DataFrame:
    bins = quantile_bins(record.scored(seen.outcome), seen, groups)
    events, others, expected, _ = bins / record.statistics["mean_weight"]
    size = events + others
    columns = {"n": tables.counts(size), "events": tables.counts(events), "expected": expected}
    return tables.frame({**columns, "predicted": expected / size, "observed": events / size}, range(1, len(size) + 1))


def hosmer_lemeshow(record: BaseRecord, data: Any, settings: Settings, selection: Selection, groups: int) -> pd.Series:
    if record.design_based:
        raise DataError(
            f"the Hosmer-Lemeshow test does not hold under {record.design_based}=; look at calibration(data)"
        )
    return annotated(*judged(record, data, settings, selection, partial(hosmer_lemeshow_test, record, groups)))


def _bins_and_origin(record: BaseRecord, groups: int, seen: Observed) -> tuple[np.ndarray, bool]:
    """`quantile_bins`, and whether these are the rows of the fit. One pass gives both if a hash alone decides that."""
    scored = record.scored(seen.outcome)
    if record.spec.is_penalised or record.spec.effects:
        return quantile_bins(scored, seen, groups), seen.are_fitted(record)
    bins, fingerprint = scored.groups_with_fingerprint(seen.rows, _checked_groups(groups), seen.budget)
    return filled(bins), fingerprint == record.statistics["fingerprint"]["rows"]


def hosmer_lemeshow_test(record: BaseRecord, groups: int, seen: Observed) -> pd.Series:
    bins, are_fitted = _bins_and_origin(record, groups, seen)
    events, others, expected, _ = bins / record.statistics["mean_weight"]
    gap = events - expected
    variance = expected * (1 - expected / (events + others))
    with np.errstate(all="ignore"):
        chi2 = float(np.where(gap == 0, 0, gap**2 / variance).sum())
    if are_fitted and record.spec.is_penalised:
        raise DataError(
            "the Hosmer-Lemeshow test does not hold on the rows that a penalised model was fitted to; "
            "pass other rows, or look at calibration(data)"
        )
    # Fitting costs two degrees of freedom, but only on the rows that were fitted (Hosmer and Lemeshow, 1980).
    df = max(len(events) - 2, 0) if are_fitted else len(events)
    return tables.series(chi_square_row(chi2, df))
